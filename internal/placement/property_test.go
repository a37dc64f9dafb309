package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A randomCluster makes changes that the state must keep up with, and copies what it
// commits to a follower.
type randomCluster struct {
	*cluster
	*rand.Rand
	follower *State
}

func (r *randomCluster) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r *randomCluster) nodeName() string { return fmt.Sprint("n", r.IntN(6)) }

func (r *randomCluster) pod() *Pod {
	counted := fmt.Sprintf("pods: %s, per: [%s]",
		r.pick("app=a", "app=b", "same(app)", "different(app)", ".name=p1", ".namespace/tier=gold"), r.pick("", "zone"))
	fields := []string{"labels: {app: " + r.pick("a", "b", "c") + "}", sized(r.IntN(3), r.IntN(2))}
	for _, field := range []string{
		"nodes: zone=a", "profile: other", "tolerations: [{key: t, operator: Exists}]", "preferences: [{nodes: zone=b, weight: 2}]",
		"conflicts: [{" + counted + r.pick("", "", ", weight: 3") + "}]", "limits: [{" + counted + ", max: 2}]",
		"affinities: [{" + counted + "}]", "spreads: [{" + counted + r.pick("", ", soft: true") + "}]",
	} {
		if r.IntN(5) == 0 {
			fields = append(fields, field)
		}
	}
	return newPod(fmt.Sprint("p", r.IntN(14)), strings.Join(fields, ", "))
}

func (r *randomCluster) change() {
	switch p, n := r.pod(), r.Node(r.nodeName()); r.IntN(10) {
	case 0, 1:
		r.putNode(r.nodeName() + " cpu=4 " + r.pick("zone=a", "zone=b", "") + " " + r.pick("", "", "", "lost", "cordoned", "t:NoExecute"))
	case 2:
		if n != nil && r.Nodes.PodsOn(n.Name()) == nil {
			r.tx.DeleteNode(n)
		} else if n != nil {
			r.put(p, n.Name()) // as an adoption would
		}
	case 3:
		if stored := r.Pod(p.Namespace, p.Name); stored != nil {
			r.tx.DeletePod(stored)
		}
	case 4:
		r.putProfile("name: other, " + r.pick("strategy: PACK", "nodes: zone=b", "conflicts: [{pods: app=a}]"))
	case 5:
		r.tx.PutNamespace(parse(&v1.Namespace{}, "name: default, labels: {tier: "+r.pick("gold", "tin")+"}"))
	default:
		r.put(p, "")
	}
}

// contents returns the very versions of all pods and nodes.
func (r *randomCluster) contents() string {
	var text strings.Builder
	for p := range r.Pods.From("", "") {
		fmt.Fprintf(&text, "%p ", p)
	}
	for n := range r.Nodes.From("") {
		fmt.Fprintf(&text, "%p ", n)
	}
	return text.String()
}

func (r *randomCluster) step() {
	switch r.IntN(8) {
	case 0:
		before, mark := r.contents(), r.tx.Mark()
		r.change()
		r.placeWaiting()
		r.tx.RollbackTo(mark)
		expect(r.t, "after a rollback", r.contents(), before)
	case 1:
		r.Trim()
	case 2:
		must(r.follower.Apply(r.commit()))
		expect(r.t, "the follower's digest", r.follower.Digest(), r.Digest())
		// The follower has other caches, and a new copy none, yet all must decide alike.
		p := r.pod()
		want := r.Scheduler.Choose(p)
		expect(r.t, "the follower's choice", r.follower.Scheduler.Choose(p), want)
		expect(r.t, "a copy's choice", r.Freeze().Thaw().Scheduler.Choose(p), want)
	case 3:
		r.placeWaiting()
		for _, p := range slices.Collect(r.Pods.From("", "")) {
			if p.Node == "" {
				expect(r.t, "a node for "+p.Name+", which waits", r.Scheduler.Choose(p), "")
			}
		}
	default:
		r.change()
		r.tx.Seal()
	}
}

func TestTheIndexesFollowRandomChanges(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &randomCluster{newCluster(t), rand.New(rand.NewPCG(seed, 0)), New()}
			r.putProfile("name: other")
			for i := 0; i < 150 && !t.Failed(); i++ {
				r.step()
				r.check()
			}
			if err := r.follower.Check(); err != nil {
				t.Errorf("the follower: %v", err)
			}
		})
	}
}

func TestCheckNoticesAWrongCount(t *testing.T) {
	c := newCluster(t, "a1 zone=a")
	c.place("db", 1, onePerZone)
	c.indexer.count(c.pod("db-0"), 1)
	expect(t, "noticed", c.Check() != nil, true)
	c.indexer.count(c.pod("db-0"), -1)
}
