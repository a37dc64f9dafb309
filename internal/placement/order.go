package placement

import (
	"cmp"
	"container/heap"

	"github.com/schedd-project/schedd/internal/order"
)

// A QueueKey is all that decides when a waiting pod, or a group that makes pods, has its turn.
type QueueKey struct {
	Priority int32
	// Constrained is for ordering what one request brings: a pod with no choice of
	// node goes before those that have one. The queue itself never sets it.
	Constrained bool
	// ID is the object's, and so lower for an older one.
	ID uint64
}

// CompareWaiting is the order in which pods are given nodes: the highest priority
// first, and then the oldest. Whatever sorts pods for that purpose goes through it.
func CompareWaiting(a, b QueueKey) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), order.TrueFirst(a.Constrained, b.Constrained), cmp.Compare(a.ID, b.ID))
}

// ByPriority is CompareWaiting without age, for a stable sort that keeps ties as they are.
func ByPriority(a, b *Pod) int {
	return CompareWaiting(QueueKey{Priority: a.Spec.Priority()}, QueueKey{Priority: b.Spec.Priority()})
}

// QueueKey returns the key with which the pod waits, or would.
func (p *Pod) QueueKey() QueueKey { return QueueKey{Priority: p.Spec.Priority(), ID: p.ID} }

// QueueKey returns the key by which the group has its turn to make pods. Those of a
// group with `each` have no choice of domain.
func (g *Group) QueueKey() QueueKey {
	return QueueKey{Priority: g.Spec.Priority(), Constrained: g.Object.GetEach() != nil, ID: g.ID}
}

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

// A classHeap has first the class whose turn it is, which is that of its oldest pod.
// It implements heap.Interface.
type classHeap struct{ classes []*class }

// notInHeap is the index of a class that is not in a heap.
const notInHeap = -1

func (h *classHeap) Len() int { return len(h.classes) }

func (h *classHeap) Less(i, j int) bool {
	return CompareWaiting(h.classes[i].queueKey, h.classes[j].queueKey) < 0
}

func (h *classHeap) Swap(i, j int) {
	h.classes[i], h.classes[j] = h.classes[j], h.classes[i]
	h.classes[i].index, h.classes[j].index = i, j
}

func (h *classHeap) Push(item any) {
	c := item.(*class)
	c.index, h.classes = len(h.classes), append(h.classes, c)
}

func (h *classHeap) Pop() any {
	c := pop(&h.classes)
	c.index = notInHeap
	return c
}

// first returns nil if the heap is empty.
func (h *classHeap) first() *class {
	if len(h.classes) == 0 {
		return nil
	}
	return h.classes[0]
}

func (h *classHeap) has(c *class) bool { return c.index != notInHeap }

func (h *classHeap) add(c *class) {
	if !h.has(c) {
		heap.Push(h, c)
	}
}

func (h *classHeap) remove(c *class) {
	if h.has(c) {
		heap.Remove(h, c.index)
	}
}

// fix follows a change to a class's first pod.
func (h *classHeap) fix(c *class) {
	if h.has(c) {
		heap.Fix(h, c.index)
	}
}

func pop[T any](list *[]*T) *T {
	last := len(*list) - 1
	item := (*list)[last]
	(*list)[last], *list = nil, (*list)[:last]
	return item
}
