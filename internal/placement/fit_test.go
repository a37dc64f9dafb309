package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/quantity"
)

func TestTheRoomIndexAgreesWithALookAtEachNode(t *testing.T) {
	c, random := newCluster(t), rand.New(rand.NewPCG(1, 1))
	for step := range 600 {
		// A long pause makes the index start afresh, and a short one catch up.
		for range []int{1, 3, 700}[step%100/49] {
			number := random.IntN(200)
			name := fmt.Sprint("n", number)
			switch n := c.Node(name); {
			case n != nil && random.IntN(3) == 0:
				c.put(newPod(fmt.Sprint("p", random.IntN(100)), `requests: {cpu: "1"}`), name)
			case n != nil && random.IntN(3) == 0 && len(c.Nodes.PodsOn(name)) == 0:
				c.tx.DeleteNode(n)
			case number%3 == 0:
				c.putNode(name + " zone=none")
			default:
				c.putNode(fmt.Sprintf("%s zone=z%d cpu=%d", name, number%3, number%3*4+random.IntN(3)))
			}
		}
		spec := compileSpec(fmt.Sprintf(`requests: {cpu: "%d"}`, 1+random.IntN(11)))
		var some, wantShort, wantFit bitset.Set
		var wantMost quantity.Amount
		for slot := range c.Nodes.all.All() {
			usage := c.Nodes.hosts.items[slot].usage
			wantFit.Put(slot, usage.Fits(spec.Requests))
			some.Put(slot, step%2 == 0 || random.IntN(2) == 0)
			if free := usage.Free(spec.Requests[0].Name); some.Has(slot) && free < spec.Requests[0].Amount {
				wantShort.Put(slot, true)
				wantMost = max(wantMost, free)
			}
		}
		same := func(a, b bitset.Set) bool { return slices.Equal(a.Sparse(), b.Sparse()) }
		if short, most := c.Nodes.room.shortOf(spec.Requests[0], some); !same(short, wantShort) || most != wantMost {
			t.Fatalf("step %d: %x are short with at most %v free, want %x and %v", step, short, most, wantShort, wantMost)
		}
		if fit := c.Nodes.room.fitting(spec); !same(fit, wantFit) {
			t.Fatalf("step %d: %x fit, want %x", step, fit, wantFit)
		}
	}
}
