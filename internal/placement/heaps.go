package placement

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
type classHeap []*class

func (h classHeap) Len() int { return len(h) }

func (h classHeap) Less(i, j int) bool {
	if h[i].priority != h[j].priority {
		return h[i].priority > h[j].priority
	}
	return h[i].pods[0].ID < h[j].pods[0].ID
}

func (h classHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *classHeap) Push(item any) {
	c := item.(*class)
	c.index, *h = len(*h), append(*h, c)
}

func (h *classHeap) Pop() any {
	c := pop((*[]*class)(h))
	c.index = asleep
	return c
}

func pop[T any](list *[]*T) *T {
	last := len(*list) - 1
	item := (*list)[last]
	(*list)[last], *list = nil, (*list)[:last]
	return item
}
