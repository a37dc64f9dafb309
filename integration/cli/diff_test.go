//go:build unix

package cli_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/cli"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

// A repository of manifests is edited at random, while others change the cluster. After an
// empty diff an apply must change nothing, and after any other it must do just what that said.
func TestApplyDoesWhatDiffSaid(t *testing.T) {
	seen := map[string]int{}
	for seed := range testrun.Size(12, 1) {
		fastTime{t}.Run(fmt.Sprint("seed", seed), func(t testscript.T) {
			w := newRepoWorld(t.(fastTime).T, uint64(seed))
			for range 30 {
				w.edit()
				w.diffAndApply(seen)
			}
		})
	}
	t.Log(seen)
	if testrun.Reduced() || t.Failed() {
		return
	}
	for _, outcome := range []string{"empty", "refused", "CREATED", "DELETED", "pod CREATED", "pod PLACED", "pod UPDATED", "pod RESTARTED", "pod MOVED", "pod REMOVED", "UPDATED"} {
		if seen[outcome] < 5 {
			t.Errorf("only %d diffs had the outcome %q, which is too few to have tested it", seen[outcome], outcome)
		}
	}
}

// A repoWorld is a cluster, and the manifests that are applied to it.
type repoWorld struct {
	t    *testing.T
	dice *rand.Rand
	host *host
	api  v1.SchedulerServiceClient
	// files has the fields of each manifest, by its kind and name.
	files map[string]map[string]string
}

const repoAddress = "127.0.0.1:7001"

func newRepoWorld(t *testing.T, seed uint64) *repoWorld {
	h, m := &host{network: &network{listeners: map[string]*bufconn.Listener{}}}, machine.Real()
	m.Listen, m.Dial = h.listen, h.dial
	s, err := server.Start(machine.With(context.Background(), m), server.Config{
		Name: "a", Peers: map[string]string{"a": repoAddress}, DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := grpc.NewClient("passthrough:///"+repoAddress, grpc.WithContextDialer(h.dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		h.disconnect()
		if err := cmp.Or(conn.Close(), s.Close()); err != nil {
			t.Error(err)
		}
	})
	w := &repoWorld{t: t, dice: rand.New(rand.NewPCG(seed, 0)), host: h, api: v1.NewSchedulerServiceClient(conn), files: map[string]map[string]string{}}
	if r := w.schedctl("", "node", "add", "spare", "--capacity", "cpu=4", "--label", "zone=a"); r.status != 0 {
		t.Fatal(r.stderr)
	}
	for _, name := range []string{"Node n0", "Node n1", "Group svc0", "Group svc1"} {
		w.write(name)
	}
	return w
}

func (w *repoWorld) schedctl(stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	status := cli.Run(w.t.Context(), append(args, "-s", repoAddress), cli.Env{
		Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr, Dial: w.host.dial, LookupEnv: func(string) (string, bool) { return "", false },
	})
	return result{stdout.String(), stderr.String(), status}
}

func (w *repoWorld) pick(choices ...string) string { return choices[w.dice.IntN(len(choices))] }

// The values that each field of each kind may have. Those of spec are shared by pods and groups.
var (
	specChoices = map[string][]string{
		"spec.requests":    {"{cpu: 1}", "{cpu: 1000m}", "{cpu: 2}", "{cpu: 3}"},
		"spec.annotations": {"", "{image: v1}", "{image: v2}", "{image: v3}"},
		"spec.labels":      {"", "{tier: front}", "{tier: back}"},
		"spec.nodes":       {"", "", "zone=a", "zone=b"},
		"spec.conflicts":   {"", "", "[{pods: tier=back}]"},
		"spec.profile":     {"", "", "", "", "", "", "packed"},
		"spec.priority":    {"", "5", "9"},
		"spec.preempt":     {"", "", "true"},
	}
	fieldChoices = map[string]map[string][]string{
		"Node":      {"labels": {"{zone: a}", "{zone: b}"}, "capacity": {"{cpu: 4}", "{cpu: 8}"}, "taints": {"", "", "", "[bad=yes:NoExecute]"}},
		"Profile":   {"strategy": {"", "PACK"}},
		"Namespace": {"labels": {"", "{team: red}"}, "quota": {"", "{cpu: 9}", "{cpu: 40}"}},
		"Group":     {"replicas": {"1", "2", "4"}, "sticky": {"", "", "", "true"}, "annotations": {"", "{owner: me}"}},
		"Pod":       {"node": {"", "", "", "", "n1"}},
	}
	manifestNames = []string{
		"Node n0", "Node n1", "Node n2", "Profile packed", "Profile default", "Namespace default",
		"Group svc0", "Group svc1", "Group batch", "Pod p0", "Pod p1",
	}
)

func choicesFor(manifest string) map[string][]string {
	kind, _, _ := strings.Cut(manifest, " ")
	choices := maps.Clone(fieldChoices[kind])
	if kind == "Group" || kind == "Pod" {
		maps.Copy(choices, specChoices)
	}
	return choices
}

func (w *repoWorld) write(manifest string) {
	choices := choicesFor(manifest)
	w.files[manifest] = map[string]string{}
	for _, field := range slices.Sorted(maps.Keys(choices)) {
		if field != "spec.profile" || w.files["Profile packed"] != nil {
			w.files[manifest][field] = w.pick(choices[field]...)
		}
	}
}

// edit makes a commit, which may be empty, and sometimes changes the cluster behind its back.
func (w *repoWorld) edit() {
	for range w.dice.IntN(3) {
		switch name := w.pick(manifestNames...); {
		case w.files[name] == nil:
			w.write(name)
		case w.dice.IntN(4) == 0 && len(w.files) > 1:
			delete(w.files, name)
		default:
			choices := choicesFor(name)
			for range 2 {
				field := w.pick(slices.Sorted(maps.Keys(choices))...)
				w.files[name][field] = w.pick(choices[field]...)
			}
		}
	}
	if group := w.files[w.pick("Group svc0", "Group svc1")]; group != nil && w.dice.IntN(5) == 0 { // the commonest commit
		group["spec.annotations"] = w.pick(specChoices["spec.annotations"]...)
	}
	if w.dice.IntN(4) == 0 {
		// These may fail, as when the object is not there.
		w.schedctl("{kind: Group, name: "+w.pick("batch", "theirs")+", replicas: 1}", strings.Fields(w.pick(
			"scale svc0 3", "release p0", "release svc1-0", "node label n0 zone=c", "node label n0 zone-", "node cordon n1", "node uncordon n1",
			"place stray --request cpu=1", "release stray", "apply -f - --set other --force",
		))...)
	}
}

func (w *repoWorld) manifests() string {
	var text strings.Builder
	for _, manifest := range slices.Sorted(maps.Keys(w.files)) {
		kind, name, _ := strings.Cut(manifest, " ")
		fields, spec := []string{"kind: " + kind, "name: " + name}, []string{}
		for _, field := range slices.Sorted(maps.Keys(w.files[manifest])) {
			switch inSpec, isInSpec := strings.CutPrefix(field, "spec."); {
			case w.files[manifest][field] == "":
			case isInSpec:
				spec = append(spec, inSpec+": "+w.files[manifest][field])
			default:
				fields = append(fields, field+": "+w.files[manifest][field])
			}
		}
		if len(spec) > 0 {
			fields = append(fields, "spec: {"+strings.Join(spec, ", ")+"}")
		}
		fmt.Fprintf(&text, "---\n{%s}\n", strings.Join(fields, ", "))
	}
	return text.String()
}

func answerOf[R proto.Message](response R, err error) R {
	if err != nil {
		panic(err)
	}
	return response
}

// runTasks is the agent of the groups named svc: it stops what is told to, and starts the rest.
func (w *repoWorld) runTasks() {
	for ctx := w.t.Context(); ; {
		var reports []*v1.Report
		started := map[string]bool{}
		for _, t := range answerOf(w.api.ListTasks(ctx, &v1.ListTasksRequest{})).Tasks {
			report := &v1.Report{Name: t.Name, Uid: t.Uid, Generation: t.Generation, State: v1.Task_STATE_READY}
			switch {
			case t.Stop:
				report.State, reports = v1.Task_STATE_STOPPED, append(reports, report)
			case t.Outgoing:
			case t.State == v1.Task_STATE_READY || t.Waiting:
				started[t.Uid] = true
			default:
				started[t.Uid], reports = true, append(reports, report)
			}
		}
		for _, p := range answerOf(w.api.ListPods(ctx, &v1.ListPodsRequest{})).Pods {
			if strings.HasPrefix(p.Group, "svc") && p.Status.Node != "" && !started[p.Status.Uid] {
				reports = append(reports, &v1.Report{Name: p.Name, Uid: p.Status.Uid, Generation: p.Status.Generation, State: v1.Task_STATE_STARTING})
			}
		}
		if reports == nil {
			return
		}
		answerOf(w.api.Report(ctx, &v1.ReportRequest{Reports: reports}))
	}
}

// stored returns every object, by its kind and name.
func (w *repoWorld) stored() map[string]proto.Message {
	ctx, all := w.t.Context(), map[string]proto.Message{}
	for _, o := range answerOf(w.api.ListNamespaces(ctx, &v1.ListNamespacesRequest{})).Namespaces {
		all["Namespace "+o.Name] = o
	}
	for _, o := range answerOf(w.api.ListProfiles(ctx, &v1.ListProfilesRequest{})).Profiles {
		all["Profile "+o.Name] = o
	}
	for _, o := range answerOf(w.api.ListNodes(ctx, &v1.ListNodesRequest{})).Nodes {
		all["Node "+o.Name] = o
	}
	for _, o := range answerOf(w.api.ListGroups(ctx, &v1.ListGroupsRequest{})).Groups {
		all["Group "+o.Name] = o
	}
	for _, o := range answerOf(w.api.ListPods(ctx, &v1.ListPodsRequest{})).Pods {
		all["Pod "+o.Name] = o
	}
	return all
}

func (w *repoWorld) diffAndApply(seen map[string]int) {
	t, input := w.t, w.manifests()
	flags := strings.Fields("-f - -o json " + w.pick("", "--set repo", "--set repo --prune", "--set repo --prune", "--set repo --prune --force", "--set repo --prune --force"))
	w.runTasks()
	before := w.stored()
	diffed := w.schedctl(input, append([]string{"diff"}, flags...)...)
	applied := w.schedctl(input, append([]string{"apply"}, flags...)...)
	w.runTasks()
	after := w.stored()
	fail := func(format string, args ...any) {
		t.Fatalf("%s\nflags: %v\ninput:\n%s\ndiff: %v\napply: %v", fmt.Sprintf(format, args...), flags, input, diffed, applied)
	}

	refused := diffed.status != 0 && diffed.status != 3
	if refused && diffed != applied || !refused && applied.status != 0 && applied.status != 3 {
		fail("diff and apply disagree on whether the input is refused, or why")
	}
	if diffed.status != 3 {
		if seen[map[bool]string{true: "refused", false: "empty"}[refused]]++; !gocmp.Equal(before, after, protocmp.Transform()) {
			fail("the cluster has changed:\n%s", gocmp.Diff(before, after, protocmp.Transform()))
		}
		return
	}

	said := &v1.DiffResponse{}
	if err := protojson.Unmarshal([]byte(diffed.stdout), said); err != nil {
		fail("%v", err)
	}
	var promised []string
	for _, o := range said.Objects {
		action := strings.TrimPrefix(o.Action.String(), "ACTION_")
		seen[action]++
		promised = append(promised, fmt.Sprint(o.Kind, " ", o.Name, " ", action))
		for _, f := range o.Fields {
			path := strings.NewReplacer(`["`, ".", `"]`, "").Replace(f.Field)
			promised = append(promised, fmt.Sprintf("%s %s %s: %s to %s", o.Kind, o.Name, path, f.GetBefore(), f.GetAfter()))
		}
		if o.Action == v1.ObjectDiff_ACTION_DELETED && fieldsOf(before[o.Kind+" "+o.Name])["status.applySet"] != "default/repo" {
			fail("%s %s is pruned, and is not the set's", o.Kind, o.Name)
		}
	}
	for _, p := range said.Pods {
		action := strings.TrimPrefix(p.Action.String(), "ACTION_")
		seen["pod "+action]++
		promised = append(promised, fmt.Sprintf("Pod %s is %s from %q to %q", p.Name, action, p.From, p.To))
	}
	slices.Sort(promised)
	if difference := gocmp.Diff(promised, w.observe(before, after)); difference != "" || promised == nil {
		fail("apply did something else (-said +done):\n%s", difference)
	}
}

// observe puts into words how two listings differ, in order.
func (w *repoWorld) observe(before, after map[string]proto.Message) (lines []string) {
	names := maps.Clone(before)
	maps.Copy(names, after)
	for name := range names {
		was, is := before[name], after[name]
		if _, isPod := names[name].(*v1.Pod); isPod {
			old, _ := was.(*v1.Pod)
			pod, _ := is.(*v1.Pod)
			if lines = append(lines, fatesOf(name, old, pod)...); cmp.Or(pod, old).Group != "" {
				continue
			}
		}
		old, now := fieldsOf(was), fieldsOf(is)
		if is == nil || name == "Profile default" && old["status.applySet"] != "" && now["status.applySet"] == "" {
			lines = append(lines, name+" DELETED")
			continue
		}
		if was == nil {
			lines = append(lines, name+" CREATED")
		} else if !maps.Equal(old, now) {
			lines = append(lines, name+" UPDATED")
		}
		paths := maps.Clone(now)
		maps.Copy(paths, old)
		for path := range paths {
			if old[path] != now[path] {
				lines = append(lines, fmt.Sprintf("%s %s: %s to %s", name, path, old[path], now[path]))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func fatesOf(name string, before, after *v1.Pod) []string {
	was, is := before.GetStatus(), after.GetStatus()
	line := func(action, from, to string) []string {
		return []string{fmt.Sprintf("%s is %s from %q to %q", name, action, from, to)}
	}
	switch {
	case before == nil:
		return line("CREATED", "", is.Node)
	case after == nil:
		return line("REMOVED", was.Node, "")
	case was.Uid != is.Uid:
		return append(line("REMOVED", was.Node, ""), line("CREATED", "", is.Node)...)
	case was.Node == "" && is.Node != "":
		return line("PLACED", "", is.Node)
	case was.Node != is.Node:
		return line("MOVED", was.Node, is.Node)
	case was.Generation != is.Generation && is.Node != "":
		return line("RESTARTED", was.Node, is.Node)
	case !proto.Equal(before.Spec, after.Spec):
		return line("UPDATED", was.Node, is.Node)
	}
	return nil
}

// fieldsOf returns what can be applied of an object, which may be nil, by path. It goes by JSON, and so shares no code with a diff.
func fieldsOf(object proto.Message) map[string]string {
	fields := map[string]string{}
	var flatten func(path string, text json.RawMessage)
	flatten = func(path string, text json.RawMessage) {
		var members map[string]json.RawMessage
		var items []json.RawMessage
		switch {
		case json.Unmarshal(text, &members) == nil:
			for key, member := range members {
				flatten(strings.TrimPrefix(path+"."+key, "."), member)
			}
		case strings.HasSuffix(path, ".per"): // the only list of words here, and it has one
			fields[path] = strings.Join(strings.Fields(string(text)), "")
		case json.Unmarshal(text, &items) == nil:
			for i, item := range items {
				flatten(fmt.Sprintf("%s[%d]", path, i), item)
			}
		case path != "name" && path != "namespace" && (!strings.HasPrefix(path, "status.") || path == "status.applySet"):
			fields[path] = strings.Trim(string(text), `"`)
		}
	}
	if object != nil {
		flatten("", []byte(protojson.Format(object)))
	}
	return fields
}
