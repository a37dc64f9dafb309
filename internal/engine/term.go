package engine

import (
	"cmp"
	"time"

	"github.com/schedd-project/schedd/internal/placement"
)

// A LeaderState is what a leader remembers between batches: when leases run out, and
// which groups have work left. None of it is replicated, and all of it can be
// started afresh from the state, as NewLeaderState does.
type LeaderState struct {
	leases
	// stays times the pods whose tolerations run out.
	stays timers
	// groups has those with work left, or with outdated pods to try again.
	groups map[groupName]*progress
	// turn is the last of them that was served.
	turn groupName
	// expelling says that nodes may still hold pods that they expel.
	expelling bool
	// changes grows with every revision that could give an outdated pod room.
	changes uint64
	// patrols has the groups with enforce that may have pods that do not hold.
	patrols    map[groupName]patrol
	patrolTurn groupName
	// sendings counts, by pod, how often sendAway has acted since anything new happened.
	sendings   map[uint64]int
	searches   throttle
	maxWaiting int
}

type groupName struct{ namespace, name string }

func nameOf(g *placement.Group) groupName { return groupName{g.Namespace, g.Name} }

func compareGroupNames(a, b groupName) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
}

// NewLeaderState starts leading a state. Everyone gets a full ttl, and everything that
// may have been left half done is looked at again.
func NewLeaderState(s *placement.State, now time.Time) *LeaderState {
	t := termWithoutLeases(s, now)
	for n := range s.Nodes.From("") {
		t.trackNode(n, true, now)
	}
	for p := range s.Pods.From("", "") {
		t.trackPod(p, true, now)
		t.trackStay(s, p, true, now)
	}
	return t
}

func termWithoutLeases(s *placement.State, now time.Time) *LeaderState {
	t := &LeaderState{leases: newLeases(now), stays: newTimers(), groups: map[groupName]*progress{}, patrols: map[groupName]patrol{}, expelling: true}
	t.searches.waiting, t.maxWaiting, t.sendings = s.Queue.AnyPostponed(), maxWaiting, map[uint64]int{}
	for g := range s.Groups("", "") {
		t.groups[nameOf(g)] = &progress{revision: g.Revision, unfinished: true}
		if g.Object.GetEnforce() {
			t.patrols[nameOf(g)] = patrol{suspect: true}
		}
	}
	return t
}

// NextTick returns when a batch must run, even with no ops, for timers to run out
// and postponed searches to run on time. It returns false if none need ever.
func (t *LeaderState) NextTick() (time.Time, bool) {
	tick, needed := t.nextExpiry()
	if stay, timed := t.stays.byDeadline.Min(); timed && !t.paused && (!needed || stay.deadline.Before(tick)) {
		tick, needed = stay.deadline, true
	}
	if search := t.searches.opensAt; t.searches.waiting && (!needed || search.Before(tick)) {
		return later(search, t.lastBatch), true
	}
	return tick, needed
}

// HasWork reports whether a batch is worth running at once, even with no ops.
func (t *LeaderState) HasWork(s *placement.State) bool {
	if _, waiting := s.Queue.NextPriority(); waiting || t.expelling {
		return true
	}
	for _, p := range t.groups {
		if t.isDue(p) {
			return true
		}
	}
	for _, p := range t.patrols {
		if t.patrolIsDue(p) {
			return true
		}
	}
	return false
}

// observe takes note of changes that have become a revision.
func (t *LeaderState) observe(s *placement.State, changes []placement.Change, now time.Time) {
	for _, c := range changes {
		switch o := c.Subject().(type) {
		case *placement.Request:
			continue
		case *placement.Pod:
			t.trackPod(o, c.After != nil, now)
			if t.trackStay(s, o, c.After != nil, now); c.After == nil {
				t.forgetSendings(s, o)
			}
		case *placement.Node:
			t.trackNode(o, c.After != nil, now)
			t.trackStaysOn(s, c, now)
			clear(t.sendings)
		default:
			clear(t.sendings)
		}
		t.changes++
	}
}
