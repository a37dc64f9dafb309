package placement

import "slices"

// A Shortlist hands out the waiting pods that could hold room and hold none, one for each class. It lists
// a few at a time, since the first is mostly all that is needed. The zero value is empty, and a copy is a
// place to come back to.
type Shortlist struct {
	queue           *Queue // nil once all have been listed
	lowest, highest int32
	// oldestLarge says that it has only large pods, and by age. Otherwise they are in the order of the queue.
	oldestLarge bool
	listed      []listedPod
	last        *QueueKey // of those listed so far
}

type listedPod struct {
	*Pod
	key QueueKey
}

// InTurn returns the shortlist of a range of priorities.
func (q *Queue) InTurn(lowest, highest int32) Shortlist {
	return Shortlist{queue: q, lowest: lowest, highest: highest}
}

// OldestLarge returns the shortlist of the pods of one priority that are large for the average node.
func (q *Queue) OldestLarge(priority int32) Shortlist {
	return Shortlist{queue: q, lowest: priority, highest: priority, oldestLarge: true}
}

// Peek returns the next pod as it was when it was listed, or nil.
func (l *Shortlist) Peek() *Pod {
	if len(l.listed) == 0 && l.queue != nil {
		l.listMore()
	}
	if len(l.listed) == 0 {
		return nil
	}
	return l.listed[0].Pod
}

// Next takes the next pod, or returns nil.
func (l *Shortlist) Next() *Pod {
	p := l.Peek()
	if p != nil {
		l.listed = l.listed[1:]
	}
	return p
}

// listedAtOnce is enough for all the holds, if most pods can have one.
const listedAtOnce = 16

func (l *Shortlist) listMore() {
	q, first := l.queue, firstPods{}
	if q.refreshShares(); l.oldestLarge {
		q.listLarge()
	}
	highest := l.highest
	if l.last != nil {
		highest = l.last.Priority
	}
	q.rollCall.byPriority.Descend(highest, func(priority int32, stretches []*stretch) bool {
		for i := 0; i < len(stretches) && priority >= l.lowest; i++ {
			l.listFrom(stretches[i], &first)
		}
		return priority > l.lowest && first.beyond == nil
	})
	if first.trim(); first.beyond == nil {
		l.queue = nil
	} else {
		l.last = new(first.pods[listedAtOnce-1].key)
	}
	l.listed = first.pods
}

// listFrom adds those pods of a stretch that come after the last one listed, and may be among the first.
func (l *Shortlist) listFrom(s *stretch, first *firstPods) {
	q, classes, key := l.queue, &s.classes, QueueKey{Priority: s.priority, Rejoining: s.rejoining, Share: s.line.share}
	if l.oldestLarge {
		classes, key.Share = &s.large, 0
	}
	var from uint64
	if q.work.addVisits(visitsPerLookup); l.last != nil {
		key.ID = l.last.ID
		switch order := CompareWaiting(key, *l.last); {
		case order < 0:
			return
		case order == 0:
			from = l.last.ID + 1
		}
	}
	classes.Ascend(from, func(id uint64, c *class) bool {
		if key.ID = id; first.beyond != nil && CompareWaiting(key, *first.beyond) >= 0 {
			return false
		}
		q.work.addVisits(visitsPerLookup)
		if p := c.pods[0]; (c.account == nil || c.account.takes(p.Spec.Requests)) && q.holds.Of(p) == nil && q.catalog.WantsHold(p) {
			first.add(listedPod{p, key})
		}
		return true
	})
}

// firstPods keeps the first listedAtOnce of the pods that it is given.
type firstPods struct {
	pods []listedPod
	// beyond is set once any has been left out. No key from it on is among the first.
	beyond *QueueKey
}

func (f *firstPods) add(p listedPod) {
	if f.pods = append(f.pods, p); len(f.pods) == 2*listedAtOnce {
		f.trim()
	}
}

func (f *firstPods) trim() {
	slices.SortFunc(f.pods, func(a, b listedPod) int { return CompareWaiting(a.key, b.key) })
	if len(f.pods) > listedAtOnce {
		f.beyond, f.pods = new(f.pods[listedAtOnce].key), f.pods[:listedAtOnce]
	}
}
