package manifest_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A scheduler is the engine with no Raft beneath it.
type scheduler struct {
	t     *testing.T
	state *placement.State
	term  *engine.LeaderState
}

var epoch = time.Unix(1, 0)

func newScheduler(t *testing.T) scheduler {
	state := placement.New()
	return scheduler{t, state, engine.NewLeaderState(state, epoch)}
}

// call runs a request, and then whatever work it leaves.
func (s scheduler) call(request proto.Message) proto.Message {
	s.t.Helper()
	op, err := engine.Prepare(request)
	if err != nil {
		s.t.Fatal(err)
	}
	batch := s.term.Begin(s.state, epoch)
	response, err := engine.InTurns(s.t.Context(), op, batch.Run)
	if err != nil {
		s.t.Fatal(err)
	}
	for {
		if entry := batch.Finish(); entry != nil {
			if _, err := s.state.Apply(entry); err != nil {
				s.t.Fatal(err)
			}
		}
		if !s.term.HasWork(s.state) {
			return response
		}
		batch = s.term.Begin(s.state, epoch)
	}
}

// apply returns all the pods that there then are.
func (s scheduler) apply(b *manifest.Bundle) []*v1.Pod {
	s.t.Helper()
	s.call(&v1.ApplyRequest{Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods})
	return s.call(&v1.ListPodsRequest{}).(*v1.ListPodsResponse).GetPods()
}

// dumpedPods has each pod where the dump has it. Only agent-0 has a new name: it
// stands for the DaemonSet's pending pod.
const dumpedPods = `agent-0 in agent on - cpu=100m
agent-b in agent on n2 cpu=100m
agent-c in agent on n3 cpu=100m
agent-d in - on n3 cpu=100m
api-h1-a in - on n3 cpu=-
api-h2-a in api on gpu cpu=5
api-h2-b in api on - cpu=5
build-a in build on n3 cpu=-
custom-0 in - on n3 cpu=-
db-0 in db on n3 cpu=-
db-1 in db on n3 cpu=-
etcd-n3 in - on n3 cpu=-
web-h1-a in web on n2 cpu=600m
web-h1-b in - on n3 cpu=600m
web-h2-a in web on n3 cpu=600m
web-h2-b in web on n3 cpu=600m
`

func describe(pods []*v1.Pod) string {
	dash := func(text string) string {
		if text == "" {
			return "-"
		}
		return text
	}
	var out strings.Builder
	for _, p := range pods {
		fmt.Fprintf(&out, "%s in %s on %s cpu=%s\n",
			p.GetName(), dash(p.GetStatus().GetGroup()), dash(p.GetStatus().GetNode()), dash(p.GetSpec().GetRequests()["cpu"]))
	}
	return out.String()
}

func loadFiles(t *testing.T, o manifest.Options, paths ...string) *manifest.Bundle {
	t.Helper()
	b, err := manifest.Load(paths, o)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestDumpMovesAndDoublesNothing(t *testing.T) {
	const pods, owners = "testdata/dump-pods.yaml", "testdata/dump-owners.yaml"
	for name, b := range map[string]*manifest.Bundle{
		"owners first":     loadFiles(t, manifest.Options{}, owners, pods),
		"owners last":      loadFiles(t, manifest.Options{}, pods, owners),
		"inferred":         loadFiles(t, manifest.Options{InferGroups: true}, pods),
		"nothing to infer": loadFiles(t, manifest.Options{InferGroups: true}, pods, owners),
	} {
		t.Run(name, func(t *testing.T) {
			checkRoundTrip(t, b)
			var groups []string
			for _, g := range b.Groups {
				groups = append(groups, fmt.Sprintf("%s sticky=%t each=%t", g.GetName(), g.GetSticky(), g.GetEach() != nil))
			}
			want := []string{
				"web sticky=false each=false", "api sticky=false each=false", "db sticky=true each=false",
				"agent sticky=false each=true", "build sticky=false each=false",
			}
			wantPods := dumpedPods
			if strings.Contains(name, "infer") {
				want = append(want, "etcd sticky=false each=true")
				wantPods = strings.Replace(wantPods, "etcd-n3 in -", "etcd-n3 in etcd", 1)
			}
			if diff := cmp.Diff(want, groups); diff != "" {
				t.Errorf("groups (-want +got):\n%s", diff)
			}

			s := newScheduler(t)
			first := s.apply(b)
			if diff := cmp.Diff(wantPods, describe(first)); diff != "" {
				t.Fatalf("pods (-want +got):\n%s", diff)
			}
			revision := s.state.Revision()
			if diff := cmp.Diff(first, s.apply(b), protocmp.Transform()); diff != "" || s.state.Revision() != revision {
				t.Errorf("applying it again went from revision %d to %d (-first +second):\n%s", revision, s.state.Revision(), diff)
			}

			added := describe(s.apply(mustLoad(t, "{kind: Node, name: n4, labels: {os: linux}, capacity: {cpu: 1}}")))
			if !strings.Contains(added, "in agent on n4") {
				t.Errorf("a new node got no pod of the DaemonSet:\n%s", added)
			}
		})
	}
}

func TestPodsWithoutOwnersStayBare(t *testing.T) {
	b := loadFiles(t, manifest.Options{}, "testdata/dump-pods.yaml")
	for _, p := range b.Pods {
		if p.GetGroup() != "" || p.GetSpec() == nil {
			t.Errorf("%s is in group %q with spec %v", p.GetName(), p.GetGroup(), p.GetSpec())
		}
	}
	if len(b.Groups) != 0 || len(b.Pods) != 16 {
		t.Errorf("%d groups and %d pods, want 0 and 16", len(b.Groups), len(b.Pods))
	}
}

func TestDumpSaysWhereGroupsDepartFromTheirManifests(t *testing.T) {
	b := loadFiles(t, manifest.Options{}, "testdata/dump-owners.yaml", "testdata/dump-pods.yaml")
	var got []string
	for _, remark := range b.Remarks {
		_, message, _ := strings.Cut(remark.Text, ": ")
		got = append(got, message)
	}
	want := []string{
		`Deployment "web": has more pods than replicas, as in a rollout, and the group keeps them all`,
		`Deployment "web": its template and its newest pod differ in requests, and the group follows the pod`,
		`pod "api-h1-a": differs in requests from the newest pod of its Deployment, so it stays a bare pod in place of a replica`,
		`pod "agent-d": its DaemonSet has another pod on this node, so it stays a bare pod`,
		`pod "build-b": skipped: it has finished`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("warnings (-want +got):\n%s", diff)
	}
}

// A dump that lacks any one line gives an error with a place, or objects that can
// be written and read back.
func TestDamagedDump(t *testing.T) {
	var lines []string
	for _, path := range []string{"testdata/dump-owners.yaml", "testdata/dump-pods.yaml"} {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(slices.AppendSeq(lines, strings.Lines(string(data))), "---\n")
	}
	for i := range lines {
		input := strings.Join(slices.Concat(lines[:i], lines[i+1:]), "")
		b, err := manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(input), InferGroups: true})
		if err == nil {
			checkRoundTrip(t, b)
		} else if !strings.HasPrefix(err.Error(), "<stdin>:") {
			t.Errorf("without line %d: %v", i+1, err)
		}
	}
}
