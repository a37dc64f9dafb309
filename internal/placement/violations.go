package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Strictness says which rules a pod on a node is checked against. Each includes those
// before it.
type Strictness int

const (
	// Invariants is what is meant to stay true: node selectors, NoExecute taints,
	// capacity, quotas, and hard conflicts and limits.
	Invariants Strictness = iota
	// WithAffinities adds affinities.
	WithAffinities
	// WhilePlaced adds spreads and the loss of the node. It leaves out only gates, holds, the
	// cordon and NoSchedule taints, which are meant for newcomers alone.
	WhilePlaced
	// Admission is everything that would be checked to place the pod there.
	Admission
)

// An Outlook says whether a pod on a node is judged with the outgoing tasks, or as it will be
// once they have gone.
type Outlook bool

// The outlooks.
const (
	WithOutgoing    Outlook = true
	WithoutOutgoing Outlook = false
)

// Outlook returns the usual one. Outgoing tasks keep a newcomer out, but are no drift.
func (strictness Strictness) Outlook() Outlook { return strictness == Admission }

func (strictness Strictness) includes(c check, slot int) bool {
	switch {
	case strictness == Admission:
		return true
	case c.kind == v1.Cause_KIND_GATE, c.held != nil:
		return false
	case c.taint != nil:
		return c.taint.Effect == v1.Taint_NoExecute
	case c.BoundRule == nil:
		return strictness == WhilePlaced || c.kind != v1.Cause_KIND_LOST
	case c.kind == v1.Cause_KIND_SPREAD:
		// A spread does not count the pod on a cordoned node, so it has no say.
		return strictness == WhilePlaced && c.counter.looksAt(slot)
	default:
		return strictness == WhilePlaced || c.IsCap() || strictness == WithAffinities && c.IsHardAffinity()
	}
}

// withDecisionInPlace judges a pod on the node it names, with its stored self removed.
func (s *Scheduler) withDecisionInPlace(rules scope, p *Pod, strictness Strictness, outlook Outlook, judge func(d *decision, h *host)) {
	stored := p
	if p.template == nil {
		stored = s.pods.get(p.Namespace, p.Name)
	}
	arrives := stored == nil || stored.Node != p.Node
	s.withDecision(rules, p, stored, func(d *decision) {
		h := s.nodes.host(p.Node)
		d.checks = slices.DeleteFunc(d.checks, func(c check) bool { return !strictness.includes(c, h.slot) || c.held != nil && !arrives })
		if d.outgoing = outlook; outlook == WithoutOutgoing && s.tasks.AnyOutgoing() {
			d.checks = slices.DeleteFunc(d.checks, func(c check) bool { return c.yieldsToEviction() && !d.refusesWithoutOutgoing(&c, h) })
		}
		judge(d, h)
	})
}

// Violations are the rules that a pod breaks on its node, in a form that can be compared
// from one version of the pod to the next.
type Violations []violation

type violation struct {
	checkKey
	// request is how much the pod asks for of a resource that is short.
	request quantity.Amount
}

// A checkKey identifies a check across decisions, and so has no pointers.
type checkKey struct {
	kind        v1.Cause_Kind
	counter     model.CounterKey
	bound, self int32
	exception   model.Exception
	taint       model.Taint
	name        string // of a node selector or a resource
}

// Violations judges a pod, stored or not, on the node it names, with any stored
// pod of its name removed.
func (s *Scheduler) Violations(p *Pod, strictness Strictness) Violations {
	return s.ViolationsWith(p, strictness, strictness.Outlook())
}

// ViolationsWith is Violations with a given outlook.
func (s *Scheduler) ViolationsWith(p *Pod, strictness Strictness, outlook Outlook) (violations Violations) {
	s.withDecisionInPlace(hardRules, p, strictness, outlook, func(d *decision, h *host) {
		for i := range d.checks {
			if d.refuses(&d.checks[i], h) {
				violations = append(violations, violation{checkKey: d.checks[i].key()})
			}
		}
		for _, r := range p.Spec.Requests {
			if d.usageOf(h).Free(r.Name) < r.Amount {
				violations = append(violations, violation{checkKey{kind: v1.Cause_KIND_RESOURCE, name: r.Name.Value()}, r.Amount})
			}
		}
	})
	return violations
}

func (c *check) key() checkKey {
	s := checkKey{kind: c.kind, exception: c.exception}
	switch {
	case c.BoundRule != nil:
		s.counter, s.bound, s.self = c.counter.key, c.Bound, c.self
	case c.guard != nil:
		s.counter, s.bound = c.guard.counter.key, c.guard.max
	case c.taint != nil:
		s.taint = c.taint.Taint
	case c.filter != nil:
		s.name = c.filter.Key
	case c.overrun != nil:
		s.name = c.overrun.Quota.Name.Value()
	}
	return s
}

// WorseThan reports whether any violation is new, or worse than it was before.
func (v Violations) WorseThan(before Violations) bool {
	return slices.ContainsFunc(v, func(now violation) bool {
		return !slices.ContainsFunc(before, func(was violation) bool { return was.checkKey == now.checkKey && was.request >= now.request })
	})
}
