package placement

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file guides the searches that move pods to make room. Whether a node then admits a pod is
// decided as for any other.

// Firsts returns the first pod of each class, asleep or not, in the order of their turns.
func (q *Queue) Firsts() []*Pod {
	q.refreshShares()
	classes := slices.SortedFunc(maps.Values(q.classes), func(a, b *class) int { return CompareWaiting(a.turn(), b.turn()) })
	q.work.addScan(len(classes) * bits.Len(uint(len(classes))))
	pods := make([]*Pod, len(classes))
	for i, c := range classes {
		pods[i] = c.pods[0]
	}
	return pods
}

// EnoughIsFree reports whether the live nodes together have free what some pods request together. If
// not, no moves can let them in.
func (x *NodeIndex) EnoughIsFree(pods []*Pod) bool {
	lacking := slices.Clone(pods[0].Spec.Requests)
	for _, p := range pods[1:] {
		model.AddRequests(lacking, p.Spec.Requests, 1)
	}
	x.work.addScan(len(pods) + x.Len())
	for slot := range without(x.all, x.lost).All() {
		for i, r := range lacking {
			lacking[i].Amount -= max(0, x.hosts.items[slot].usage.Free(r.Name))
		}
		if lacking = slices.DeleteFunc(lacking, func(r model.Resource) bool { return r.Amount <= 0 }); len(lacking) == 0 {
			return true
		}
	}
	// A pod that replaces another has that one's room as well.
	return slices.ContainsFunc(pods, func(p *Pod) bool { return p.Replaces != nil })
}

// AnyHasRoomFor reports whether some node has free what a spec requests. It makes no decision.
func (x *NodeIndex) AnyHasRoomFor(spec *model.Spec) bool { return !x.room.fitting(spec).Empty() }

// Without returns a set less one node.
func (x *NodeIndex) Without(nodes NodeSet, node string) NodeSet {
	x.work.addVisits(1 + len(nodes.slots)/wordsPerVisit)
	rest := slices.Clone(nodes.slots)
	rest.Put(x.host(node).slot, false)
	return NodeSet{rest}
}

// withDecisionToMove is withDecision for a pending pod, or for a placed one in a pending form.
func (s *Scheduler) withDecisionToMove(p *Pod, f func(*decision)) {
	self := s.pods.get(p.Namespace, p.Name)
	if self.Node == "" {
		self = nil
	}
	s.withDecision(hardRules, p, self, f)
}

// NodesToOpen returns those of some nodes that could admit a pod if other pods left, first those that
// lack the smallest part of what it requests. If hopeful is false, no moves of any kind would help.
func (s *Scheduler) NodesToOpen(p *Pod, among NodeSet) (nodes []string, hopeful bool) {
	type gap struct {
		node string
		part float64
	}
	var gaps []gap
	s.withDecisionToMove(p, func(d *decision) {
		open, supported := slices.Clone(among.slots), slices.Clone(among.slots)
		for i := range d.checks {
			if c := &d.checks[i]; c.kind == v1.Cause_KIND_AFFINITY || c.held != nil {
				d.refuse(c, supported)
			} else if !c.yieldsToEviction() {
				d.refuse(c, open)
			}
		}
		for slot := range open.All() {
			h := s.nodes.hosts.items[slot]
			part, largeEnough := h.partLacking(p.Spec.Requests)
			if hopeful = hopeful || largeEnough; largeEnough && supported.Has(slot) {
				gaps = append(gaps, gap{h.Name(), part})
			}
		}
		s.work.addScan(open.Len() + visitsPerLookup*len(gaps))
	})
	slices.SortFunc(gaps, func(a, b gap) int {
		if a.part != b.part {
			return cmp.Compare(a.part, b.part)
		}
		return strings.Compare(a.node, b.node)
	})
	for _, g := range gaps {
		nodes = append(nodes, g.node)
	}
	return nodes, hopeful
}

// partLacking returns the largest part of any request that is not free, and whether they would all
// fit if the node were empty.
func (h *host) partLacking(requests []model.Resource) (part float64, largeEnough bool) {
	for _, r := range requests {
		if free := h.usage.Free(r.Name); free < r.Amount {
			if model.AmountOf(h.capacity, r.Name) < r.Amount {
				return 0, false
			}
			part = max(part, 1-float64(free)/float64(r.Amount))
		}
	}
	return part, true
}

// An Obstruction is what keeps a pod off a node. AtLeast is 0 if nothing does.
type Obstruction struct {
	// AtLeast is how many pods must move.
	AtLeast int
	// First is the pod to begin with, and Elsewhere the nodes where it would be out of the way.
	First     *Pod
	Elsewhere NodeSet
}

// ObstructionOn returns a node's, in pods that pass a test. It returns false if moving all those would
// not do. The test must make no decision.
func (s *Scheduler) ObstructionOn(node string, p *Pod, movable func(*Pod) bool) (o Obstruction, possible bool) {
	h, possible := s.nodes.host(node), true
	// The test alone says who may go. The warrant only picks the census that counts them all.
	f := &VictimFinder{scheduler: s, pod: p, warrant: &Warrant{scope: s.pods.victimScopeOf(p)}}
	note := func(b blockage, here bitset.Set) {
		blockers := b.blockers()
		if possible = possible && blockers.AtLeast > 0; possible && blockers.AtLeast > o.AtLeast {
			o = Obstruction{blockers.AtLeast, b.leastThatHelpsMost(blockers), NodeSet{without(s.nodes.all, here)}}
		}
	}
	s.withDecisionToMove(p, func(d *decision) {
		for i := range d.checks {
			switch c := &d.checks[i]; {
			case !possible || !d.refuses(c, h):
			case c.yieldsToEviction():
				note(f.ruleBlockage(d, c, h.slot, movable), s.nodes.inDomainOf(c.anyCounter(), h.slot))
			default:
				possible = false
			}
		}
		if shortages := f.shortagesOn(h.slot); possible && len(shortages) > 0 {
			pods := slices.DeleteFunc(slices.Clone(h.pods), func(p *Pod) bool { return !movable(p) })
			for _, short := range shortages {
				note(blockage{pods, short}, h.asSet())
			}
			s.work.addScan(visitsPerLookup * len(shortages) * len(h.pods))
		}
	})
	return o, possible
}

// leastThatHelpsMost returns the smallest pod that is enough by itself, since that finds another node
// most easily. If there is none, it returns the largest.
func (o blockage) leastThatHelpsMost(b Blockers) *Pod {
	best := b.Pods[0]
	for _, p := range b.Pods {
		if frees := o.freedBy(p.Spec); frees >= o.amount && frees < o.freedBy(best.Spec) {
			best = p
		}
	}
	return best
}

// YieldsToMoves reports whether a hold is to make way for the moves that let a waiting pod in. That is the pod's
// own, and that of a pod which would go after it whatever the shares.
func (x *HoldIndex) YieldsToMoves(h *Hold, p *Pod) bool {
	if h == x.Of(p) || !x.InForce(h) || h.Priority() < p.Spec.Priority() {
		return true
	}
	return h.Priority() == p.Spec.Priority() && h.cameAfter(p.ID, x.templates.of(p).account.line)
}

// BeingCleared reports whether a hold in force is for moves, and a pod or task has yet to make way for it.
// Nothing on a lost node may ever do that, and a cordoned node is cleared in vain.
func (s *Scheduler) BeingCleared(h *Hold) bool {
	closed := func(n *claimedNode) bool { return n.host.Lost() || n.host.Object.GetCordoned() }
	if !h.Object.GetForMoves() || !s.holds.InForce(h) || slices.ContainsFunc(h.claims, closed) {
		return false
	}
	holder := s.holds.HolderOf(h)
	return slices.ContainsFunc(s.tasks.outgoingFor[podName{holder.Namespace, holder.Name}], func(t *Task) bool { return !s.tasks.OnLostNode(t) }) ||
		slices.ContainsFunc(h.claims, func(n *claimedNode) bool { return n.host.outgoing+n.host.leaving > 0 })
}

// Packs reports whether a pod's profile has the strategy PACK.
func (s *Scheduler) Packs(p *Pod) bool { return s.templates.bindingOf(s.templates.of(p)).Profile.Pack }

// LoadOf returns how much of its node a placed pod takes, in a unit that is only good for comparing.
func (x *NodeIndex) LoadOf(p *Pod) uint64 {
	alone := model.NewUsage(p.host.capacity)
	alone.Use(p.Spec.Requests, 1)
	return alone.LargestShare()
}

// A Fill is how much of one resource a node's pods use.
type Fill struct {
	Node           string
	Used, Capacity quantity.Amount
}

// FillOf returns a node's. For pods it is their number, whatever the node declares. Capacity is 0 for
// a node without the resource.
func (x *NodeIndex) FillOf(node string, resource model.ResourceName) Fill {
	h := x.host(node)
	if resource == model.PodsResource {
		return Fill{node, quantity.Amount(len(h.pods)) * quantity.One, quantity.One}
	}
	capacity := model.AmountOf(h.capacity, resource)
	return Fill{node, capacity - h.podUsage().Free(resource), capacity}
}

// Request returns how much a pod asks for of a resource.
func (p *Pod) Request(resource model.ResourceName) quantity.Amount {
	return model.AmountOf(p.Spec.Requests, resource)
}

// Plus returns the fill with some more in use.
func (f Fill) Plus(more quantity.Amount) Fill {
	f.Used += min(more, quantity.Max-f.Used)
	return f
}

// Compare orders fills by the share that is used, exactly.
func (f Fill) Compare(other Fill) int {
	high, low := bits.Mul64(uint64(f.Used), uint64(other.Capacity))
	otherHigh, otherLow := bits.Mul64(uint64(other.Used), uint64(f.Capacity))
	return cmp.Or(cmp.Compare(high, otherHigh), cmp.Compare(low, otherLow))
}

// ChargeScan counts as search steps a look at some pods or nodes, in a loop that the state does not
// see. No cache may change their number.
func (w *Work) ChargeScan(n int) { w.addScan(n) }
