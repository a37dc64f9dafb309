package command

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/schedd-project/schedd/internal/agent/supervisor"
	"github.com/schedd-project/schedd/internal/agent/work"
	"github.com/schedd-project/schedd/internal/proc"
	"github.com/schedd-project/schedd/internal/taskenv"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A task is the agent's end of one supervisor. It implements work.Work.
type task struct {
	runner  *Runner
	id, dir string
	plan    *supervisor.Plan
	// process is the supervisor, if this agent started it and so must wait for it.
	process *exec.Cmd
	// conn is nil if the supervisor was dead when the task was adopted.
	conn     net.Conn
	statuses work.Latest[work.Status]
	// ended is closed with the last status, and gone once the supervisor has exited too.
	ended, gone chan struct{}
	// abandoned says that the connection was closed from this end.
	abandoned atomic.Bool

	mu     sync.Mutex
	wishes supervisor.Wishes
	wished wait.Signal
}

func (t *task) Task() *v1.TaskRef          { return t.plan.Task }
func (t *task) Digest() string             { return digest(t.plan.Run) }
func (t *task) Status() <-chan work.Status { return t.statuses }
func (t *task) Stop()                      { t.wish(func(w *supervisor.Wishes) { w.Stop = true }) }

func (t *task) Update(spec *v1.PodSpec) {
	if err := t.plan.Cgroup.Limit(spec.GetRequests()); err != nil {
		t.runner.Logger.Warn("cannot change the limits of a task", "pod", t.plan.Task.GetName(), "error", err)
	}
}

func (t *task) renew(lease work.Lease) {
	if t.plan.Run.GetExclusive() {
		t.wish(func(w *supervisor.Wishes) { w.Lease = lease })
	}
}

func (t *task) wish(change func(*supervisor.Wishes)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.wishes)
	t.wished.Raise()
}

// speak sends the wishes as they change, so that nobody else waits for a supervisor that is frozen.
func (t *task) speak() {
	for {
		select {
		case <-t.gone:
			return
		case <-t.wished:
		}
		t.mu.Lock()
		wishes := t.wishes
		t.mu.Unlock()
		_ = json.NewEncoder(t.conn).Encode(wishes) // listen notices a broken connection
	}
}

// listen passes on the supervisor's statuses, and makes up the last if that dies without one.
func (t *task) listen() {
	defer close(t.gone)
	last := work.Status{Failures: t.plan.Failures}
	var greeting supervisor.Greeting
	if t.conn != nil {
		go t.speak()
		lines := json.NewDecoder(t.conn)
		for err := lines.Decode(&greeting); err == nil; {
			var status work.Status
			if err = lines.Decode(&status); err == nil {
				last = status
				t.publish(status)
			}
		}
		if _ = t.conn.Close(); t.abandoned.Load() {
			return
		}
	}
	if t.process != nil {
		_ = t.process.Wait() // what it has to say is in its files
	}
	if !last.Phase.Ended() {
		t.publish(t.afterDeath(last, greeting.Session))
	}
}

func (t *task) publish(status work.Status) {
	if t.statuses.Put(status); status.Phase.Ended() {
		close(t.ended)
	}
}

// afterDeath kills what a dead supervisor has left, and returns how the task ended. session is
// 0 unless it died just now, since such an id is used again once its last process has gone.
func (t *task) afterDeath(last work.Status, session int) work.Status {
	if end, err := supervisor.Load[work.Status](t.dir, supervisor.EndFile); err == nil {
		return *end
	}
	marked := func() []int { return append(proc.WithVariable(taskenv.Task+"="+t.id), proc.InSession(session)...) }
	for t.plan.Cgroup.Kill(); proc.Signal(marked, syscall.SIGKILL) || t.plan.Cgroup.Populated(); {
		time.Sleep(20 * time.Millisecond)
	}
	why := "its supervisor was killed"
	if t.conn == nil {
		why = "the node restarted, or " + why
	}
	if crash, _ := os.ReadFile(filepath.Join(t.dir, crashFile)); len(crash) > 0 {
		first, _, _ := strings.Cut(string(crash), "\n")
		why = "its supervisor failed: " + first
	}
	if last.Failing = false; last.Phase == work.Ready {
		last.Failures = 0
	}
	return t.plan.Interrupted(last, why)
}

// letGo leaves the task to the next agent.
func (t *task) letGo() {
	if t.abandoned.Store(true); t.conn != nil {
		_ = t.conn.Close()
	}
}

func (t *task) Remove() error {
	t.wish(func(w *supervisor.Wishes) { w.Exit = true })
	<-t.gone
	t.runner.forget(t)
	return t.removeFiles()
}

func (t *task) removeFiles() error {
	group := t.runner.Cgroup.Child(t.id)
	if t.plan != nil {
		group = t.plan.Cgroup
	}
	// Without its plan, a directory that is only half removed is never taken for a task.
	if err := os.Remove(filepath.Join(t.dir, supervisor.PlanFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(group.Remove(), removeAll(t.dir))
}

// removeAll also removes read-only directories, such as those of Go's module cache.
func removeAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700) // RemoveAll says what is still wrong
		}
		return nil
	})
	return os.RemoveAll(dir)
}
