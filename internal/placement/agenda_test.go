package placement

import (
	"cmp"
	"math/rand/v2"
	"testing"
)

func TestAnAgendaIsInOrderWithoutOneLongSort(t *testing.T) {
	const size = 100_000
	for name, ids := range map[string]func(int) int{
		"shuffled": func(i int) int { return i * 7919 % size },
		"sorted":   func(i int) int { return i },
		"reversed": func(i int) int { return size - 1 - i },
	} {
		pods := make([]*Pod, size)
		for i := range pods {
			pods[i] = &Pod{}
			pods[i].ID = uint64(ids(i))
		}
		var w Work
		agenda, rng := NewAgenda(&w, pods, func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) }), rand.New(rand.NewPCG(1, 1))
		for want := range uint64(size) {
			before := w.Visits()
			if rng.IntN(20_000) == 0 {
				// Work that is undone goes on with a copy, and gives it up.
				for undone := agenda; undone.Len() > max(0, agenda.Len()-10_000); {
					undone.Next()
				}
				before = w.Visits()
			}
			if got := agenda.Next().ID; got != want || w.Visits()-before > 3*size {
				t.Fatalf("%s: got pod %d for %d visits, want pod %d", name, got, w.Visits()-before, want)
			}
		}
		if agenda.Len() != 0 {
			t.Errorf("%s: %d pods are left", name, agenda.Len())
		}
	}
}
