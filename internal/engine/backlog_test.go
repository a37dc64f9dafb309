package engine

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// backlogPods is more than the batches of any of these tests can try before the newcomer comes.
const backlogPods = 6 * meter.Chunk

var lastOfBacklog = fmt.Sprint("old-", backlogPods-1)

func labeledNode(name string, cpu int, labels ...string) *v1.Node {
	n := &v1.Node{Name: name, Capacity: map[string]string{"cpu": strconv.Itoa(cpu)}, Labels: map[string]string{}}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		n.Labels[key] = value
	}
	return n
}

func placing(name string, spec *v1.PodSpec) *v1.PlaceRequest {
	return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name, Spec: spec}}}
}

func (c *cluster) nodeOf(pod string) string { return c.leader.Pod("default", pod).Node }

// once runs a request in one batch, and leaves the work that remains.
func (c *cluster) once(request proto.Message) (proto.Message, error) {
	b := c.begin()
	defer func() { c.commit(b.Finish()) }()
	return b.Run(mustPrepare(c.TB, request))
}

// serve repeats a request for as long as it is put off.
func (c *cluster) serve(request proto.Message) proto.Message {
	c.Helper()
	response, err := c.once(request)
	for errors.Is(err, ErrBacklog) {
		response, err = c.once(request)
	}
	if err != nil {
		c.Fatal(err)
	}
	return response
}

// queueBacklog adds pods that wait for the node that openPool adds.
func (c *cluster) queueBacklog(priority int32) {
	spec := needing("1")
	spec.Nodes, spec.Priority = "pool=a", priority
	for some := range slices.Chunk(replicas("old", backlogPods, spec), MaxObjects) {
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: some})
	}
}

func (c *cluster) openPool(cpu int, others ...*v1.Node) {
	c.serve(&v1.ApplyRequest{Nodes: append(others, labeledNode("big", cpu, "pool=a", "zone=a"))})
}

func TestANewcomerPassesABacklogThatWantsOtherRoom(t *testing.T) {
	for name, spec := range map[string]*v1.PodSpec{
		"other nodes":        {Requests: map[string]string{"cpu": "1"}, Nodes: "zone=b"},
		"any node":           needing("1"),
		"no resource":        {Nodes: "pool=a"},
		"victims elsewhere":  {Requests: map[string]string{"cpu": "2"}, Nodes: "zone=c", Priority: 1, Preempt: true},
		"rules about others": {Conflicts: []*v1.Conflict{{Pods: "app=db"}}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			must[*v1.ApplyResponse](c, &v1.ApplyRequest{
				Nodes: []*v1.Node{labeledNode("b", 4, "zone=b"), labeledNode("c", 2, "zone=c")},
				Pods:  []*v1.Pod{{Name: "victim", Node: "c", Spec: needing("2")}},
			})
			c.queueBacklog(5)
			c.openPool(backlogPods)
			if _, err := c.once(placing("new", spec)); err != nil || c.nodeOf("new") == "" {
				t.Fatalf("the newcomer has not been placed: %v", err)
			}
			if waiting := c.leader.Pods.PendingCount(); waiting < meter.Chunk {
				t.Fatalf("only %d were still waiting", waiting)
			}
			if c.drain(); c.nodeOf(lastOfBacklog) == "" {
				t.Error("the last of the backlog has lost its room")
			}
		})
	}
}

func TestNoRequestTakesTheRoomOfABacklog(t *testing.T) {
	large := []*v1.Pod{{Name: "small", Spec: needing("1000")}}
	for name, request := range map[string]proto.Message{
		"a new pod":     placing("new", needing("1000")),
		"an update":     &v1.ApplyRequest{Pods: large},
		"a replacement": &v1.PlaceRequest{Pods: large, Replaces: &v1.PodRef{Name: "small"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			must[*v1.ApplyResponse](c, &v1.ApplyRequest{Nodes: []*v1.Node{labeledNode("big", 1)}, Pods: []*v1.Pod{{Name: "small", Spec: needing("1")}}})
			c.queueBacklog(0)
			c.openPool(backlogPods + 1)
			_, err := c.once(request)
			if !errors.Is(err, ErrBacklog) {
				t.Fatalf("got %v", err)
			}
			for errors.Is(err, ErrBacklog) {
				_, err = c.once(request)
			}
			if c.drain(); c.nodeOf(lastOfBacklog) == "" {
				t.Error("the last of the backlog has lost its room")
			}
		})
	}
}

func TestARequestThatIsPutOffLeavesTheBatchToOthers(t *testing.T) {
	c := newCluster(t)
	c.queueBacklog(0)
	c.openPool(backlogPods)
	b := c.begin()
	defer c.abandon(b)
	if _, err := b.Run(mustPrepare(t, &v1.PlaceRequest{Pods: replicas("new", 5000, needing("200"))})); !errors.Is(err, ErrBacklog) || b.Full() {
		t.Errorf("got %v; full: %t", err, b.Full())
	}
}

func TestPreemptorsBesideABacklog(t *testing.T) {
	spec := needing("1")
	spec.Nodes, spec.Priority, spec.Preempt = "open", 5, true
	setUp := func(t *testing.T, victims int) *cluster {
		c := newCluster(t)
		must[*v1.ApplyResponse](c, &v1.ApplyRequest{Nodes: []*v1.Node{labeledNode("g", victims)}, Pods: replicas("victim", victims, needing("1"))})
		c.queueBacklog(10)
		must[*v1.PlaceResponse](c, placing("older", spec))
		c.openPool(backlogPods, labeledNode("g", victims, "open"))
		return c
	}
	t.Run("keep their order", func(t *testing.T) {
		c := setUp(t, 1)
		c.failOver()
		c.serve(placing("newer", spec))
		if c.drain(); c.nodeOf("older") != "g" {
			t.Errorf("the older is on %q, and the newer on %q", c.nodeOf("older"), c.nodeOf("newer"))
		}
	})
	t.Run("get their search without a queue", func(t *testing.T) {
		c, r := setUp(t, 2), placing("newer", spec)
		r.NoQueue = true
		if p := c.serve(r).(*v1.PlaceResponse).GetPods()[0]; isPending(p) {
			t.Error(p.GetStatus().GetReason())
		}
	})
}

func TestAPodWithoutAQueueWaitsForTheBacklogThatItNeeds(t *testing.T) {
	c := newCluster(t)
	c.queueBacklog(0)
	must[*v1.PlaceResponse](c, placing("db", &v1.PodSpec{Labels: map[string]string{"app": "db"}, Nodes: "pool=a"}))
	c.openPool(backlogPods)
	r := placing("web", &v1.PodSpec{Affinities: []*v1.Affinity{{Pods: "app=db"}}})
	r.NoQueue = true
	if p := c.serve(r).(*v1.PlaceResponse).GetPods()[0]; isPending(p) {
		t.Error(p.GetStatus().GetReason())
	}
}

func TestANewcomerLeavesTheBacklogItsWaiver(t *testing.T) {
	c, labels := newCluster(t), map[string]string{"app": "x"}
	c.queueBacklog(0)
	must[*v1.PlaceResponse](c, placing("first", &v1.PodSpec{Labels: labels, Nodes: "pool=a", Affinities: []*v1.Affinity{{Pods: "app=x", Per: []string{"zone"}}}}))
	c.openPool(backlogPods, labeledNode("b", 4, "zone=b"))
	c.serve(placing("newer", &v1.PodSpec{Labels: labels, Nodes: "zone=b"}))
	if c.drain(); c.nodeOf("first") == "" {
		t.Errorf("the first of its kind waits, and the newer is on %q", c.nodeOf("newer"))
	}
}

// A batch with no share for the queue leaves every waiting pod in the backlog.
func TestWhatFitBeforeANewcomerPassedItStillFits(t *testing.T) {
	longTest(t)
	passed, putOff := 0, 0
	for seed := range 30 * *worlds {
		g := newGame(t, seed, 3+seed%6, 40)
		must[*v1.UpdateNodesResponse](g.cluster, &v1.UpdateNodesRequest{Selector: "*", Cordoned: proto.Bool(true)})
		for range 1 + seed%4 {
			_, _ = g.try(&v1.PlaceRequest{Pods: []*v1.Pod{g.pod()}})
		}
		b := g.begin()
		b.loop.Meter.Queue = 0
		if _, err := b.Run(mustPrepare(t, &v1.UpdateNodesRequest{Selector: "*", Cordoned: proto.Bool(false)})); err != nil {
			t.Fatal(err)
		}
		g.commit(b.Finish())
		for range 10 {
			newcomer, s := g.pod(), g.leader
			newcomer.Name, newcomer.Adopt = newcomer.GetName()+"-new", false
			op, err := Prepare(&v1.PlaceRequest{Pods: []*v1.Pod{newcomer}})
			if err != nil {
				continue
			}
			var fit []*placement.Pod
			for p := range s.Pods.From("", "") {
				if p.Node == "" && p.Spec.Priority() >= newcomer.GetSpec().GetPriority() && s.Scheduler.Choose(p) != "" {
					fit = append(fit, p)
				}
			}
			b := g.leaderState.BeginBrief(s, g.now)
			switch response, err := b.Run(op); {
			case errors.Is(err, ErrBacklog):
				putOff++
			case err == nil && len(fit) > 0 && !isPending(response.(*v1.PlaceResponse).GetPods()[0]):
				passed++
				for _, p := range fit {
					if p = s.Pod(p.Namespace, p.Name); p.Node == "" && s.Scheduler.Choose(p) == "" {
						t.Fatalf("seed %d: %v took the room of %v", seed, newcomer, p.Spec.Object)
					}
				}
			}
			g.abandon(b)
			g.newLeaderState()
		}
	}
	if passed == 0 || putOff == 0 {
		t.Errorf("%d newcomers passed, and %d were put off", passed, putOff)
	}
}
