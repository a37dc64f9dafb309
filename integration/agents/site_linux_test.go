package agents

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/agents/journal"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/proc"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(8)
	harness.Main(m)
}

// shortTTL is for a node whose loss a test waits for. The others keep the default, which a busy
// machine does not miss.
const shortTTL = 8 * time.Second

// pollPause keeps many tests that wait from taking the processor from those that work.
const pollPause = 100 * time.Millisecond

// A site is three members, their agents, and a directory that the tasks share with the test.
type site struct {
	t       *testing.T
	cluster *harness.Cluster
	client  *client.Client
	agents  []*harness.Agent
	dir     string
}

func startSite(t *testing.T) *site { return startSiteOn(t, harness.NewCluster) }

func startSiteOn(t *testing.T, newCluster func(testing.TB, int, ...string) *harness.Cluster) *site {
	s := newSite(t)
	s.cluster = newCluster(t, 3)
	s.cluster.UseTLS()
	s.cluster.Start()
	s.client = s.cluster.Client()
	return s
}

func newSite(t *testing.T) *site {
	// These come first, so that no member idles through a build.
	harness.Binaries(t)
	harness.TaskProgram(t, "integration/agents/worker")
	s := &site{t: t, dir: harness.TaskDir(t)}
	t.Cleanup(func() {
		for _, e := range journal.Read(s.dir) {
			if t.Failed() {
				t.Logf("journal: process %d of %s, version %s, on %s: %s", e.Process, e.Pod, e.Version, e.Node, e.Kind)
			}
		}
	})
	return s
}

// newAgent labels the node with its name, as id.
func (s *site) newAgent(name string, flags ...string) *harness.Agent {
	a := s.cluster.NewAgent(name, append([]string{"--label", "id=" + name}, flags...)...)
	s.agents = append(s.agents, a)
	return a
}

func (s *site) startAgent(name string, flags ...string) *harness.Agent {
	s.t.Helper()
	a := s.newAgent(name, flags...)
	s.start(a)
	return a
}

// start returns once the agent's node is live.
func (s *site) start(a *harness.Agent) {
	s.t.Helper()
	a.Start()
	s.awaitNode(a.Name, "live", func(n *v1.Node) bool { return !n.GetStatus().GetLost() })
}

func (s *site) awaitNode(name, what string, is func(*v1.Node) bool) (node *v1.Node) {
	s.t.Helper()
	harness.Eventually(s.t, "node "+name+" to be "+what, func() error {
		found, err := s.client.GetNode(harness.Context(s.t), &v1.GetNodeRequest{Name: name})
		if node = found.GetNode(); err == nil && !is(node) {
			return fmt.Errorf("it is %v", node)
		}
		return err
	})
	return node
}

func (s *site) killMembers() {
	for _, m := range s.cluster.Members {
		m.Kill()
	}
}

func (s *site) begin(args ...string) *harness.Command {
	return s.cluster.Schedctl(harness.Program(s.t, "cmd/schedctl"), args...)
}

// schedctl returns the output of a command that must succeed.
func (s *site) schedctl(args ...string) string {
	s.t.Helper()
	return s.begin(args...).Wait()
}

// awaitOutput runs a command until it prints a text.
func (s *site) awaitOutput(text string, args ...string) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("schedctl %v to print %q", args, text), func() error {
		command := s.begin(args...)
		if _, stderr := command.Exit(); !strings.Contains(command.Output(), text) {
			time.Sleep(3 * pollPause) // each try is a process
			return fmt.Errorf("it prints:\n%s%s", command.Output(), stderr)
		}
		return nil
	})
}

func (s *site) apply(manifests ...string) {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "manifest.yaml")
	if err := os.WriteFile(path, []byte(strings.Join(manifests, "\n---\n")), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.schedctl("apply", "-f", path)
}

// pod returns a manifest. The run is the inside of a YAML mapping, and so is each further part of the spec.
func pod(name, run string, spec ...string) string {
	return fmt.Sprintf("{kind: Pod, name: %s, spec: {run: {%s}, %s}}", name, run, strings.Join(spec, ", "))
}

// group is like pod. Its settings are those beside the spec.
func group(name, settings, run string, spec ...string) string {
	return fmt.Sprintf("{kind: Group, name: %s, %s, spec: {run: {%s}, %s}}", name, settings, run, strings.Join(spec, ", "))
}

// command returns that part of a run.
func command(args ...string) string {
	list, _ := json.Marshal(args) // text always can be
	return "command: " + string(list)
}

func (s *site) workerArgs(flags ...string) []string {
	return append([]string{harness.TaskProgram(s.t, "integration/agents/worker"), "-dir", s.dir}, flags...)
}

// worker returns the command of a run.
func (s *site) worker(flags ...string) string { return command(s.workerArgs(flags...)...) }

// server returns the run of a worker that is ready once it serves.
func (s *site) server(flags ...string) string {
	return s.worker(flags...) + ", ports: {http: 0}, ready: {http: {port: http}}"
}

// write makes a file in the shared directory, and returns its path.
func (s *site) write(name, text string, mode os.FileMode) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// tasks returns those that the cluster knows of a pod, or with "" of all.
func (s *site) tasks(pod string) []*v1.Task {
	s.t.Helper()
	list, err := s.client.ListTasks(harness.Context(s.t), &v1.ListTasksRequest{AllNamespaces: true})
	if err != nil {
		s.t.Fatal(err)
	}
	return slices.DeleteFunc(list.GetTasks(), func(t *v1.Task) bool { return pod != "" && t.GetName() != pod })
}

// awaitTask waits until a pod has only one task, of which something is true.
func (s *site) awaitTask(pod, what string, is func(*v1.Task) bool) (task *v1.Task) {
	s.t.Helper()
	harness.Eventually(s.t, "the task of "+pod+" to be "+what, func() error {
		tasks := s.tasks(pod)
		if len(tasks) != 1 || !is(tasks[0]) {
			time.Sleep(pollPause)
			return fmt.Errorf("it has the tasks %v", tasks)
		}
		task = tasks[0]
		return nil
	})
	return task
}

func (s *site) awaitNoTask(pod string) {
	s.t.Helper()
	harness.Eventually(s.t, pod+" to have no task", func() error {
		if tasks := s.tasks(pod); len(tasks) > 0 {
			return fmt.Errorf("it has %v", tasks)
		}
		return nil
	})
}

func isReady(t *v1.Task) bool {
	return t.GetState() == v1.Task_STATE_READY && !t.GetOutgoing() && !t.GetNodeLost()
}

// awaitReady waits until a pod has one worker, whose task is ready, and returns how that started.
func (s *site) awaitReady(pod string) journal.Entry {
	s.t.Helper()
	return s.awaitWorker(pod, "ready", func(journal.Entry) bool { return true })
}

func (s *site) awaitReadyOn(pod, node string) {
	s.t.Helper()
	s.awaitWorker(pod, "ready on "+node, func(e journal.Entry) bool { return e.Node == node })
}

func (s *site) awaitVersion(pod, version string) journal.Entry {
	s.t.Helper()
	return s.awaitWorker(pod, "ready in version "+version, func(e journal.Entry) bool { return e.Version == version })
}

func (s *site) awaitWorker(pod, what string, is func(journal.Entry) bool) (worker journal.Entry) {
	s.t.Helper()
	s.awaitTask(pod, what, func(t *v1.Task) bool {
		workers := s.running(pod)
		if len(workers) == 1 {
			worker = workers[0]
		}
		return len(workers) == 1 && isReady(t) && worker.Node == t.GetNode() && is(worker)
	})
	return worker
}

// awaitStart needs no cluster. It waits until a pod's workers have started so many times, and returns the last.
func (s *site) awaitStart(pod string, times int) journal.Entry {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprint("start ", times, " of ", pod), func() error {
		if starts := len(s.entries(journal.Started, pod)); starts < times {
			return fmt.Errorf("there were %d", starts)
		}
		return nil
	})
	return s.entries(journal.Started, pod)[times-1]
}

func (s *site) entries(kind journal.Kind, pod string) []journal.Entry {
	return slices.DeleteFunc(journal.Read(s.dir), func(e journal.Entry) bool { return e.Kind != kind || e.Pod != pod })
}

func (s *site) running(pod string) []journal.Entry {
	return slices.DeleteFunc(s.entries(journal.Started, pod), func(e journal.Entry) bool { return !runs(e) })
}

// runs is false for a zombie, and for a process that has taken over the id.
func runs(worker journal.Entry) bool {
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", worker.Process))
	return strings.Contains(string(environ), "SCHEDD_TASK="+variable(worker, "SCHEDD_TASK")+"\x00")
}

func variable(worker journal.Entry, name string) string {
	for _, pair := range worker.Env {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

func (s *site) signal(worker journal.Entry, signal syscall.Signal) {
	s.t.Helper()
	sent := proc.Signal(func() []int {
		if runs(worker) {
			return []int{worker.Process}
		}
		return nil
	}, signal)
	if !sent {
		s.t.Fatalf("process %d of %s has ended unasked", worker.Process, worker.Pod)
	}
}

func (s *site) awaitGone(workers ...journal.Entry) {
	s.t.Helper()
	for _, w := range workers {
		harness.Eventually(s.t, fmt.Sprintf("process %d of %s on %s to end", w.Process, w.Pod, w.Node), func() error {
			if runs(w) {
				return errors.New("it runs")
			}
			return nil
		})
	}
}

// expectUntouched checks that each worker still runs, and was never sent SIGTERM.
func (s *site) expectUntouched(workers ...journal.Entry) {
	s.t.Helper()
	for _, w := range workers {
		if !runs(w) || s.wasTerminated(w) {
			s.t.Fatalf("process %d of %s on %s was stopped", w.Process, w.Pod, w.Node)
		}
	}
}

func (s *site) wasTerminated(w journal.Entry) bool {
	return slices.ContainsFunc(s.entries(journal.Terminated, w.Pod), func(e journal.Entry) bool { return e.Process == w.Process })
}

func (s *site) expectStarts(pod string, want int) {
	s.t.Helper()
	if got := len(s.entries(journal.Started, pod)); got != want {
		s.t.Errorf("%s was started %d times, want %d", pod, got, want)
	}
}

// roundTrip runs a new pod on n1 until it is ready. By then the agent has seen all that came before.
func (s *site) roundTrip() {
	s.t.Helper()
	name := fmt.Sprint("marker-", len(journal.Read(s.dir)))
	s.apply(pod(name, s.worker(), "nodes: id=n1"))
	s.awaitReady(name)
	s.schedctl("release", name)
	s.awaitNoTask(name)
}
