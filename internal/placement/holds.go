package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Standard says what a pod on a node is held to.
type Standard int

const (
	// Lasting is what is meant to stay true: node selectors, NoExecute taints,
	// capacity, and hard conflicts and limits.
	Lasting Standard = iota
	// Supported adds affinities.
	Supported
	// Holding adds spreads and the loss of the node. It leaves out only gates, the
	// cordon and NoSchedule taints, which are meant for newcomers alone.
	Holding
	// Admission is everything that would be checked to place the pod there.
	Admission
)

func (standard Standard) includes(c check, slot int) bool {
	switch {
	case standard == Admission:
		return true
	case c.kind == v1.Cause_KIND_GATE:
		return false
	case c.taint != nil:
		return c.taint.effect == v1.Taint_NoExecute
	case c.boundRule == nil:
		return standard == Holding || c.kind != v1.Cause_KIND_LOST
	case c.kind == v1.Cause_KIND_SPREAD:
		// A spread does not count the pod on a cordoned node, so it has no say.
		return standard == Holding && c.counter.eligible.nodes.Has(slot)
	default:
		return standard == Holding || c.caps() || standard == Supported && c.attracts()
	}
}

// judgeInPlace judges a pod on the node it names, with its stored self removed.
func (s *State) judgeInPlace(rules scope, p *Pod, standard Standard, judge func(d *decision, node bitset.Set)) {
	stored := p
	if p.template == nil {
		stored = s.Pod(p.Namespace, p.Name)
	}
	s.judgingBy(rules, p, stored, func(d *decision) {
		h := s.host(p.Node)
		d.checks = slices.DeleteFunc(d.checks, func(c check) bool { return !standard.includes(c, h.slot) })
		judge(d, h.alone())
	})
}

// Objections are what a node holds against a pod on it, in a form that can be
// compared from one version of the pod to the next.
type Objections []objection

type objection struct {
	subject
	// request is how much the pod asks for of a resource that is short.
	request quantity.Amount
}

type subject struct {
	kind        v1.Cause_Kind
	counter     counterKey
	bound, self int32
	exempt      exception
	taint       taint
	name        string // of a node selector or a resource
}

// Objections judges a pod, stored or not, on the node it names, with any stored
// pod of its name removed.
func (s *State) Objections(p *Pod, standard Standard) (objections Objections) {
	s.judgeInPlace(hardRules, p, standard, func(d *decision, node bitset.Set) {
		for i := range d.checks {
			if d.refuses(&d.checks[i], node) {
				objections = append(objections, objection{subject: d.checks[i].subject()})
			}
		}
		stock := s.host(p.Node).stock
		for _, r := range p.Spec.requests {
			if stock.free(r.name) < r.amount {
				objections = append(objections, objection{subject{kind: v1.Cause_KIND_RESOURCE, name: r.name.Value()}, r.amount})
			}
		}
	})
	return objections
}

func (c *check) subject() subject {
	s := subject{kind: c.kind, exempt: c.exempt}
	switch {
	case c.boundRule != nil:
		s.counter, s.bound, s.self = c.counter.key, c.bound, c.self
	case c.guard != nil:
		s.counter, s.bound = c.guard.counter.key, c.guard.max
	case c.taint != nil:
		s.taint = c.taint.taint
	case c.filter != nil:
		s.name = c.filter.key
	}
	return s
}

// Beyond reports whether any objection is new, or worse than it was before.
func (o Objections) Beyond(before Objections) bool {
	return slices.ContainsFunc(o, func(now objection) bool {
		return !slices.ContainsFunc(before, func(was objection) bool { return was.subject == now.subject && was.request >= now.request })
	})
}

// Complaint words a pod's Objections, to complete "the node ...".
func (s *State) Complaint(p *Pod, standard Standard) (text string) {
	s.judgeInPlace(hardRules, p, standard, func(d *decision, node bitset.Set) { text = d.complaint(node) })
	return text
}

// Causes is Complaint for programs.
func (s *State) Causes(p *Pod, standard Standard) (causes []*v1.Cause) {
	s.judgeInPlace(hardRules, p, standard, func(d *decision, node bitset.Set) {
		refusals, _ := d.judge(node)
		for _, r := range refusals {
			causes = append(causes, r.Cause)
		}
	})
	return causes
}
