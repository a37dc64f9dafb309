package placement

import (
	"cmp"
	"math"

	"github.com/schedd-project/schedd/internal/order"
)

// A QueueKey is all that decides when a waiting pod, or a group that makes pods, has its turn.
type QueueKey struct {
	Priority int32
	// Rejoining is for a pod whose `together` group has other pods placed, which are idle without it.
	Rejoining bool
	// Constrained is for ordering what one request brings: a pod with no choice of
	// node goes before those that have one. The queue itself never sets it.
	Constrained bool
	// Share is that of its line. It keeps changing, so the keys that the queue stores leave it out.
	Share float64
	// ID is the object's, and so lower for an older one.
	ID uint64
}

// CompareWaiting is the order in which pods are given nodes: the highest priority first,
// then the lowest share, and then the oldest. Whatever sorts pods for that purpose goes through it.
func CompareWaiting(a, b QueueKey) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Rejoining != b.Rejoining:
		return order.TrueFirst(a.Rejoining, b.Rejoining)
	case a.Constrained != b.Constrained:
		return order.TrueFirst(a.Constrained, b.Constrained)
	case a.Share != b.Share:
		return cmp.Compare(a.Share, b.Share)
	default:
		return cmp.Compare(a.ID, b.ID)
	}
}

// ByPriority is CompareWaiting without age, for a stable sort that keeps ties as they are.
func ByPriority(a, b *Pod) int {
	return CompareWaiting(QueueKey{Priority: a.Spec.Priority()}, QueueKey{Priority: b.Spec.Priority()})
}

// QueueKey returns as much of the pod's key as needs no state. Queue.TurnOf has the rest.
func (p *Pod) QueueKey() QueueKey { return QueueKey{Priority: p.Spec.Priority(), ID: p.ID} }

// QueueKey returns the key by which the group has its turn to make pods. Those of a
// group with `each` have no choice of domain.
func (g *Group) QueueKey() QueueKey {
	return QueueKey{Priority: g.Spec.Priority(), Constrained: g.Object.GetEach() != nil, ID: g.ID}
}

// keyOf returns the key that the queue stores for a pod.
func (q *Queue) keyOf(p *Pod) QueueKey {
	key := p.QueueKey()
	key.Rejoining = q.catalog.Rejoins(p)
	return key
}

// Rejoins reports whether a pod without a node is one that a running `together` group has lost, or its substitute. One that
// only makes the group larger is not, or a team could pass the fair order by scaling.
func (c *Catalog) Rejoins(p *Pod) bool {
	if c.together == 0 || p.Group == "" || p.Gang != 0 || p.Generation == 0 && !p.Substitute {
		return false
	}
	g := c.Group(p.Namespace, p.Group)
	return g != nil && g.Object.GetTogether()
}

// TurnOf returns the whole key with which a pod waits, or would. One that is not stored yet is the youngest.
func (q *Queue) TurnOf(p *Pod) QueueKey {
	q.refreshShares()
	key := q.keyOf(p)
	key.Share, key.ID = q.templates.of(p).account.line.share, cmp.Or(p.ID, math.MaxUint64)
	return key
}

// turn is TurnOf for the first pod of a class.
func (c *class) turn() QueueKey {
	key := c.queueKey
	key.Share = c.line.share
	return key
}

func (c *class) before(other *class) bool { return CompareWaiting(c.turn(), other.turn()) < 0 }

func (c *class) heapIndex() *int { return &c.index }

// A podHeap has the oldest pod of a class first. It implements heap.Interface.
type podHeap []*Pod

func (h podHeap) Len() int { return len(h) }

func (h podHeap) Less(i, j int) bool { return h[i].ID < h[j].ID }

func (h podHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = int32(i), int32(j)
}

func (h *podHeap) Push(item any) {
	p := item.(*Pod)
	p.index, *h = int32(len(*h)), append(*h, p)
}

func (h *podHeap) Pop() any { return pop((*[]*Pod)(h)) }
