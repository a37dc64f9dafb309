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

func (l *Shortlist) listMore() {
	const most = 128
	q, listed := l.queue, []listedPod(nil)
	if highest, found := q.rollCall.highestUpTo(l.highest); !found || highest < l.lowest {
		l.queue = nil
		return
	}
	var beyond *QueueKey // Nothing from here on is among the first.
	keepFirst := func() {
		slices.SortFunc(listed, func(a, b listedPod) int { return CompareWaiting(a.key, b.key) })
		if len(listed) > most {
			beyond, listed = new(listed[most].key), listed[:most]
		}
	}
	q.refreshShares()
	for _, c := range q.classes {
		key := c.queueKey
		if !l.oldestLarge {
			key = c.turn()
		}
		if key.Priority < l.lowest || key.Priority > l.highest || beyond != nil && CompareWaiting(key, *beyond) >= 0 || l.last != nil && CompareWaiting(key, *l.last) <= 0 {
			continue
		}
		p := c.pods[0]
		if l.oldestLarge && !q.accounts.large(p) || c.account != nil && !c.account.takes(p.Spec.Requests) || q.holds.Of(p) != nil || !q.catalog.WantsHold(p) {
			continue
		}
		if listed = append(listed, listedPod{p, key}); len(listed) == 2*most {
			keepFirst()
		}
	}
	q.work.addVisits(visitsPerLookup * len(q.classes))
	if keepFirst(); beyond == nil {
		l.queue = nil
	} else {
		l.last = new(listed[most-1].key)
	}
	l.listed = listed
}
