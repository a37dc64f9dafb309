package placement

// A table gives its items small numbers and reuses them, so that they can index
// bitsets and postings.
type table[T any] struct {
	items []T
	free  []int
}

func (t *table[T]) add(item T) int {
	if n := len(t.free); n > 0 {
		i := t.free[n-1]
		t.free, t.items[i] = t.free[:n-1], item
		return i
	}
	t.items = append(t.items, item)
	return len(t.items) - 1
}

func (t *table[T]) remove(i int) {
	var none T
	t.free, t.items[i] = append(t.free, i), none
}
