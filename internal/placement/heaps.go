package placement

import "container/heap"

// A podHeap has the oldest pod first. It implements heap.Interface.
type podHeap []*Pod

func (h podHeap) Len() int           { return len(h) }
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

// A classHeap has first the class whose turn it is: by priority, and then by the
// age of its oldest pod. It implements heap.Interface.
type classHeap struct {
	classes []*class
	kind    heapKind
}

// A class can be in one heap of each kind.
type heapKind int

const (
	awakeHeap heapKind = iota
	roomHeap
)

// outside is the index of a class that is not in a heap.
const outside = -1

func (h *classHeap) Len() int { return len(h.classes) }

func (h *classHeap) Less(i, j int) bool {
	a, b := h.classes[i], h.classes[j]
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.pods[0].ID < b.pods[0].ID
}

func (h *classHeap) Swap(i, j int) {
	h.classes[i], h.classes[j] = h.classes[j], h.classes[i]
	h.classes[i].index[h.kind], h.classes[j].index[h.kind] = i, j
}

func (h *classHeap) Push(item any) {
	c := item.(*class)
	c.index[h.kind], h.classes = len(h.classes), append(h.classes, c)
}

func (h *classHeap) Pop() any {
	c := pop(&h.classes)
	c.index[h.kind] = outside
	return c
}

// first returns nil if the heap is empty.
func (h *classHeap) first() *class {
	if len(h.classes) == 0 {
		return nil
	}
	return h.classes[0]
}

func (h *classHeap) has(c *class) bool { return c.index[h.kind] != outside }

func (h *classHeap) add(c *class) {
	if !h.has(c) {
		heap.Push(h, c)
	}
}

func (h *classHeap) remove(c *class) {
	if h.has(c) {
		heap.Remove(h, c.index[h.kind])
	}
}

// fix follows a change to a class's first pod.
func (h *classHeap) fix(c *class) {
	if h.has(c) {
		heap.Fix(h, c.index[h.kind])
	}
}

func pop[T any](list *[]*T) *T {
	last := len(*list) - 1
	item := (*list)[last]
	(*list)[last], *list = nil, (*list)[:last]
	return item
}
