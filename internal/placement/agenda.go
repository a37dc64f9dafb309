package placement

import "slices"

// An Agenda hands out pods in some order. It sorts them a part at a time, so that a job
// which takes a million in many batches neither waits for one long sort nor repeats it.
//
// A copy is a place to come back to, as long as the later copy is then given up.
type Agenda struct {
	work    *Work
	compare func(a, b *Pod) int
	// ready is in order, and before all of rest.
	ready, rest []*Pod
}

// NewAgenda takes over some pods. No two may compare as equal.
func NewAgenda(w *Work, pods []*Pod, compare func(a, b *Pod) int) Agenda {
	return Agenda{work: w, compare: compare, rest: pods}
}

// Len returns how many pods are left.
func (a *Agenda) Len() int { return len(a.ready) + len(a.rest) }

// Peek returns the next pod, of which there must be one.
func (a *Agenda) Peek() *Pod {
	if len(a.ready) == 0 {
		a.sortPart()
	}
	return a.ready[0]
}

// Next takes the next pod.
func (a *Agenda) Next() *Pod {
	p := a.Peek()
	a.ready = a.ready[1:]
	return p
}

func (a *Agenda) sortPart() {
	const leastPart, parts, samples, visitsPerSort = 4096, 32, 1024, 16
	n := len(a.rest)
	if n > 2*leastPart {
		sample := make([]*Pod, samples)
		for i := range sample {
			sample[i] = a.rest[i*(n/samples)]
		}
		slices.SortFunc(sample, a.compare)
		last := sample[max(samples/parts, leastPart/(n/samples))]
		a.work.addVisits(n)
		n = 0
		for i, p := range a.rest {
			if a.compare(p, last) <= 0 {
				a.rest[i], a.rest[n] = a.rest[n], p
				n++
			}
		}
	}
	a.ready, a.rest = a.rest[:n], a.rest[n:]
	slices.SortFunc(a.ready, a.compare)
	a.work.addVisits(visitsPerSort * n)
}
