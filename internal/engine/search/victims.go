package search

import (
	"cmp"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
)

// maxVictimWork keeps the evictions for one pod within a log entry.
const maxVictimWork = meter.MaxObjects

// tieSteps is what a search spends, once it has an answer, on looking for an equal one
// whose victims can be placed again. Sifting leaves few such ties, but cannot foresee
// every reason why a victim would wait.
const tieSteps = 2_000

// A victimSearch looks for the cheapest victims whose going lets some node admit a pod. It is a
// branch and bound, over the nodes and then over the pods that block each.
type victimSearch struct {
	tx      *placement.Tx
	finder  *placement.VictimFinder
	warrant *placement.Warrant
	pod     *placement.Pod
	// sharers is how many searches share the steps for bettering an answer: one for each pod of a gang.
	sharers int
	// tieLimit is for looking at answers as good as the best, and is set with that.
	limit, tieLimit meter.StepLimit

	// The branch being tried: the least that its node can cost, who is gone, and who may not go.
	node        string
	floor       placement.EvictionCost
	topPriority int32
	gone        []*placement.Pod
	spared      map[*placement.Pod]bool

	bestNode    string
	bestVictims []*placement.Pod
	best        placement.EvictionCost
}

// Victims returns a node and the pods that must go for it to admit p, or "".
// If the steps run out, they are the best so far, and still none is needless.
//
// It returns "" too if one would be needless once some tasks on their way out have stopped. The
// pod is tried again when they have.
func Victims(tx *placement.Tx, p *placement.Pod) (node string, victims []*placement.Pod) {
	s := searchVictims(tx, p, tx.State.Scheduler.WarrantOf(p), 1)
	if s.bestNode != "" && s.soonNeedless() {
		return "", nil
	}
	slices.SortFunc(s.bestVictims, placement.ComparePods)
	return s.bestNode, s.bestVictims
}

func searchVictims(tx *placement.Tx, p *placement.Pod, warrant *placement.Warrant, sharers int) *victimSearch {
	s := &victimSearch{tx: tx, warrant: warrant, pod: p, sharers: sharers, spared: map[*placement.Pod]bool{}, best: placement.EvictionCost{Priority: math.MaxInt32}}
	tx.Try(func() {
		s.finder = tx.State.Scheduler.NewVictimFinder(p, warrant)
		candidates := s.finder.Candidates()
		s.limit = meter.LimitSteps(tx.State.Work, meter.SearchSteps)
		for ; len(candidates) > 0 && s.worthTrying(candidates[0]); candidates = candidates[1:] {
			candidates = s.finder.Sift(candidates)
			for nodes := candidates[0]; s.worthTrying(nodes); s.tryNode() {
				if s.node = s.finder.TakeBest(nodes); s.node == "" {
					break
				}
			}
		}
		if s.bestNode != "" && s.limit.Exceeded() {
			s.reprieve()
		}
	})
	return s
}

// worthTrying moves on to some candidates, and reports whether to search one more of them.
func (s *victimSearch) worthTrying(nodes *placement.CandidateNodes) bool {
	s.floor = nodes.AtLeast
	return !s.doneWithNode()
}

// doneWithNode reports whether nothing more is to be tried on the present node.
func (s *victimSearch) doneWithNode() bool { return s.limit.Exceeded() || !s.mayBeatBest(s.floor) }

// mayBeatBest reports whether a branch is worth trying, given a lower bound on its cost.
// Once the steps for ties are spent, it no longer counts that fewer victims might wait, or go beyond
// their budgets.
func (s *victimSearch) mayBeatBest(atLeast placement.EvictionCost) bool {
	if s.bestNode != "" && s.tieLimit.Exceeded() {
		atLeast.OverBudget, atLeast.Waiting = s.best.OverBudget, s.best.Waiting
	}
	return atLeast.Compare(s.best) < 0
}

func (s *victimSearch) blockers() ([]placement.Blockers, bool) {
	return s.finder.BlockersOn(s.node, func(p *placement.Pod) bool {
		return p.Spec.Priority() <= s.topPriority && !s.spared[p] && (s.warrant.Weight(p) == 1 || s.warrant.PriorityOf(p) <= s.topPriority)
	})
}

// tryNode lets ever higher priorities go, until that clears the node.
func (s *victimSearch) tryNode() {
	// The floor's priority mostly does, and then the blockers of higher ones are never listed.
	if s.tryUpTo(s.floor.Priority); s.best.Priority <= s.floor.Priority {
		return
	}
	s.topPriority = s.best.Priority
	all, possible := s.blockers()
	if !possible {
		return
	}
	var priorities []int32
	for _, blockers := range all {
		for _, p := range blockers.Pods {
			priorities = append(priorities, s.warrant.PriorityOf(p))
		}
	}
	slices.Sort(priorities)
	for _, priority := range slices.Compact(priorities) {
		if priority > s.floor.Priority && priority <= s.best.Priority && !s.doneWithNode() {
			s.tryUpTo(priority)
		}
	}
}

func (s *victimSearch) tryUpTo(priority int32) {
	s.topPriority = priority
	if s.greedily(); !s.doneWithNode() {
		s.branch()
	}
}

// withCohorts returns all that go if some pods are evicted.
func (s *victimSearch) withCohorts(pods []*placement.Pod) []*placement.Pod {
	if !slices.ContainsFunc(pods, s.inCohort) {
		return pods
	}
	return slices.Concat(s.warrant.Units(pods)...)
}

func (s *victimSearch) inCohort(p *placement.Pod) bool { return s.warrant.Weight(p) > 1 }

// without runs f with some more pods gone, and their cohorts, unless those are too many.
func (s *victimSearch) without(pods []*placement.Pod, f func()) {
	if all := s.withCohorts(pods); len(all) > len(pods) {
		atLeast := placement.EvictionCost{Priority: s.topPriority, Pods: len(s.gone) + len(all)}
		if !s.mayBeatBest(atLeast) || atLeast.Pods > maxVictimWork {
			return
		}
		// Taking a pod away and putting it back is as much work as a step.
		s.limit.Extend(len(pods) - len(all))
		s.tieLimit.Extend(len(pods) - len(all))
		pods = all
	}
	mark, before := s.tx.Mark(), len(s.gone)
	for _, p := range pods {
		s.tx.DeletePod(p)
	}
	s.gone = append(s.gone, pods...)
	f()
	s.gone = s.gone[:before]
	s.tx.RollbackTo(mark)
}

// narrowest returns the blockers that leave the least choice. It returns false
// if the branch ends here, because the node is clear or cannot beat the best.
func (s *victimSearch) narrowest() (placement.Blockers, bool) {
	all, possible := s.blockers()
	if !possible {
		return placement.Blockers{}, false
	}
	if len(all) == 0 {
		s.record()
		return placement.Blockers{}, false
	}
	needed := slices.MaxFunc(all, func(a, b placement.Blockers) int { return cmp.Compare(a.AtLeast, b.AtLeast) }).AtLeast
	atLeast := placement.EvictionCost{Priority: s.topPriority, Pods: len(s.gone) + needed}
	return slices.MinFunc(all, func(a, b placement.Blockers) int {
		return cmp.Compare(len(a.Pods)-a.AtLeast, len(b.Pods)-b.AtLeast)
	}), s.mayBeatBest(atLeast) && atLeast.Pods <= maxVictimWork
}

// record keeps the present branch, which has cleared its node, if it is the best so far.
func (s *victimSearch) record() {
	cost, work := placement.EvictionCost{Priority: math.MinInt32, Pods: len(s.gone)}, 0
	for _, p := range s.gone {
		cost.Priority, work = max(cost.Priority, p.Spec.Priority()), work+meter.Cost(p.Spec.Size())
	}
	if !s.mayBeatBest(cost) || work > maxVictimWork {
		return
	}
	if cost.OverBudget = s.countOverBudget(); cost.Compare(s.best) >= 0 {
		return
	}
	if cost.Priority != s.best.Priority || cost.OverBudget != s.best.OverBudget || cost.Pods != s.best.Pods {
		s.tieLimit = meter.LimitSteps(s.tx.State.Work, tieSteps/s.sharers)
	}
	if s.bestNode == "" {
		s.limit.Extend(min(0, meter.SearchSteps/s.sharers-s.limit.Left()))
	}
	if cost.Waiting = s.countWaiting(); cost.Compare(s.best) < 0 {
		s.best, s.bestNode, s.bestVictims = cost, s.node, slices.Clone(s.gone)
	}
}

// countOverBudget returns how many of those that are gone were ready, and leave a budget short.
func (s *victimSearch) countOverBudget() (over int) {
	state := s.tx.State
	ready := func(p *placement.Pod) bool { return !disrupt.Idle(state, p) }
	if !slices.ContainsFunc(s.gone, ready) {
		return 0
	}
	defer s.tx.RollbackTo(s.tx.Mark())
	// They still count towards the totals. Stored anew, they have no task.
	var waiters []*placement.Pod
	for _, victim := range s.gone {
		if waiter := s.tx.PutPod(*disrupt.AsEvicted(state, victim)); ready(victim) {
			waiters = append(waiters, waiter)
		}
	}
	for _, p := range waiters {
		if disrupt.Shortfall(state, p).Any() {
			over++
		}
	}
	return over
}

// soonNeedless reports whether one of the best victims would go only for room or quota that an outgoing
// task is about to give up. An earlier preemptor and its victim both take room for a while.
func (s *victimSearch) soonNeedless() (needless bool) {
	if !s.tx.State.Tasks.AnyOutgoing() {
		return false
	}
	there := s.pod.Detached()
	there.Node = s.bestNode
	s.tx.Try(func() {
		for _, p := range s.bestVictims {
			s.tx.DeletePod(p)
		}
		forQuota := s.warrant.OverQuota() && removeStopping(s.tx, s.warrant.ForQuota)
		needless = slices.ContainsFunc(s.warrant.Units(s.bestVictims), func(unit []*placement.Pod) bool {
			return putBackIf(s.tx, unit, func() bool { return forQuota && s.finder.Admits(s.bestNode) || s.tx.State.Scheduler.AdmitsSoon(there) })
		})
	})
	return needless
}

// removeStopping takes away the outgoing tasks that are about to end, of the pods that pass a test. It reports whether there were any.
func removeStopping(tx *placement.Tx, test func(*placement.Pod) bool) (found bool) {
	for _, t := range tx.State.Tasks.Outgoing() {
		if t.Stop && !t.Overdue && test(t.AsPod()) {
			tx.DeleteTask(t)
			found = true
		}
	}
	return found
}

// countWaiting returns how many of those that are gone would find no node, in the order
// of the queue, once the pod has the cleared one. A cohort is not searched for, and so counts in full.
func (s *victimSearch) countWaiting() (waiting int) {
	defer s.tx.RollbackTo(s.tx.Mark())
	preemptor := *s.pod
	preemptor.Node, preemptor.Domain = s.node, ""
	s.tx.PutPod(preemptor)
	for _, victim := range slices.SortedFunc(slices.Values(s.gone), func(a, b *placement.Pod) int {
		return placement.CompareWaiting(a.QueueKey(), b.QueueKey())
	}) {
		if s.inCohort(victim) {
			waiting++
			continue
		}
		waiter := disrupt.AsEvicted(s.tx.State, victim)
		if waiter.Node = s.tx.State.Scheduler.Choose(waiter); waiter.Node == "" {
			waiting++
		} else {
			s.tx.PutPod(*waiter)
		}
	}
	return waiting
}

// greedily finds a first answer in few steps, however many victims it takes.
func (s *victimSearch) greedily() {
	blockers, open := s.narrowest()
	if !open {
		return
	}
	pods := blockers.Pods[:blockers.AtLeast]
	if slices.ContainsFunc(pods, s.inCohort) {
		// What a cohort frees elsewhere is not counted, so it takes those that go alone, or else one cohort.
		if pods = slices.DeleteFunc(slices.Clone(blockers.Pods), s.inCohort); len(pods) == 0 {
			pods = append(pods, slices.MinFunc(blockers.Pods, func(a, b *placement.Pod) int { return s.warrant.Weight(a) - s.warrant.Weight(b) }))
		}
	}
	s.without(pods[:min(len(pods), blockers.AtLeast)], s.greedily)
}

// branch tries each of some blockers as the first of them to go.
func (s *victimSearch) branch() {
	blockers, open := s.narrowest()
	if !open {
		return
	}
	pods := blockers.Pods[:len(blockers.Pods)-blockers.AtLeast+1]
	for i, p := range pods {
		if s.doneWithNode() {
			break
		}
		if s.spared[p] { // with its cohort
			continue
		}
		if !slices.ContainsFunc(pods[:i], func(tried *placement.Pod) bool { return s.finder.Interchangeable(tried, p) }) {
			s.without(pods[i:i+1], s.branch)
		}
		for _, member := range s.withCohorts(pods[i : i+1]) {
			s.spared[member] = true
		}
	}
	for _, p := range s.withCohorts(pods) {
		delete(s.spared, p)
	}
}

// reprieve puts back the victims that turn out not to be in the way, the most
// important first.
func (s *victimSearch) reprieve() {
	slices.SortStableFunc(s.bestVictims, placement.ByPriority)
	for _, p := range s.bestVictims {
		s.tx.DeletePod(p)
	}
	units := s.warrant.Units(s.bestVictims)
	for before := 0; before != len(units); {
		before = len(units)
		units = slices.DeleteFunc(units, func(unit []*placement.Pod) bool {
			return putBackIf(s.tx, unit, func() bool { return s.finder.Admits(s.bestNode) })
		})
	}
	s.bestVictims = slices.Concat(units...)
}

// putBackIf stores some pods again that were taken away, and leaves them there if a test then passes.
func putBackIf(tx *placement.Tx, pods []*placement.Pod, test func() bool) (passed bool) {
	mark := tx.Mark()
	for _, p := range pods {
		tx.PutPod(*p)
	}
	if passed = test(); !passed {
		tx.RollbackTo(mark)
	}
	return passed
}
