// Package lease keeps the leader's deadlines: when the ttl of each pod and node runs
// out, how long a pod may stay on a node whose taint it tolerates for a while, and when a task
// has been ready, or stopping, for long enough to count as available or overdue.
//
// Deadlines are not replicated. A new leader builds them from the state, and gives
// everyone their full time. The package reads no clock and changes no state: the caller
// says what time it is, asks what is due, and acts on that.
package lease

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/placement"
)

// A Timer is the deadline of one pod, task or node.
type Timer struct {
	Namespace, Name string // a node has no namespace

	id       uint64
	ofTask   bool
	ttl      time.Duration
	deadline time.Time
	// node and since are for a toleration: where it is timed, and from when. A task has since too.
	node  string
	since time.Time
	// placed is for a time limit, with those two: the pod's stored time.
	placed uint32
}

// OfNode reports whether the timer is a node's.
func (t *Timer) OfNode() bool { return t.Namespace == "" }

// Task returns the task whose timer it is, or nil if it is none's or that has gone.
func (t *Timer) Task(s *placement.State) *placement.Task {
	return s.Tasks.WithID(t.Namespace, t.Name, t.id)
}

// OfTask reports whether the timer is a task's.
func (t *Timer) OfTask() bool { return t.ofTask }

// timers has at most one timer for each object.
type timers struct {
	byID       map[uint64]*Timer
	byDeadline *btree.BTreeG[*Timer]
}

func newTimers() timers {
	return timers{
		byID: map[uint64]*Timer{},
		byDeadline: btree.NewBTreeGOptions(func(a, b *Timer) bool {
			return a.deadline.Before(b.deadline) || a.deadline.Equal(b.deadline) && a.id < b.id
		}, btree.Options{NoLocks: true}),
	}
}

// replace ends a timer, which may be nil, and starts another if that has a ttl.
func (ts timers) replace(old *Timer, next Timer) {
	if old != nil {
		delete(ts.byID, old.id)
		ts.byDeadline.Delete(old)
	}
	if next.ttl > 0 {
		started := new(next)
		ts.byID[next.id] = started
		ts.byDeadline.Set(started)
	}
}

// Renew gives the object with an id its full time, if it has a timer.
func (ts timers) Renew(id uint64, now time.Time) {
	if t := ts.byID[id]; t != nil {
		ts.byDeadline.Delete(t)
		t.deadline = now.Add(t.ttl)
		ts.byDeadline.Set(t)
	}
}

// RenewAll gives every object its full time.
func (ts timers) RenewAll(now time.Time) {
	for id := range ts.byID {
		ts.Renew(id, now)
	}
}

// Next returns the earliest deadline, if there is any.
func (ts timers) Next() (time.Time, bool) {
	if first, found := ts.byDeadline.Min(); found {
		return first.deadline, true
	}
	return time.Time{}, false
}

// Due returns the first timers that have run out. They stay due until their objects change.
func (ts timers) Due(now time.Time, limit int) (due []*Timer) {
	ts.byDeadline.Scan(func(t *Timer) bool {
		if t.deadline.After(now) || len(due) == limit {
			return false
		}
		due = append(due, t)
		return true
	})
	return due
}

// Tolerations has the deadline of each pod that tolerates a NoExecute taint of its node
// only for a duration.
type Tolerations struct{ timers }

// NewTolerations returns no deadlines.
func NewTolerations() Tolerations { return Tolerations{newTimers()} }

// Track says for how long in all a pod may stay on its node, or 0 for no limit.
func (ts Tolerations) Track(p *placement.Pod, limit time.Duration, now time.Time) {
	old := ts.byID[p.ID]
	if old == nil && limit == 0 || old != nil && old.ttl == limit && old.node == p.Node {
		return
	}
	t := Timer{id: p.ID, Namespace: p.Namespace, Name: p.Name, node: p.Node, ttl: limit, since: now, deadline: now.Add(limit)}
	// On the same node the time runs on. If each new limit restarted it, a second taint
	// that comes and goes would put the end off for ever.
	if old != nil && old.node == p.Node {
		if t.since = old.since; limit > old.ttl {
			t.deadline = old.since.Add(limit)
		} else if old.deadline.Before(t.deadline) {
			t.deadline = old.deadline
		}
	}
	ts.replace(old, t)
}
