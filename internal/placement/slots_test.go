package placement

import (
	"fmt"
	"testing"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
)

func TestAZoneFillsFewWordsInWhateverOrderItsNodesCome(t *testing.T) {
	const zones, wordsEach = 5, 3
	c := newCluster(t)
	add := func(i int) { c.putNode(fmt.Sprintf("n%d zone=z%d", i, i%zones)) }
	for i := range zones * wordsEach * bitset.WordBits {
		add(i)
	}
	for i := range 100 {
		c.tx.DeleteNode(c.Node(fmt.Sprint("n", 7*i)))
	}
	for i := range 100 {
		add(7 * i)
	}
	for name, d := range c.Nodes.topology(model.NewTopologyKey([]string{zoneLabel}, false)).domains {
		expect(t, "the words of "+name, len(d.nodes), wordsEach)
	}
}

func TestAZoneForEachNodeLeavesFewSlotsVacant(t *testing.T) {
	const nodes = 20_000
	var table slotTable
	taken := map[int]bool{}
	for i := range nodes {
		taken[table.add(&host{}, fmt.Sprint(i))] = true
	}
	if len(taken) != nodes || len(table.items) > nodes*5/4+2*spareSlots {
		t.Errorf("%d nodes have %d distinct slots of %d", nodes, len(taken), len(table.items))
	}
}
