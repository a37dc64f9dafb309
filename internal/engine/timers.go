package engine

import (
	"time"

	"github.com/tidwall/btree"
)

// timers say when something runs out, at most one for each pod or node.
type timers struct {
	byID       map[uint64]*timer
	byDeadline *btree.BTreeG[*timer]
}

type timer struct {
	id              uint64
	namespace, name string // a node has no namespace
	// node is where a pod's stay is timed, and since from when.
	node     string
	since    time.Time
	ttl      time.Duration
	deadline time.Time
}

func (t *timer) ofNode() bool { return t.namespace == "" }

func newTimers() timers {
	return timers{
		byID: map[uint64]*timer{},
		byDeadline: btree.NewBTreeGOptions(func(a, b *timer) bool {
			return a.deadline.Before(b.deadline) || a.deadline.Equal(b.deadline) && a.id < b.id
		}, btree.Options{NoLocks: true}),
	}
}

// track starts, keeps or, with no ttl, ends an object's timer. A new ttl restarts a lease.
// A stay goes on, or a second taint that comes and goes would put its end off for ever.
func (ts timers) track(wanted timer, now time.Time) {
	old := ts.byID[wanted.id]
	if old == nil && wanted.ttl == 0 || old != nil && old.ttl == wanted.ttl && old.node == wanted.node {
		return
	}
	wanted.since, wanted.deadline = now, now.Add(wanted.ttl)
	if old != nil {
		if wanted.node != "" && old.node == wanted.node {
			if wanted.since = old.since; wanted.ttl > old.ttl {
				wanted.deadline = old.since.Add(wanted.ttl)
			} else if old.deadline.Before(wanted.deadline) {
				wanted.deadline = old.deadline
			}
		}
		delete(ts.byID, old.id)
		ts.byDeadline.Delete(old)
	}
	if wanted.ttl > 0 {
		started := wanted
		ts.byID[started.id] = &started
		ts.byDeadline.Set(&started)
	}
}

// renew gives an object a full ttl, if it has a timer.
func (ts timers) renew(id uint64, now time.Time) {
	if t := ts.byID[id]; t != nil {
		ts.byDeadline.Delete(t)
		t.deadline = now.Add(t.ttl)
		ts.byDeadline.Set(t)
	}
}

func (ts timers) renewAll(now time.Time) {
	for id := range ts.byID {
		ts.renew(id, now)
	}
}

// due returns the first timers that have run out.
func (ts timers) due(now time.Time, limit int) (due []*timer) {
	ts.byDeadline.Scan(func(t *timer) bool {
		if t.deadline.After(now) || len(due) == limit {
			return false
		}
		due = append(due, t)
		return true
	})
	return due
}
