package reconcile

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/placement"
)

// The arranger is the controller that mends what placing pods one by one gets wrong: the first takes a
// node where the pod that needs it has no room, or none can go first.
//
// It acts once the queue is done, and chooses again for the pods that this revision has placed. Only
// a revision's net effect is stored, so nobody sees their first nodes.
type arranger struct {
	loop    *Loop
	state   *placement.State
	changes feed
	// hasTurn says that the throttle was open when the batch began. Gangs go first, and may have shut it.
	hasTurn bool
	// steps is how many the revision's searches have made.
	steps int
	// looked says that it has dealt with what earlier revisions have left.
	looked bool
}

func (a *arranger) startRevision(changes feed) { a.changes, a.steps, a.looked = changes, 0, false }

// reconcile searches for the waiting pods that are tied to others, and reports whether there were any.
// Even a search that fails leaves them due a try, which puts them back to sleep.
func (a *arranger) reconcile() (searched bool) {
	l, s := a.loop, a.state
	changes := a.changes.unseen()
	if a.changes.markSeen(); !s.Scheduler.AnyNeedOthers(placement.Pending) {
		if l.Meter.Request == (meter.Allowance{}) {
			l.Memory.deadlocksDue = false
		}
		return false
	}
	start, open := meter.Read(s.Work), l.mode != Live || a.hasTurn || l.Memory.Throttle.Open(l.now)
	waiting := a.deadlocked(changes, open)
	if !slices.ContainsFunc(changes, leavesTheQueue) && waiting == nil {
		return false
	}
	r := a.review(nil)
	// Those that have just lost their nodes are searched for once in any case, as a new gang is.
	if returned := r.displaced; open || returned != nil {
		if open {
			returned = r.older
		}
		waiting = append(waiting, s.Scheduler.WaitingFor(returned)...)
		slices.SortFunc(waiting, func(p, q *placement.Pod) int { return cmp.Compare(p.ID, q.ID) })
	}
	// Whoever places bare pods one by one has chosen their order.
	waiting = slices.DeleteFunc(slices.Compact(waiting), func(p *placement.Pod) bool {
		return p.Group == "" && p.Generation == 0 && p.Eviction == nil || p.Gang != 0 || p.Replaces != nil || s.Queue.Due(p)
	})
	searched = len(waiting) > 0
	placed := searched && a.newArrangement().LetIn(waiting, r.tentative, r.settled)
	if a.steps += start.Steps(); !placed && l.mode == Live && open {
		a.hasTurn = false
		l.Memory.Throttle.Charge(start.Visits(), l.now)
	}
	return searched
}

// deadlocked returns the pods that wait for each other, if some changes or earlier ones may have helped
// them. No waitlist wakes such pods, since each alone still fits nowhere.
func (a *arranger) deadlocked(changes []placement.Change, open bool) (pods []*placement.Pod) {
	l, s := a.loop, a.state
	// A request may yet be undone, so its search does not settle what is owed.
	settles := l.Meter.Request == meter.Allowance{}
	due := settles && !a.looked && l.Memory.deadlocksDue || slices.ContainsFunc(changes, mayHelpTied)
	switch a.looked = true; {
	case !s.Scheduler.MayBeDeadlocked():
		l.Memory.deadlocksDue = l.Memory.deadlocksDue && !settles
	case !due:
	case !open:
		l.Memory.deadlocksDue = true
	default:
		meter.Briefly(s.Work, func() { pods = s.Scheduler.Deadlocked() })
		// Those that a backlog has kept from their turn may be placed without help.
		l.Memory.deadlocksDue = l.Memory.deadlocksDue && !settles || slices.ContainsFunc(pods, s.Queue.Due)
	}
	return pods
}

func mayHelpTied(c placement.Change) bool {
	switch c.Subject().(type) {
	case *placement.Request, *placement.Group:
		return false
	case *placement.Task:
		return c.After == nil || c.After.(*placement.Task).Outgoing
	default:
		return true
	}
}

func leavesTheQueue(c placement.Change) bool {
	before, _ := c.Before.(*placement.Pod)
	after, _ := c.After.(*placement.Pod)
	return before != nil && before.Node == "" && after != nil && after.Node != ""
}

func (a *arranger) newArrangement() *search.Arrangement {
	l, w := a.loop, a.state.Work
	return &search.Arrangement{
		Tx: l.Tx, Gate: &l.Gate, Allowance: cmp.Or(l.Meter.Request, meter.ForSearch(w)), Limit: meter.LimitSteps(w, meter.ArrangeSteps-a.steps),
	}
}

// Pins has the nodes that the new pods of groups were pinned to, by namespace and name.
type Pins map[[2]string]string

// ArrangeNewPods searches among the pods that this revision has made, if any of them waits, so that
// their order does not decide whether they all fit. Call it after Run.
func (l *Loop) ArrangeNewPods(pins Pins) {
	var arrangement *search.Arrangement
	for waiting := l.arranger.newAndWaiting(); waiting != nil; waiting = l.arranger.newAndWaiting() {
		if arrangement == nil {
			arrangement = l.arranger.newArrangement()
		}
		r := l.arranger.review(pins)
		placed := arrangement.LetIn(waiting, r.tentative, r.settled)
		if l.Run(AnyPriority); !placed {
			return
		}
	}
}

// newAndWaiting returns the pods that this revision has made, and that have had their turn in vain.
func (a *arranger) newAndWaiting() (pods []*placement.Pod) {
	l, s := a.loop, a.state
	if s.Pods.PendingCount() == 0 || l.mode == Loading {
		return nil
	}
	backlog, anyBacklog := s.Queue.NextPriority()
	var firstNew uint64
	gangs := map[uint64]int{}
	for _, c := range l.Unsealed() {
		p, _ := c.After.(*placement.Pod)
		if p != nil && c.Before == nil && firstNew == 0 {
			firstNew = p.ID
		}
		if p != nil && firstNew != 0 && p.ID >= firstNew && p.Node == "" && p.Stored() && (!anyBacklog || backlog < p.Spec.Priority()) {
			if pods = append(pods, p); p.Gang != 0 {
				gangs[p.Gang]++
			}
		}
	}
	pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool {
		g := s.Group(p.Namespace, p.Group)
		return p.Gang != 0 && (g == nil || gangs[p.Gang] != g.Desired())
	})
	if len(pods) == 0 {
		return nil
	}
	slices.SortFunc(pods, func(p, q *placement.Pod) int { return cmp.Compare(p.ID, q.ID) })
	return pods
}

// A review is what a revision has done about the pods that it has given nodes.
type review struct {
	tentative []search.Tentative
	// older is the tentative pods that existed before it, and displaced those of them that had a node then.
	older, displaced []*placement.Pod
	// settled is the pods that need others, and that are to keep their nodes.
	settled []*placement.Pod
}

// review reads the revision's changes. A new pod of a group is tentative only if pins is known.
func (a *arranger) review(pins Pins) (r review) {
	s, changes := a.state, a.loop.Unsealed()
	s.Work.Charge(len(changes))
	// Evictions were made for these, on the nodes that they have.
	preemptors, preemptingGangs := map[uint64]bool{}, map[uint64]bool{}
	for _, e := range a.loop.Searcher.Preemptions {
		preemptors[e.Preemptor.ID], preemptingGangs[e.Preemptor.Gang] = true, e.Preemptor.Gang != 0
	}
	var firstNew uint64
	hadNode := map[uint64]bool{}
	for _, c := range changes {
		before, _ := c.Before.(*placement.Pod)
		p, _ := c.After.(*placement.Pod)
		if before != nil && before.Node != "" && before.Revision <= s.Revision() {
			hadNode[before.ID] = true
		}
		if p != nil && before == nil && firstNew == 0 {
			firstNew = p.ID
		}
		if p == nil || p.Node == "" || !p.Stored() {
			continue
		}
		if before == nil && pins != nil {
			before = a.asWaiting(p, pins)
		}
		if before == nil || before.Node != "" || before.Replaces != nil || p.Adopted || preemptors[p.ID] || preemptingGangs[before.Gang] ||
			s.Tasks.Of(p) != nil {
			if p.NeedsOthers() {
				r.settled = append(r.settled, p)
			}
			continue
		}
		r.tentative = append(r.tentative, search.Tentative{Pod: p, Waiting: before})
		if firstNew == 0 || p.ID < firstNew {
			r.older = append(r.older, p)
		}
		if hadNode[p.ID] {
			r.displaced = append(r.displaced, p)
		}
	}
	return r
}

// asWaiting returns a new pod that got its node at once, as it would have waited.
func (a *arranger) asWaiting(p *placement.Pod, pins Pins) *placement.Pod {
	waiting := p.Detached()
	waiting.Node, waiting.Generation, waiting.Placed = "", max(1, p.Generation)-1, 0
	if g := a.state.Group(p.Namespace, p.Group); g != nil {
		if waiting.Pin = pins[[2]string{p.Namespace, p.Name}]; waiting.Pin == "" {
			waiting.Domain = a.state.Members.DomainsOf(g)(p)
		}
	}
	return waiting
}
