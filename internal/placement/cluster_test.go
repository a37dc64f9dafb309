package placement

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A cluster is a state with an open transaction, whose indexes are checked when the test ends.
type cluster struct {
	*State
	t  *testing.T
	tx *Tx
}

// newCluster takes nodes as putNode does.
func newCluster(t *testing.T, nodes ...string) *cluster {
	c := &cluster{State: New(), t: t}
	c.tx = c.Begin()
	for _, n := range nodes {
		c.putNode(n)
	}
	t.Cleanup(c.check)
	return c
}

func (c *cluster) check() {
	c.t.Helper()
	if err := c.Check(); err != nil {
		c.t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// parse reads a message from YAML on one line, without its outer braces.
func parse[M proto.Message](m M, text string) M {
	var fields map[string]any
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &fields); err != nil {
		panic(err)
	}
	return must(m, protojson.Unmarshal(must(json.Marshal(fields)), m))
}

func compileSpec(text string) *model.Spec {
	object := parse(&v1.PodSpec{}, text)
	return must(model.CompileSpec(object, string(must(proto.MarshalOptions{Deterministic: true}.Marshal(object)))))
}

// putNode takes a name and then words like zone=a, cpu=4, gpu:NoSchedule, cordoned and lost.
func (c *cluster) putNode(text string) {
	words := strings.Fields(text)
	n := &v1.Node{Name: words[0], Labels: map[string]string{}}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		switch taint, effect, isTaint := strings.Cut(word, ":"); {
		case isTaint:
			n.Taints = append(n.Taints, &v1.Taint{Key: taint, Effect: v1.Taint_Effect(v1.Taint_Effect_value[effect])})
		case word == "cordoned":
			n.Cordoned = new(true)
		case word == "lost":
			n.Status = &v1.NodeStatus{Lost: true}
		case key == "cpu":
			n.Capacity = map[string]string{key: value}
		default:
			n.Labels[key] = value
		}
	}
	c.tx.PutNode(*must(CompileNode(n)))
}

func (c *cluster) putProfile(text string) {
	c.tx.PutProfile(*must(CompileProfile(parse(&v1.Profile{}, text))))
}

func (c *cluster) putGroup(settings, spec string) *Group {
	return c.tx.PutGroup(*must(CompileGroup(parse(&v1.Group{}, "namespace: default, "+settings), compileSpec(spec))))
}

func newPod(name, spec string) *Pod {
	return &Pod{PodRecord: PodRecord{Namespace: "default", Name: name, Spec: compileSpec(spec)}}
}

// put stores a pod on a node, whatever its rules say, or with "" in the queue.
func (c *cluster) put(p *Pod, node string) *Pod {
	stored := p.Detached()
	if stored.Node = node; node != "" {
		stored.Gang = 0
	}
	return c.tx.PutPod(*stored)
}

// place stores pods NAME-0, NAME-1 and so on where the scheduler chooses, and returns
// their nodes, with "-" for each that waits.
func (c *cluster) place(name string, n int, spec string) string {
	nodes := make([]string, n)
	for i := range nodes {
		p := newPod(fmt.Sprint(name, "-", i), spec)
		if nodes[i] = c.put(p, c.Scheduler.Choose(p)).Node; nodes[i] == "" {
			nodes[i] = "-"
		}
	}
	return strings.Join(nodes, " ")
}

// placeWaiting empties the queue as far as it can, and returns words like pod>node.
func (c *cluster) placeWaiting() string {
	var placed []string
	for {
		switch p, node := c.Scheduler.NextToPlace(-1<<31, 1<<62); {
		case p == nil:
			return strings.Join(placed, " ")
		case node == "":
			c.Scheduler.Sleep(p)
		default:
			c.put(p, node)
			placed = append(placed, p.Name+">"+node)
		}
	}
}

// feasible returns the nodes that admit a pod with a spec.
func (c *cluster) feasible(spec string) string {
	return strings.Join(c.Scheduler.Survey(newPod("new", spec), 0).FeasibleNodes, " ")
}

func (c *cluster) pod(name string) *Pod { return c.Pod("default", name) }

// commit does what a leader does with a batch, and returns its entry, if it has one.
func (c *cluster) commit() *storagev1.Entry {
	c.tx.Seal()
	entry := c.tx.Rollback()
	must(c.Apply(entry))
	c.tx = c.Begin()
	return entry
}

// names returns the names of pods, in the order given.
func names(pods []*Pod) string {
	var words []string
	for _, p := range pods {
		words = append(words, p.Name)
	}
	return strings.Join(words, " ")
}

func sortedNames(pods []*Pod) string {
	return names(slices.SortedFunc(slices.Values(pods), ComparePods))
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
