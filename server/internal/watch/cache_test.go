package watch

import (
	"testing"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// place adds the next revision, in which a pod appears on a node.
func place(c *Cache, node string) {
	head, _ := c.position()
	pod := &placement.Pod{}
	pod.Node, pod.Spec = node, &model.Spec{}
	c.Applied([]placement.Revision{{Number: head + 1, Changes: []placement.Change{{After: pod}}}})
}

func subscribe(t *testing.T, c *Cache, node string) *subscription {
	s, err := c.subscribe(node)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOnlyItsOwnNodeWakesAWatcher(t *testing.T) {
	c := NewCache(Limits{Watchers: 9, Revisions: 5, Bytes: 1 << 20}, telemetry.NewMetrics())
	next, _ := subscribe(t, c, "n2").read(0)
	woken := func() bool {
		select {
		case <-next.more:
			return true
		default:
			return false
		}
	}
	for range 20 {
		place(c, "n1")
	}
	if woken() {
		t.Error("the watchers of n2 were woken")
	}
	if place(c, "n2"); !woken() {
		t.Error("the watchers of n2 missed a change")
	}
}

func TestAStalledWatcherKeepsNothingInTheCache(t *testing.T) {
	const limit = 10 * changeOverhead
	c := NewCache(Limits{Watchers: 9, Revisions: 1000, Bytes: limit}, telemetry.NewMetrics())
	stalled := subscribe(t, c, "")
	for range 20 {
		if place(c, "n1"); c.bytes > limit {
			t.Errorf("the cache has %d bytes", c.bytes)
		}
	}
	if _, remembered := stalled.read(0); remembered {
		t.Error("the watcher is not told that it has missed changes")
	}
}

func TestANodesFeedEndsWithItsLastWatcher(t *testing.T) {
	c := NewCache(Limits{}, telemetry.NewMetrics())
	first, second := subscribe(t, c, "n1"), subscribe(t, c, "n1")
	if first.close(); len(c.byNode) != 1 {
		t.Error("a node's feed was taken from its watcher")
	}
	if second.close(); len(c.byNode) != 0 {
		t.Error("a node's feed outlived its watchers")
	}
}
