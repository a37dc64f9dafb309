package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file says whom a hold keeps out, and of where. A decision and a waitlist both ask it.

// An applicant is all that says whether a hold binds a pod. In every field but the priority less is better.
type applicant struct {
	priority int32
	stay     uint32 // or unknownEnd
	id       uint64
	// seniority is that of its own hold if it has one, and 0 if it goes before all others of its priority.
	seniority uint64
}

// orBetter returns the better of two applicants in each respect. A hold that binds it binds them both.
func (a applicant) orBetter(b applicant) applicant {
	return applicant{max(a.priority, b.priority), min(a.stay, b.stay), min(a.id, b.id), min(a.seniority, b.seniority)}
}

func (x *HoldIndex) applicantOf(p *Pod) applicant {
	a := applicant{p.Spec.Priority(), cmp.Or(p.Spec.Stay(), unknownEnd), cmp.Or(p.ID, math.MaxUint64), math.MaxUint64}
	if p.Move.GetHeir() != nil {
		// Its move was judged when it was stored, and the hold in its way may be the very one that it serves.
		a.priority = math.MaxInt32
	}
	if p.Domain != "" || x.catalog.Rejoins(p) {
		a.seniority = 0
	} else if h := x.Of(p); h != nil {
		a.seniority = h.seniority()
	}
	return a
}

// seniority is lower for an older hold. Those for moves come before the rest, since the room that
// they keep was made for their pods.
func (h *Hold) seniority() uint64 {
	if h.Object.GetForMoves() {
		return h.ID
	}
	return h.ID | 1<<63
}

// cameAfter reports whether the pod of a hold in force is behind one with some id in its own line.
func (h *Hold) cameAfter(id uint64, l *line) bool {
	return id < h.Object.GetPodId() && l == h.kinds[0].template.account.line
}

// binds reports whether a hold is in force against an applicant of some line.
func (x *HoldIndex) binds(h *Hold, a applicant, l *line) bool {
	if a.seniority == h.seniority() || !x.InForce(h) {
		return false
	}
	now, start := x.catalog.clock, h.Object.GetStart()
	switch {
	case a.priority > h.Priority(), now != 0 && now < start && a.stay <= start-now:
		return false
	case a.priority < h.Priority():
		return true
	case a.seniority < h.seniority(), h.cameAfter(a.id, l):
		// It was there first. If two holders could keep each other out, neither might ever start.
		return false
	default:
		return start != 0 || now >= h.Object.GetFirm()
	}
}

// spareOn returns what a held node will have left once the holder has started.
func (x *HoldIndex) spareOn(h *Hold, n *claimedNode) model.Usage {
	if n.version == n.host.version {
		return n.spare
	}
	x.work.addVisits(len(n.host.pods) + len(n.pods))
	n.spare, n.version = append(n.spare[:0], n.host.podUsage()...), n.host.version
	for _, p := range n.host.pods {
		if end := p.freeTime(); end != 0 && end <= h.Object.GetStart() {
			n.spare.Use(p.Spec.Requests, -1)
		}
	}
	for i := 0; n.host.outgoing > 0 && h.Object.GetStart() != 0 && i < len(n.host.tasks); i++ {
		if t := n.host.tasks[i]; t.standIn != nil && t.Stop && t.Spec.StoppingTime() > 0 && t.freeTime() > h.Object.GetStart() {
			n.spare.Use(t.standIn.Spec.Requests, 1)
		}
	}
	for _, p := range n.pods {
		n.spare.Use(p.Spec.Requests, 1)
	}
	return n.spare
}

// WouldDelay reports whether a placed pod, given a new spec where it stands, would take what the holder of
// its node needs. A start time is kept even against a pod that the hold would not bind.
func (x *HoldIndex) WouldDelay(p *Pod, spec *model.Spec) bool {
	h := x.On(p.Node)
	if h == nil || h.Priority() < spec.Priority() {
		return false
	}
	a := x.applicantOf(p)
	if a.priority = spec.Priority(); h.Object.GetStart() == 0 && !x.binds(h, a, x.templates.of(p).account.line) {
		return false
	}
	endsInTime := func(spec *model.Spec) bool {
		return p.Placed != 0 && spec.Stay() != 0 && p.Placed+spec.Stay() <= h.Object.GetStart()
	}
	if endsInTime(spec) {
		return false
	}
	var more []model.Resource
	for _, r := range spec.Requests {
		if !endsInTime(p.Spec) {
			r.Amount -= model.AmountOf(p.Spec.Requests, r.Name)
		}
		if r.Amount > 0 {
			more = append(more, r)
		}
	}
	return x.needs(h, h.bySlot[x.nodes.host(p.Node).slot], more)
}

// A tie is a rule under which a pod and a holder could both want the last place in a domain.
type tie struct {
	counter *counter
	// most is how many pods a domain may end with. It is 0 for a conflict or a spread, which leave none to spare.
	most int32
	// ofHolder says that the rule is the holder's, and counts the pod. Otherwise it binds the pod, and counts the holder.
	ofHolder bool
	// exception is that of the pod's rule, or the one that would exempt the pod from the holder's.
	exception model.Exception
	// guard is set if the rule is that of placed pods, which binds only where they are.
	guard *guard
}

func mostUnder(r *model.BoundRule) int32 {
	if r.Kind == v1.Cause_KIND_LIMIT {
		return r.Bound
	}
	return 0
}

// eachOwnRule visits the hard conflicts, limits and spreads of a holder.
func (x *HoldIndex) eachOwnRule(h *Hold, visit func(*model.BoundRule)) {
	for _, p := range h.kinds {
		rules := x.templates.bindingOf(p.template).Rules
		x.work.addVisits(len(rules))
		for i := range rules {
			if r := &rules[i]; !r.Soft && r.Kind != v1.Cause_KIND_AFFINITY && r.AppliesTo(x.pods.labelsOf(p)) {
				visit(r)
			}
		}
	}
}

// concerns reports whether a holder has its part in a tie, of which the other part is known.
func (x *HoldIndex) concerns(h *Hold, t tie) (concerns bool) {
	if !t.ofHolder {
		return slices.ContainsFunc(h.kinds, func(p *Pod) bool {
			return x.pods.Matches(t.counter.pods.selector, p) && (t.exception.Key == "" || model.ExceptionFor(t.exception.Key, x.pods.labelsOf(p)) != t.exception)
		})
	}
	x.eachOwnRule(h, func(r *model.BoundRule) {
		concerns = concerns || r.Counter == t.counter.key && mostUnder(r) == t.most && r.Exception.Key == t.exception.Key && (r.Exempted == nil || r.Exception != t.exception)
	})
	return concerns
}

// crowded returns the domains of a hold that would be too full for the holder with one more pod. It
// counts the pods that are about to end too, which errs on the holder's side.
func (x *HoldIndex) crowded(h *Hold, t tie) (domains []*domain) {
	x.work.addVisits(visitsPerLookup * len(h.claims))
	coming := make(map[*domain]int32, len(h.claims))
	for _, n := range h.claims {
		if d := t.counter.topology.domainOf[n.host.slot]; d != nil {
			if coming[d] == 0 {
				domains = append(domains, d)
			}
			coming[d] += int32(len(n.pods))
		}
	}
	return slices.DeleteFunc(domains, func(d *domain) bool {
		return t.counter.counts[d]+coming[d] < t.most || t.guard != nil && t.guard.carriers.counts[d] == 0
	})
}

// heldRoom is what one hold refuses to one pod.
type heldRoom struct {
	hold  *Hold
	nodes bitset.Sparse
	// ties are those that refuse any of the nodes.
	ties []tie
}

// addHolds gives the decision a check for each hold that keeps the pod from any node.
func (d *decision) addHolds(l *line) {
	x, rules := d.holds, len(d.checks)
	a, own := x.applicantOf(d.pod), x.Of(d.pod)
	for _, h := range x.all {
		if h == own || !x.binds(h, a, l) {
			continue
		}
		held := heldRoom{hold: h}
		d.work.addVisits(len(h.claims))
		for _, n := range h.claims {
			if x.needs(h, n, d.pod.Spec.Requests) {
				held.nodes.Put(n.host.slot, true)
			}
		}
		for _, t := range d.tiesWith(h, d.checks[:rules]) {
			domains := x.crowded(h, t)
			for _, domain := range domains {
				held.nodes.PutAll(domain.nodes, true)
			}
			if len(domains) > 0 {
				held.ties = append(held.ties, t)
			}
		}
		if len(held.nodes) > 0 {
			d.checks = append(d.checks, check{kind: v1.Cause_KIND_HELD, owner: v1.Cause_OWNER_WAITING_POD, held: new(held)})
		}
	}
}

// needs reports whether some requests would take from a node what a holder needs there.
func (x *HoldIndex) needs(h *Hold, n *claimedNode, requests []model.Resource) bool {
	spare := x.spareOn(h, n)
	return slices.ContainsFunc(requests, func(r model.Resource) bool {
		return spare.Free(r.Name) < r.Amount && slices.ContainsFunc(n.pods, func(p *Pod) bool { return model.AmountOf(p.Spec.Requests, r.Name) > 0 })
	})
}

// tiesWith returns the ties between a holder and the pod, which has some checks.
func (d *decision) tiesWith(h *Hold, checks []check) (ties []tie) {
	for i := range checks {
		if c := &checks[i]; c.guard != nil && c.guard.max > 0 {
			ties = append(ties, tie{counter: c.guard.counter, most: c.guard.max, guard: c.guard})
		} else if c.hasCeiling() && c.IsCap() {
			ties = append(ties, tie{counter: c.counter, most: mostUnder(c.BoundRule), exception: c.exception})
		}
	}
	ties = slices.DeleteFunc(ties, func(t tie) bool { return !d.holds.concerns(h, t) })
	d.holds.eachOwnRule(h, func(r *model.BoundRule) {
		if r.Pods.Matches(&d.labels) {
			ties = append(ties, tie{counter: d.rules.counterOf(r), most: mostUnder(r), ofHolder: true, exception: model.ExceptionFor(r.Exception.Key, &d.labels)})
		}
	})
	return ties
}

// keepsOut reports whether a hold refuses a node to every class of a line that has some ties and needs at least so much.
func (x *HoldIndex) keepsOut(host *host, need *footprint, l *line, ties []tie) bool {
	for _, h := range x.all {
		if x.work.addVisits(1); !x.binds(h, need.applicant, l) {
			continue
		}
		if n := h.bySlot[host.slot]; n != nil && x.needs(h, n, need.requests) {
			return true
		}
		for _, t := range ties {
			if t.counter.topology.perNode() && h.bySlot[host.slot] == nil {
				continue
			}
			if x.concerns(h, t) && slices.Contains(x.crowded(h, t), t.counter.topology.domainOf[host.slot]) {
				return true
			}
		}
	}
	return false
}
