package placement

import "container/heap"

// An indexedHeap has first the item that goes before all others. Each item knows its place in
// it, and so can be removed or moved without a search.
type indexedHeap[T heapItem[T]] []T

type heapItem[T any] interface {
	before(other T) bool
	heapIndex() *int
}

// notInHeap is the index of an item that is in no heap.
const notInHeap = -1

// first returns the zero value if the heap is empty.
func (h indexedHeap[T]) first() (item T) {
	if len(h) > 0 {
		item = h[0]
	}
	return item
}

// put adds an item, or moves one that is there to where it now belongs.
func (h *indexedHeap[T]) put(item T) {
	if at := *item.heapIndex(); at == notInHeap {
		heap.Push(h, item)
	} else {
		heap.Fix(h, at)
	}
}

// remove takes an item out, if it is there.
func (h *indexedHeap[T]) remove(item T) {
	if at := *item.heapIndex(); at != notInHeap {
		heap.Remove(h, at)
	}
}

// walk visits items, each before those that the heap has below it. It leaves out what is below
// an item for which visit returns false. None of those goes before that item.
func (h indexedHeap[T]) walk(from int, visit func(T) bool) {
	if from < len(h) && visit(h[from]) {
		h.walk(2*from+1, visit)
		h.walk(2*from+2, visit)
	}
}

// The rest is heap.Interface.

func (h indexedHeap[T]) Len() int { return len(h) }

func (h indexedHeap[T]) Less(i, j int) bool { return h[i].before(h[j]) }

func (h indexedHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	*h[i].heapIndex(), *h[j].heapIndex() = i, j
}

func (h *indexedHeap[T]) Push(item any) {
	*item.(T).heapIndex(), *h = len(*h), append(*h, item.(T))
}

func (h *indexedHeap[T]) Pop() any {
	item := pop((*[]T)(h))
	*item.heapIndex() = notInHeap
	return item
}

func pop[T any](list *[]T) T {
	var none T
	last := len(*list) - 1
	item := (*list)[last]
	(*list)[last], *list = none, (*list)[:last]
	return item
}
