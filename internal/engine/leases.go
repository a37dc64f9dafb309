package engine

import (
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/placement"
)

const (
	// tickEvery is the longest that a leader with leases goes without a batch.
	tickEvery = 500 * time.Millisecond
	// A longer gap than maxStall means that the leader itself was stopped or
	// stuck, and so could not have heard a renewal.
	maxStall = 2 * time.Second
)

// leases says when each pod and live node with a ttl runs out.
type leases struct {
	byID       map[uint64]*lease
	byDeadline *btree.BTreeG[*lease]
	lastBatch  time.Time
	paused     bool
	// recoveredAt is since when most nodes have been back, with the brake on.
	recoveredAt    time.Time
	brakeCheckedAt time.Time
}

type lease struct {
	id              uint64
	namespace, name string // a node has no namespace
	ttl             time.Duration
	deadline        time.Time
}

func (l *lease) ofNode() bool { return l.namespace == "" }

func newLeases(now time.Time) leases {
	return leases{
		byID: map[uint64]*lease{}, lastBatch: now,
		byDeadline: btree.NewBTreeGOptions(func(a, b *lease) bool {
			return a.deadline.Before(b.deadline) || a.deadline.Equal(b.deadline) && a.id < b.id
		}, btree.Options{NoLocks: true}),
	}
}

func (l *leases) trackAll(s *placement.State, now time.Time) {
	for n := range s.Nodes("") {
		l.trackNode(n, true, now)
	}
	for p := range s.Pods("", "") {
		l.trackPod(p, true, now)
	}
}

func (l *leases) trackPod(p *placement.Pod, exists bool, now time.Time) {
	l.track(lease{id: p.ID, namespace: p.Namespace, name: p.Name}, exists, p.Spec.Object.GetTtl(), now)
}

func (l *leases) trackNode(n *placement.Node, exists bool, now time.Time) {
	l.track(lease{id: n.ID, name: n.Name()}, exists && !n.Lost(), n.Object.GetTtl(), now)
}

// track starts, keeps or ends an object's lease. Only a new ttl restarts it.
func (l *leases) track(holder lease, exists bool, ttl *durationpb.Duration, now time.Time) {
	old := l.byID[holder.id]
	if exists = exists && ttl != nil; old != nil {
		if exists && old.ttl == ttl.AsDuration() {
			return
		}
		delete(l.byID, old.id)
		l.byDeadline.Delete(old)
	}
	if exists {
		granted := holder
		granted.ttl, granted.deadline = ttl.AsDuration(), now.Add(ttl.AsDuration())
		l.byID[granted.id] = &granted
		l.byDeadline.Set(&granted)
	}
}

// renew gives an object a full ttl, if it has a lease.
func (l *leases) renew(id uint64, now time.Time) {
	if held := l.byID[id]; held != nil {
		l.byDeadline.Delete(held)
		held.deadline = now.Add(held.ttl)
		l.byDeadline.Set(held)
	}
}

func (l *leases) renewAll(now time.Time) {
	for id := range l.byID {
		l.renew(id, now)
	}
}

func (l *leases) forgiveStall(s *placement.State, now time.Time) {
	if now.Sub(l.lastBatch) > maxStall && !s.Control().GetPaused() {
		l.renewAll(now)
	}
	l.lastBatch = now
}

// due returns the first leases that have run out.
func (l *leases) due(now time.Time, limit int) (due []*lease) {
	l.byDeadline.Scan(func(held *lease) bool {
		if held.deadline.After(now) || len(due) == limit {
			return false
		}
		due = append(due, held)
		return true
	})
	return due
}

// nextExpiry is the leases' part of NextTick.
func (l *leases) nextExpiry() (time.Time, bool) {
	first, found := l.byDeadline.Min()
	if !found || l.paused {
		return time.Time{}, false
	}
	if tick := l.lastBatch.Add(tickEvery); tick.Before(first.deadline) {
		return tick, true
	}
	return first.deadline, true
}

// silentNodes counts the live nodes that have used up more than half their ttl,
// and returns the longest ttl of any node.
func (l *leases) silentNodes(now time.Time) (silent int, longest time.Duration) {
	for _, held := range l.byID {
		if !held.ofNode() {
			continue
		}
		if longest = max(longest, held.ttl); held.deadline.Sub(now) < held.ttl/2 {
			silent++
		}
	}
	return silent, longest
}
