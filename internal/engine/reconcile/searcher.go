package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// While searches are postponed, each batch still tries its first few small gangs pod by pod.
const maxQuickTries, maxQuickPods = 8, 256

// Searcher is the part of the queue that places what takes a search: gangs and preemptors.
type Searcher struct {
	tx       *placement.Tx
	state    *placement.State
	gate     *disrupt.Gate
	meter    *meter.Meter
	throttle *meter.Throttle
	queue    *Queue
	now      time.Time
	mode     Mode

	// resumed is the waiting pod whose postponed search has its turn in this batch.
	resumed    *placement.Pod
	quickTries int
	// newcomers are the gangs and preemptors that are new in this revision.
	newcomers []*placement.Pod

	// Preemptions are those since the last revision.
	Preemptions []Preemption
}

// A Preemption is a victim as it was on its node, and the pod that it made room for.
type Preemption struct{ Victim, Preemptor *placement.Pod }

// noteNew is for a new pod that waits for a search. One pod speaks for a gang.
func (c *Searcher) noteNew(p *placement.Pod) {
	if last := len(c.newcomers) - 1; p.Gang == 0 || last < 0 || c.newcomers[last].Gang != p.Gang {
		c.newcomers = append(c.newcomers, p)
	}
}

func (c *Searcher) isNew(p *placement.Pod) bool { return p.Revision > c.state.Revision() }

// searchAhead gives the new gangs and preemptors that a backlog has kept from their turn
// their search now, if they can take nothing from it.
func (c *Searcher) searchAhead() {
	newcomers := c.newcomers
	c.newcomers = nil
	for _, p := range newcomers {
		switch {
		case !p.Stored() || !c.state.Queue.Due(p) || p.Group != "" && p.Gang != c.gangOfGroup(p):
		case c.state.Scheduler.MaySearchAhead(p):
			c.searchFor(p)
		default:
			c.queue.behind = true
		}
	}
}

// resumeSearch gives the search that has been postponed longest its turn.
func (c *Searcher) resumeSearch() {
	for c.resumed == nil && c.state.Queue.AnyPostponed() && c.throttle.Open(c.now) {
		c.resumed = c.state.Queue.WakePostponed()
	}
}

// searchFor deals with a gang or a preemptor, which take a search to place. The first
// search is part of the caller's request, and only retries are throttled.
func (c *Searcher) searchFor(p *placement.Pod) {
	isNew, resumed := c.isNew(p), p == c.resumed
	if resumed {
		c.resumed = nil
	}
	if !isNew && !resumed && c.throttled(p) {
		// Most gangs need no search, and then lower priorities must not get in first.
		if c.quickTries++; p.Gang == 0 || c.quickTries > maxQuickTries || !c.placeGang(p, false) {
			c.state.Scheduler.Postpone(p)
		}
		return
	}
	start := meter.Read(c.state.Work)
	if p.Gang != 0 && c.placeGang(p, true) || p.Gang == 0 && c.preempt(p) {
		return
	}
	if c.state.Scheduler.Sleep(p); !isNew {
		c.throttle.Charge(start.Visits(), c.now)
	}
}

// throttled reports whether a retry must wait its turn. A preemptor with nobody to evict
// gives up at once, and so need not.
func (c *Searcher) throttled(p *placement.Pod) bool {
	costly := p.Gang != 0 || c.state.Pods.AnyBelow(p.Spec.Priority())
	return c.mode == Live && costly && (c.state.Queue.AnyPostponed() || !c.throttle.Open(c.now))
}

// preempt places a waiting pod that fits nowhere by evicting others, if it can.
func (c *Searcher) preempt(p *placement.Pod) (placed bool) {
	if disrupt.Paused(c.state, disrupt.Preempted) || !c.state.Pods.AnyBelow(p.Spec.Priority()) {
		return false
	}
	node, victims := search.Victims(c.tx, p)
	if node == "" {
		return false
	}
	for _, victim := range victims {
		c.evict(victim, p)
	}
	c.gate.Bind(*p, node)
	return true
}

// evict gives a victim's room to some pods. It is said to have gone for the first.
func (c *Searcher) evict(victim *placement.Pod, heirs ...*placement.Pod) {
	task := c.state.Tasks.Of(victim)
	c.gate.Preempt(victim, &storagev1.Eviction{Revision: c.state.Revision() + 1, EvictedFor: view.Ref(heirs[0])})
	c.gate.Bequeath(task, heirs[1:])
	c.Preemptions = append(c.Preemptions, Preemption{victim, heirs[0]})
	c.meter.Queue.Spend(meter.Cost(victim.Spec.Size()))
}

// preemptFor is preempt for a gang that a search has found no room for. It evicts, and leaves the gang to be bound.
func (c *Searcher) preemptFor(pods []*placement.Pod, allowance meter.Allowance, failed search.Solution) search.Solution {
	s := c.state
	if !placement.AllPreempt(pods) || s.AtFirstLevel() || disrupt.Paused(s, disrupt.Preempted) || !s.Pods.AnyBelow(pods[0].Spec.Priority()) {
		return failed
	}
	clearing := search.GangVictims(c.tx, allowance, pods)
	if clearing.Outcome == v1.PlaceResponse_SEARCH_IMPOSSIBLE {
		return failed
	}
	for _, v := range clearing.Victims {
		c.evict(v.Pod, v.Heirs...)
	}
	return search.Solution{Outcome: clearing.Outcome, Nodes: clearing.Nodes, Obstacle: failed.Obstacle}
}

// Pods that are to be placed together, all or none, wait in the queue as a gang. The API
// calls it a set.

// gangOfGroup returns the gang that a pending pod's group puts it in, or 0. Once some pods
// of a group are placed, the others come singly.
func (c *Searcher) gangOfGroup(p *placement.Pod) uint64 {
	if p.Group == "" {
		return 0
	}
	if g := c.state.Group(p.Namespace, p.Group); g.Object.GetTogether() && c.state.Members.Of(g).Placed.Len() == 0 {
		return g.ID
	}
	return 0
}

// regroup forms or dissolves the gang of a group's pending pods, as is due, and returns
// the work done.
func (c *Searcher) regroup(g *placement.Group) (work int) {
	pending := c.state.Members.Of(g).Pending
	if pending.Len() == 0 || !g.Object.GetTogether() && !c.state.Queue.HasGang(g.ID) {
		return 0
	}
	pods := pending.Flat()
	slices.SortFunc(pods, placement.CompareNumbers)
	gang := c.gangOfGroup(pods[0])
	for _, p := range pods {
		if p.Gang != gang {
			member := *p
			member.Gang, work = gang, work+1
			c.gate.Put(member)
		} else if gang != 0 {
			// The gang may have become complete by the group asking for fewer.
			c.state.Queue.Wake(p)
		}
	}
	return work
}

// placeGang places a waiting pod's whole gang if it can, and otherwise records why not.
// Without backtrack it only tries a small gang pod by pod, and evicts nobody.
func (c *Searcher) placeGang(first *placement.Pod, backtrack bool) (placed bool) {
	s := c.state
	pods := s.Queue.GangOf(first)
	if !backtrack && len(pods) > maxQuickPods {
		return false
	}
	if g := s.Group(first.Namespace, first.Group); g != nil {
		if members := s.Members.Of(g); g.Deleting || len(pods) != g.Desired() || members.Outdated.Len() > 0 {
			s.Queue.SetGangResult(first.Gang, placement.GangResult{})
			return false
		}
		slices.SortFunc(pods, placement.CompareNumbers)
	}

	// The reason is worded for the gang's owners, whoever's request set the search off.
	var owners explain.Audience
	for _, p := range pods {
		if !slices.Contains(owners, p.Namespace) {
			owners = append(owners, p.Namespace)
		}
	}
	allowance := meter.ForSearch(s.Work)
	if c.isNew(first) {
		allowance = cmp.Or(c.meter.Request, allowance)
	}
	found := search.Gang(c.tx, allowance, owners, pods, s.Nodes.AllBut(nil), backtrack)
	if backtrack && found.Outcome != v1.PlaceResponse_SEARCH_FOUND {
		found = c.preemptFor(pods, allowance, found)
	}
	if found.Outcome == v1.PlaceResponse_SEARCH_FOUND {
		s.Queue.SetGangResult(first.Gang, placement.GangResult{})
		for _, p := range pods {
			c.queue.bind(p, found.Nodes[p.ID])
		}
		return true
	}
	if backtrack {
		result := placement.GangResult{Search: found.Outcome, Obstacle: "one by one, " + found.Obstacle, Namespaces: owners}
		if overrun, namespace := s.Accounts.OverrunBy(pods); overrun != nil {
			result.Obstacle = "it would pass " + explain.OverrunText(overrun, namespace)
		}
		s.Queue.SetGangResult(first.Gang, result)
	}
	return false
}
