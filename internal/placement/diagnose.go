package placement

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// MaxExamples is how many pods or domains of a refusal are worth showing. Its lists
// have one more, if there are more.
const MaxExamples = 3

// A Refusal is one cause that refuses some nodes, with the evidence. Its Kind says
// which fields are set.
type Refusal struct {
	Kind  v1.Cause_Kind
	Owner v1.Cause_Owner
	// Nodes is how many it refuses, First how many of those no earlier refusal does, and
	// Sole how many no other does.
	Nodes, First, Sole int32
	// Joined is how many values of a taint, or rules of placed pods, it stands for.
	Joined int

	// Domain is what the pod is pinned to, unless that is a node.
	Domain string
	// Selector is a node selector, and Own says that it is the pod's and not its spec's.
	Selector string
	Own      bool
	Taint    model.Taint

	// Rule is one of the pod's or its profile's.
	Rule *model.BoundRule
	// MissingKeys is the labels that the rule needs and some nodes lack.
	MissingKeys []string
	// Counted is the first pods that a conflict or limit counts there.
	Counted []*Pod
	// NonePlaced says that an affinity counts no pod anywhere.
	NonePlaced bool
	// Domains is how many a spread has. If they are enough, Emptiest is the first of those
	// that have the Fewest pods.
	Domains  int
	Emptiest []string
	Fewest   int32

	// Carriers is the first placed pods whose rules refuse the nodes.
	Carriers []Carrier

	// Request is what the nodes lack. MostFree is the most that any of them has left, and
	// Declared says that any has the resource at all.
	Request  model.Resource
	MostFree quantity.Amount
	Declared bool

	// Overrun is a quota of the pod's namespace.
	Overrun *Overrun
	// Holder is the waiting pod for which the room is held, and Hold its hold.
	Holder *Pod
	Hold   *Hold

	// Outgoing is a task that is in the way, if any is.
	Outgoing *Task

	slots bitset.Set
}

// A Carrier is a placed pod, and its rule that binds another pod.
type Carrier struct {
	Pod  *Pod
	Rule *model.BoundRule
}

// A Diagnosis is what some nodes have against a pod.
type Diagnosis struct {
	Nodes    int  // how many were judged
	Feasible bool // some admit the pod
	Refusals []*Refusal
	// Pin is the one node that the pod may go to, if there is one, and OnPin is the
	// refusals of that node alone. They are set if no node is feasible and no gate is shut.
	Pin   string
	OnPin []*Refusal
}

// Diagnose judges some nodes for a pod, with any stored pod of its name removed.
func (s *Scheduler) Diagnose(p *Pod, nodes NodeSet) (diagnosis Diagnosis) {
	s.withDecision(hardRules, p, s.pods.get(p.Namespace, p.Name), func(d *decision) { diagnosis, _ = d.diagnose(nodes.slots) })
	return diagnosis
}

// Refusals is ViolationsWith with the evidence, which takes longer to find.
func (s *Scheduler) Refusals(p *Pod, strictness Strictness, outlook Outlook) (refusals []*Refusal) {
	s.withDecisionInPlace(hardRules, p, strictness, outlook, func(d *decision, h *host) { refusals, _ = d.refusals(h.asSet()) })
	return refusals
}

// A ReasonCache is where a caller keeps its wording of why a pod waits. All the pods
// that wait for the same reason share one.
type ReasonCache struct {
	Text string
	// Audience is the namespaces that Text was worded for.
	Audience []string
	version  uint64
}

// ReasonCache returns the cache of a waiting pod, emptied if anything that a decision
// depends on has changed. For any other pod it returns one that is not kept.
func (s *Scheduler) ReasonCache(p *Pod) *ReasonCache {
	if p.class == nil || s.rules.guardsByName > 0 && s.queue.classKey(p) != p.class.key {
		return &ReasonCache{}
	}
	if p.class.reason.version != s.version {
		p.class.reason = ReasonCache{version: s.version}
	}
	return &p.class.reason
}

// RuleTooTight returns the first conflict or limit of a pod that counts the pod itself and
// has room for fewer than some replicas on the nodes that it selects, and that room.
// It returns nil if there is none.
func (s *Scheduler) RuleTooTight(p *Pod, replicas int32) (rule *model.BoundRule, room int64) {
	d := s.decide(p, hardRules)
	selected := s.nodes.selectedBy(d.binding)
	for _, c := range d.checks {
		if !c.hasCeiling() || !c.IsCap() || !c.Pods.Matches(&d.labels) || selected.Empty() {
			continue
		}
		topology := c.counter.topology
		each := int64(c.Bound) + 1 - int64(c.self)
		unbounded := c.AllowUnlabeled && !without(selected, topology.labeled).Empty()
		if room = int64(topology.domainsWith(selected)) * each; !unbounded && room < int64(replicas) {
			return c.BoundRule, room
		}
	}
	return nil, 0
}

// diagnose also returns the nodes that admit the pod.
func (d *decision) diagnose(nodes bitset.Set) (Diagnosis, bitset.Set) {
	refusals, feasible := d.refusals(nodes)
	diagnosis := Diagnosis{Nodes: nodes.Len(), Feasible: !feasible.Empty(), Refusals: refusals}
	if diagnosis.Feasible || d.pod.Spec.Gated() {
		return diagnosis, feasible
	}
	diagnosis.Pin = d.pod.Pin
	if node, forOne := strings.CutPrefix(d.pod.Domain, selector.Name+"="); forOne && d.nodes.host(node) != nil {
		diagnosis.Pin = node
	}
	if h := d.nodes.host(diagnosis.Pin); h != nil {
		diagnosis.OnPin, _ = d.refusals(h.asSet())
	}
	return diagnosis, feasible
}

// refusals tests each check and resource by itself on some nodes. It returns those
// that refuse any, and the nodes that none refuses.
func (d *decision) refusals(nodes bitset.Set) (refusals []*Refusal, feasible bitset.Set) {
	d.work.addSteps(1 + nodes.Len()/nodesPerStep)
	var held []finding
	for _, f := range coalesce(d.findings(nodes)) {
		if f.checks[0].held != nil {
			held = append(held, f)
		} else {
			refusals = append(refusals, d.refusalOf(f))
		}
	}
	for _, request := range d.pod.Spec.Requests {
		if r := d.shortOf(request, nodes); r != nil {
			refusals = append(refusals, r)
		}
	}
	// Holds come last, so that one is blamed only where the pod would otherwise fit.
	for _, f := range held {
		refusals = append(refusals, d.refusalOf(f))
	}

	d.work.addVisits(len(refusals) * (visitsPerChange + len(nodes)/2))
	feasible = slices.Clone(nodes)
	several := make(bitset.Set, len(nodes))
	for _, r := range refusals {
		again := without(r.slots, feasible)
		r.Nodes = int32(r.slots.Len())
		r.First = r.Nodes - int32(again.Len())
		several.Or(again)
		feasible.AndNot(r.slots)
	}
	for _, r := range refusals {
		r.Sole = int32(without(r.slots, several).Len())
	}
	return refusals, feasible
}

// A finding is the nodes that one check refuses, or several that are alike.
type finding struct {
	checks []*check
	nodes  bitset.Set
}

func (d *decision) findings(nodes bitset.Set) (findings []finding) {
	var passed bitset.Set
	for i := range d.checks {
		passed.CopyFrom(nodes)
		d.refuse(&d.checks[i], passed)
		if refused := without(nodes, passed); !refused.Empty() {
			findings = append(findings, finding{[]*check{&d.checks[i]}, refused})
		}
	}
	return findings
}

// coalesce joins the findings that would otherwise crowd out all others: a taint
// with a value for each team, or hundreds of placed pods with a rule each.
func coalesce(findings []finding) (joined []finding) {
	guards := 0
	for _, f := range findings {
		if f.checks[0].guard != nil {
			guards++
		}
	}
	manyGuards := guards > MaxExamples
	alike := func(a, b *check) bool {
		return manyGuards && a.guard != nil && b.guard != nil ||
			a.kind == v1.Cause_KIND_TAINT && b.kind == a.kind && a.taint.Key == b.taint.Key && a.taint.Effect == b.taint.Effect
	}
	for _, f := range findings {
		if last := len(joined) - 1; last >= 0 && alike(joined[last].checks[0], f.checks[0]) {
			joined[last].checks = append(joined[last].checks, f.checks[0])
			joined[last].nodes.Or(f.nodes)
		} else {
			joined = append(joined, f)
		}
	}
	return joined
}
