package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file judges pods in the presence of outgoing tasks. outgoing.go says why that is enough.

// keepsTask reports whether a pod in some form goes on with a task that already runs, and so
// will wait for nothing.
func (x *TaskIndex) keepsTask(p *Pod) bool {
	t := x.Of(p)
	return t != nil && t.Started && t.Node == p.Node && t.Spec.SameWork(p.Spec)
}

// setPredecessorsAside takes out of a pod's way the tasks that it will wait for, and the rules of
// one that it is to overlap with. It returns the way to put them back.
func (x *indexer) setPredecessorsAside(p *Pod, outgoing []*Task) (putBack func()) {
	var aside, freed []*Pod
	waits := !x.tasks.keepsTask(p)
	for _, t := range outgoing {
		if t.Stop && waits {
			aside, freed = append(aside, t.standIn), append(freed, t.standIn)
		} else if t.Overlap && t.Name == p.Name && t.Namespace == p.Namespace {
			aside = append(aside, t.standIn)
		}
	}
	for _, p := range aside {
		x.uncountStandIn(p)
	}
	for _, p := range freed {
		x.holdResources(p, -1)
	}
	return func() {
		for _, p := range freed {
			x.holdResources(p, 1)
		}
		for _, p := range aside {
			x.countStandIn(p)
		}
	}
}

// ChooseBeside is ChooseAmong for the next generation of a placed pod whose task is to go on
// meanwhile. That task keeps its room, and the nodes are ranked as if it were gone. With overlap
// it keeps only its resources and ports.
func (s *Scheduler) ChooseBeside(nodes NodeSet, next, p *Pod, overlap bool) (node string) {
	s.beside(next, p, overlap, func() { node = s.ChooseAmong(nodes, next, p) })
	return node
}

// DiagnoseBeside is Diagnose under the same terms.
func (s *Scheduler) DiagnoseBeside(nodes NodeSet, next, p *Pod, overlap bool) (diagnosis Diagnosis) {
	s.beside(next, p, overlap, func() { diagnosis = s.Diagnose(next, nodes) })
	return diagnosis
}

// FitsBeside reports whether the next generation of a placed pod keeps capacity, quotas and hard conflicts
// and limits on the node that it names, under the same terms.
func (s *Scheduler) FitsBeside(next, p *Pod, overlap bool) (fits bool) {
	s.beside(next, p, overlap, func() {
		fits = !slices.ContainsFunc(s.ViolationsWith(next, Invariants, WithOutgoing), func(v violation) bool {
			return v.kind == v1.Cause_KIND_RESOURCE || v.kind == v1.Cause_KIND_QUOTA || v.kind == v1.Cause_KIND_CONFLICT || v.kind == v1.Cause_KIND_LIMIT
		})
	})
	return fits
}

func (s *Scheduler) beside(next, p *Pod, overlap bool, judge func()) {
	defer func(version uint64) { s.version = version }(s.version)
	defer s.queue.mute()()
	s.surging = true
	defer func() { s.surging = false }()
	standIn := s.addStandIn(p.Detached())
	defer s.dropStandIn(standIn)
	if overlap {
		s.uncountStandIn(standIn)
		defer s.holdPorts(standIn, true, next)()
	}
	judge()
}

// refusesWithoutOutgoing is refuses as it will be once every outgoing task has gone.
func (d *decision) refusesWithoutOutgoing(c *check, h *host) bool {
	if refuses := d.refuses(c, h); !refuses || !c.yieldsToEviction() || !c.anyCounter().key.Outgoing {
		return refuses
	}
	domain, g := c.anyCounter().topology.domainOf[h.slot], c.guard
	switch {
	case g == nil:
		return int64(c.counter.podsIn(domain)-c.exempted.podsIn(domain)) >= d.threshold(c)
	case g.exceptions == nil:
		return g.carriers.counts[domain] > g.outgoing[carrierKey{domain: domain}] && g.counter.podsIn(domain) >= g.max
	}
	here := g.exceptions.inDomain[domain].counts
	d.work.addVisits(len(here))
	for e, carriers := range here {
		if e.Exception != c.exception && carriers > g.outgoing[carrierKey{domain, e.Exception}] &&
			(g.max == 0 || g.counter.podsIn(domain)-e.exempted.podsIn(domain) >= g.max) {
			return true
		}
	}
	return false
}

// podsIn returns the count of a domain without stand-ins. The counter may be nil.
func (c *counter) podsIn(d *domain) int32 {
	if c == nil {
		return 0
	}
	return c.counts[d] - c.outgoing[d]
}

// maxOutgoingSeen is how many outgoing tasks are looked at to name one in a reason. Those that
// are overdue are mostly the oldest.
const maxOutgoingSeen = 1_000

// outgoingBehind returns the oldest outgoing task that passes a test and is a cause of a refusal,
// or nil. c is the refusal's check, unless it is for a resource.
func (d *decision) outgoingBehind(r *Refusal, c *check, test func(*Task) bool) (found *Task) {
	if d.outgoing == WithoutOutgoing || !d.tasks.AnyOutgoing() || c != nil && (!c.yieldsToEviction() || !c.anyCounter().key.Outgoing) {
		return nil
	}
	causes := func(t *Task) bool {
		p := t.standIn
		if c == nil {
			return r.slots.Has(int(p.slot)) && d.nodes.hosts.items[p.slot].podUsage().Free(r.Request.Name) >= r.Request.Amount &&
				slices.ContainsFunc(p.Spec.Requests, func(held model.Resource) bool { return held.Name == r.Request.Name })
		}
		if !inDomains(p, c.anyCounter().topology, r.slots) {
			return false
		}
		if c.guard == nil {
			return d.pods.Matches(c.Pods, p)
		}
		return d.rules.ruleBehind(c, p, nil) != nil || c.guard.max > 0 && d.pods.Matches(c.guard.counter.pods.selector, p)
	}
	if r.slots.Len() == 1 && c == nil {
		for slot := range r.slots.All() {
			tasks := d.tasks.On(d.nodes.hosts.items[slot].Name())
			if at := slices.IndexFunc(tasks, func(t *Task) bool { return t.standIn != nil && test(t) && causes(t) }); at >= 0 {
				return tasks[at]
			}
		}
		return nil
	}
	seen := 0
	d.tasks.outgoing.Scan(func(_ uint64, t *Task) bool {
		if seen++; test(t) && causes(t) {
			found = t
		}
		return found == nil && seen < maxOutgoingSeen
	})
	d.work.addVisits(visitsPerCount * seen)
	return found
}

// AdmitsSoon reports whether only outgoing tasks keep a pod off the node that it names, and one
// of them has been told to stop and is not overdue.
func (s *Scheduler) AdmitsSoon(p *Pod) (soon bool) {
	if !s.tasks.AnyOutgoing() || s.ViolationsWith(p, Admission, WithoutOutgoing) != nil {
		return false
	}
	s.withDecisionInPlace(hardRules, p, Admission, WithOutgoing, func(d *decision, h *host) {
		stopping := func(t *Task) bool {
			return t.Stop && !t.Overdue && !slices.Contains(t.names(), podName{p.Namespace, p.Name})
		}
		for i := range d.checks {
			c := &d.checks[i]
			soon = soon || d.refuses(c, h) && d.outgoingBehind(&Refusal{slots: h.asSet()}, c, stopping) != nil
		}
		for _, request := range p.Spec.Requests {
			soon = soon || h.usage.Free(request.Name) < request.Amount && d.outgoingBehind(&Refusal{slots: h.asSet(), Request: request}, nil, stopping) != nil
		}
	})
	return soon
}
