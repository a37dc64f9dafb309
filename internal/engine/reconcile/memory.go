package reconcile

import (
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/lease"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
)

// Memory is what a leader remembers between batches.
type Memory struct {
	Leases      lease.Leases
	Tolerations lease.Tolerations
	TimeLimits  lease.TimeLimits
	Tasks       lease.Tasks
	// Throttle is for searches, and HoldThrottle for finding room to hold.
	Throttle, HoldThrottle meter.Throttle

	// A request can change these three and then be undone. Deadlines need no undoing,
	// since they follow only the changes that were sealed.

	// groups has those with work left, or with outdated pods to try again.
	groups undoMap[view.GroupName, *groupProgress]
	// enforced has the groups with enforce that may have pods that break a rule.
	enforced undoMap[view.GroupName, *enforceProgress]
	// requeues counts, by pod id, how often enforce has requeued a pod since anything
	// new happened.
	requeues undoMap[uint64, int]

	// lastGroup and lastEnforced were served last, so that groups take turns.
	lastGroup, lastEnforced view.GroupName
	// changes counts the sealed changes. A pod that was stuck is worth another try only
	// when it has grown.
	changes   uint64
	evictions evictions
	holding   holding
	moves     moves
	rescues   rescues
	// deadlocksDue says that the pods which wait for each other are owed a search.
	deadlocksDue bool
	// These are as the last batch left the state.
	paused, searchPostponed, holdsPostponed bool
}

// NewMemory starts leading a state. Whatever may have been left half done is looked at
// again. It has no deadlines for the objects that exist until StartTimers.
func NewMemory(s *placement.State, now time.Time) *Memory {
	m := &Memory{Leases: lease.NewLeases(now), Tolerations: lease.NewTolerations(), TimeLimits: lease.NewTimeLimits(), Tasks: lease.NewTasks(),
		deadlocksDue: true, holding: holding{due: true, highest: math.MaxInt32, review: true}, evictions: evictions{unlisted: true}, searchPostponed: s.Queue.AnyPostponed()}
	for g := range s.Groups("", "") {
		m.groups.set(view.NameOfGroup(g), &groupProgress{revision: g.EditRevision(), unfinished: true})
		if g.Object.GetEnforce() {
			m.enforced.set(view.NameOfGroup(g), &enforceProgress{recheck: true})
		}
	}
	m.commit()
	return m
}

// StartTimers gives every lease and toleration of the state its full time.
func (m *Memory) StartTimers(s *placement.State, now time.Time) {
	for n := range s.Nodes.From("") {
		m.Leases.TrackNode(n, true, now)
	}
	for p := range s.Pods.From("", "") {
		m.trackPod(s, p, true, now)
	}
	for t := range s.Tasks.From("", "") {
		m.trackTask(s, t, true, now)
	}
}

// NextTick returns when a batch must run, even with no requests, for deadlines to pass
// and postponed searches to run on time. It returns false if none need ever.
func (m *Memory) NextTick() (tick time.Time, needed bool) {
	consider := func(t time.Time, exists bool) {
		if exists && (!needed || t.Before(tick)) {
			tick, needed = t, true
		}
	}
	if !m.paused {
		consider(m.Leases.NextTick())
		consider(m.Tolerations.Next())
		consider(m.TimeLimits.Next())
	}
	consider(m.Tasks.Next())
	consider(m.nextDeadline())
	consider(m.Throttle.NextOpen(m.Leases.LastTick()), m.searchPostponed)
	consider(m.HoldThrottle.NextOpen(m.Leases.LastTick()), m.holdsPostponed)
	return tick, needed
}

// nextDeadline returns the earliest of any rollout.
func (m *Memory) nextDeadline() (first time.Time, found bool) {
	for _, p := range m.groups.now {
		if p.rolling && !p.deadline.IsZero() && (!found || p.deadline.Before(first)) {
			first, found = p.deadline, true
		}
	}
	return first, found
}

// HasWork reports whether a batch is worth running at once, even with no requests.
func (m *Memory) HasWork(s *placement.State) bool {
	if _, waiting := s.Queue.NextPriority(); waiting || m.evictions.due() || s.Tasks.AnyUntidy() || m.moves.due(s, m.changes) || m.rescues.due(s) {
		return true
	}
	s.Work.Charge(len(m.groups.now) + len(m.enforced.now))
	return anyDue(m.groups.now, m.changes) || anyDue(m.enforced.now, m.changes)
}

// observe takes note of changes that have become a revision.
func (m *Memory) observe(s *placement.State, changes []placement.Change, now time.Time) {
	for _, c := range changes {
		switch o := c.Subject().(type) {
		case *placement.Request:
			continue
		case *placement.Hold:
			// One that has moved or gone may have kept a rollout or a drain waiting.
			if c.Before != nil {
				m.changes++
			}
			continue
		case *placement.Group:
			m.trackMinReadyTime(s, c, now)
			clear(m.requeues.now)
		case *placement.Pod:
			if m.trackPod(s, o, c.After != nil, now); c.After == nil {
				m.forgetRequeues(s, o)
			}
		case *placement.Task:
			m.trackTask(s, o, c.After != nil, now)
		case *placement.Node:
			m.Leases.TrackNode(o, c.After != nil, now)
			if before, _ := c.Before.(*placement.Node); c.After != nil && (o.HasNoExecute() || before != nil && before.HasNoExecute()) {
				for _, p := range s.Nodes.PodsOn(o.Name()) {
					m.Tolerations.Track(p, toleratedFor(s, p), now)
				}
			}
			clear(m.requeues.now)
		default:
			clear(m.requeues.now)
		}
		m.moves.notice(s, c)
		m.rescues.notice(s, c)
		m.changes++
	}
}

func (m *Memory) trackPod(s *placement.State, p *placement.Pod, exists bool, now time.Time) {
	var limit time.Duration
	if exists {
		limit = toleratedFor(s, p)
	}
	m.Leases.TrackPod(p, exists, now)
	m.Tolerations.Track(p, limit, now)
	m.TimeLimits.Track(p, exists, now)
}

func (m *Memory) trackTask(s *placement.State, t *placement.Task, exists bool, now time.Time) {
	m.Leases.TrackTask(t, exists, now)
	m.Tasks.Track(s, t, exists, now)
}

// trackMinReadyTime starts the timers of a group's tasks again if the change gives them another length.
func (m *Memory) trackMinReadyTime(s *placement.State, c placement.Change, now time.Time) {
	before, _ := c.Before.(*placement.Group)
	after, _ := c.After.(*placement.Group)
	if before == nil || after == nil || proto.Equal(before.Object.GetRollout().GetMinReadyTime(), after.Object.GetRollout().GetMinReadyTime()) {
		return
	}
	for _, p := range s.Members.Of(after).Flat() {
		for _, t := range [...]*placement.Task{s.Tasks.Of(p), s.Tasks.KeptFor(p)} {
			if t != nil {
				m.Tasks.Track(s, t, true, now)
			}
		}
	}
}

// commit and undo end a revision, the one way or the other.
func (m *Memory) commit() { m.groups.before, m.enforced.before, m.requeues.before = nil, nil, nil }

func (m *Memory) undo() {
	m.groups.undo()
	m.enforced.undo()
	m.requeues.undo()
}

// clone shares the deadlines, which never pass in a simulation.
func (m *Memory) clone() Memory {
	c := *m
	c.moves, c.rescues = moves{}, rescues{}
	c.groups.now, c.enforced.now, c.requeues.now = maps.Clone(m.groups.now), maps.Clone(m.enforced.now), maps.Clone(m.requeues.now)
	return c
}

// An undoMap is a map with an undo log. The zero value stands for no entry. What a value
// points to must not change once it is set.
type undoMap[K, V comparable] struct {
	now map[K]V
	// before has the first value of each key that was set since the last revision.
	before map[K]V
}

func (u *undoMap[K, V]) set(key K, value V) {
	if _, saved := u.before[key]; !saved {
		if u.before == nil {
			u.before = map[K]V{}
		}
		u.before[key] = u.now[key]
	}
	var none V
	switch {
	case value == none:
		delete(u.now, key)
	case u.now == nil:
		u.now = map[K]V{key: value}
	default:
		u.now[key] = value
	}
}

func (u *undoMap[K, V]) undo() {
	for key, value := range u.before {
		u.set(key, value)
	}
	u.before = nil
}

// A progress is how far a controller has got with one group.
type progress interface {
	// due reports whether there is anything to do, given Memory.changes.
	due(changes uint64) bool
}

func anyDue[P progress](groups map[view.GroupName]P, changes uint64) bool {
	for _, p := range groups {
		if p.due(changes) {
			return true
		}
	}
	return false
}

// inTurns returns the groups that are due, starting after the one last served.
func inTurns[P progress](w *placement.Work, groups map[view.GroupName]P, changes uint64, last view.GroupName) []view.GroupName {
	due := slices.DeleteFunc(slices.Collect(maps.Keys(groups)), func(name view.GroupName) bool { return !groups[name].due(changes) })
	w.Charge(len(groups) + 8*len(due))
	slices.SortFunc(due, view.GroupName.Compare)
	next, served := slices.BinarySearchFunc(due, last, view.GroupName.Compare)
	if served {
		next++
	}
	return slices.Concat(due[next:], due[:next])
}
