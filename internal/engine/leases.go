package engine

import (
	"time"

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
	timers
	lastBatch time.Time
	paused    bool
	// recoveredAt is since when most nodes have been back, with the brake on.
	recoveredAt    time.Time
	brakeCheckedAt time.Time
}

func newLeases(now time.Time) leases { return leases{timers: newTimers(), lastBatch: now} }

func (l *leases) trackPod(p *placement.Pod, exists bool, now time.Time) {
	l.track(timer{id: p.ID, namespace: p.Namespace, name: p.Name, ttl: ttlIf(exists, p.Spec.Object.GetTtl())}, now)
}

func (l *leases) trackNode(n *placement.Node, exists bool, now time.Time) {
	l.track(timer{id: n.ID, name: n.Name(), ttl: ttlIf(exists && !n.Lost(), n.Object.GetTtl())}, now)
}

func ttlIf(holds bool, ttl *durationpb.Duration) time.Duration {
	if !holds || ttl == nil {
		return 0
	}
	return ttl.AsDuration()
}

func (l *leases) forgiveStall(s *placement.State, now time.Time) {
	if now.Sub(l.lastBatch) > maxStall && !s.Control().GetPaused() {
		l.renewAll(now)
	}
	l.lastBatch = now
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
