package placement

import (
	"github.com/schedd-project/schedd/internal/placement/model"
)

// The Scheduler judges pods against the state. It never changes an object: it says
// where a pod could go or what is wrong where it is, and the caller acts through a Tx.
//
// It reads every index, and has the indexer set pods aside while another is judged.
type Scheduler struct {
	*indexer
	decision decision // the only one, so that deciding allocates nothing
	// surging says that the pod being judged is to run beside its earlier generation.
	surging bool
}

func newScheduler(x *indexer) *Scheduler {
	return &Scheduler{indexer: x, decision: decision{work: x.work, nodes: x.nodes, pods: x.pods, tasks: x.tasks, rules: x.rules, holds: x.holds, ranker: ranker{nodes: x.nodes}}}
}

// Choose returns the best node for a pod that is not placed, or "" if none
// admits it. The pod's profile must exist.
func (s *Scheduler) Choose(p *Pod) string { return s.ChooseInsteadOf(p, nil) }

// ChooseInsteadOf is Choose with a stored pod out of the way.
func (s *Scheduler) ChooseInsteadOf(p, old *Pod) string {
	return s.ChooseAmong(NodeSet{s.nodes.all}, p, old)
}

// ChooseAmong is ChooseInsteadOf on some of the nodes.
func (s *Scheduler) ChooseAmong(nodes NodeSet, p, old *Pod) (node string) {
	s.withDecision(allRules, p, old, func(d *decision) { node = d.chooseAmong(nodes.slots) })
	return node
}

// NextToPlace returns the first pending pod, in the order of CompareWaiting, that some
// node admits, and the best such node. It looks no lower than minPriority, and returns nil
// if there is none, or once Work.Visits has passed maxVisits.
//
// A pod that is in a gang, or that may evict and fits nowhere, is returned with no node.
// The caller must then search for a way, and call Sleep if it finds none, or else call
// Postpone.
func (s *Scheduler) NextToPlace(minPriority int32, maxVisits int) (*Pod, string) {
	q := s.queue
	for c := q.first(); c != nil && c.queueKey.Priority >= minPriority && s.work.Visits() <= maxVisits; c = q.first() {
		p, node := c.pods[0], ""
		if p.Gang != 0 {
			return p, ""
		}
		preempts := p.Preempts()
		s.withDecision(allRules, p, nil, func(d *decision) {
			if node = d.chooseFromQueue(); node == "" && !preempts {
				q.sleep(c, d)
			}
		})
		if node != "" || preempts {
			return p, node
		}
	}
	return nil, ""
}

// Sleep leaves a gang or preemptor from NextToPlace, and its class, alone until a change
// could help it.
func (s *Scheduler) Sleep(p *Pod) {
	if c := p.class; p.Gang != 0 {
		s.queue.sleepAsGang(c, func(p *Pod) *decision { return s.decide(p, hardRules) })
	} else {
		s.withDecision(hardRules, p, nil, func(d *decision) { s.queue.sleep(c, d) })
	}
}

// Postpone is Sleep for a pod whose search has been put off. Queue.WakePostponed wakes
// such pods in the order in which they were.
func (s *Scheduler) Postpone(p *Pod) {
	if p.class.list == nil {
		s.Sleep(p)
	} else {
		s.queue.pass(p.class)
	}
	if c := p.class; !c.postponed {
		c.postponed, s.queue.postponed = true, append(s.queue.postponed, c)
	}
}

// RulesOf returns a pod's conflicts, limits, affinities and spreads, with its profile's.
func (s *Scheduler) RulesOf(p *Pod) []model.BoundRule {
	return s.templates.bindingOf(s.templates.of(p)).Rules
}

// A scope says which rules a decision takes in. Soft ones may take building
// counters, which is wasted where no nodes are ranked.
type scope bool

const allRules, hardRules scope = true, false

// withDecision runs f on the decision for a pod, with the pods that are not in its way set
// aside: its stored self, the pod it replaces, its predecessors, and its copy or original, which
// keeps only its resources and ports. Everything is put back, so the queue and the caches need not hear of it.
func (s *Scheduler) withDecision(rules scope, p, self *Pod, f func(*decision)) {
	s.trimIfDue()
	old, copied := s.pods.Replaced(p), s.pods.Replacer(p)
	outgoing := s.tasks.outgoingFor[podName{p.Namespace, p.Name}]
	if self == nil && old == nil && copied == nil && outgoing == nil {
		f(s.decide(p, rules))
		return
	}

	defer func(version uint64) { s.version = version }(s.version)
	defer s.queue.mute()()
	original := noSlot
	if p.Replaces.GetKeep() && old != nil && old.host != nil {
		original = old.host.slot
	}
	var has []model.Resource
	if self != nil && self.host != nil && !s.surging {
		has = self.Spec.Requests
	} else if old != nil && old.host != nil && old.Namespace == p.Namespace && !p.Replaces.GetKeep() {
		has = old.Spec.Requests
	}
	defer s.setAside(self, false)()
	defer s.setAside(old, p.Replaces.GetKeep())()
	if copied != nil && copied.Replaces.GetKeep() {
		defer s.setAside(copied, true)()
	}
	if outgoing != nil {
		defer s.setPredecessorsAside(p, outgoing)()
	}
	if p.Spec.HasFixedPort() {
		defer s.holdPortsOfOverlaps(p, outgoing)()
	}
	d := s.decideInsteadOf(p, rules, has)
	d.original = original
	f(d)
}

// decide gathers everything that bears on a pod.
func (s *Scheduler) decide(p *Pod, rules scope) *decision { return s.decideInsteadOf(p, rules, nil) }

// decideInsteadOf is decide for a pod that gives up some requests of its namespace.
func (s *Scheduler) decideInsteadOf(p *Pod, rules scope, has []model.Resource) *decision {
	s.work.stopIfOver()
	d, t := &s.decision, s.templates.of(p)
	d.pod, d.binding, d.labels = p, s.templates.bindingOf(t), *s.pods.labelsOf(p)
	d.checks, d.weights, d.softSpreads = d.checks[:0], d.weights[:0], d.softSpreads[:0]
	d.original, d.unplaced, d.outgoing = noSlot, nil, WithOutgoing
	s.work.addSteps(1)
	d.addQuotas(t.account, has)
	d.addNodeChecks()
	d.addRules(rules)
	if d.addGuards(); s.holds.Len() > 0 {
		d.addHolds(t.account.line)
	}
	return d
}

// BudgetsOf returns the budgets that a pod has, with its profile's. They bind it only if they select it.
func (s *Scheduler) BudgetsOf(p *Pod) []model.BoundBudget {
	return s.templates.bindingOf(s.templates.of(p)).Budgets
}
