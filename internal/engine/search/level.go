package search

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// Emptying nodes and evening them out are opposites. So the first moves only pods that pack, the second
// only those that do not, and neither can undo the other.

// Emptyings yields steps that each move all the occupants of a node to nodes that already have pods
// which pack. It searches until it is told to stop. The caller may make a step before it asks for the next.
func (sh *Shifter) Emptyings(stop func() bool) iter.Seq[[]Relocation] {
	return func(yield func([]Relocation) bool) {
		for step := range sh.directly(sh.rehearse(sh.emptyingRound(stop)), sh.costless) {
			// A waiting pod may have come to the node since the search.
			if len(step) == len(Occupants(sh.state, step[0].Pod.Node)) && !yield(step) {
				return
			}
		}
	}
}

// emptyingRound tries each node once, those that take the fewest moves first, but none that it has
// added to. The caller must make each step.
func (sh *Shifter) emptyingRound(stop func() bool) iter.Seq[[]Relocation] {
	return func(yield func([]Relocation) bool) {
		s := sh.state
		nodes := sh.packedNodes()
		inUse, filled := s.Nodes.Only(slices.Values(nodes)), map[string]bool{}
		for _, node := range nodes {
			if stop() {
				return
			}
			pods, others := Occupants(s, node), s.Nodes.Without(inUse, node)
			if filled[node] || len(pods) > MaxStep || slices.ContainsFunc(pods, func(p *placement.Pod) bool { return !s.Scheduler.Packs(p) || !sh.movable(p) || wouldStartOver(s, p) }) {
				continue
			}
			slices.SortStableFunc(pods, func(a, b *placement.Pod) int { return cmp.Compare(s.Nodes.LoadOf(b), s.Nodes.LoadOf(a)) })
			step := sh.attempt(func() bool {
				return !slices.ContainsFunc(pods, func(p *placement.Pod) bool { return !sh.relocate(p, others, sh.costless) })
			})
			if step != nil && !yield(step) {
				return
			}
			for _, m := range step {
				inUse, filled[m.Node] = others, true
			}
		}
	}
}

// wouldStartOver reports whether a pod belongs to a job or has a time limit. It will leave its node by
// itself, and tidiness is not worth the work that it has done.
func wouldStartOver(s *placement.State, p *placement.Pod) bool {
	return p.Spec.TimeLimit() > 0 || p.Group != "" && s.ExpectedToEnd(p)
}

// packedNodes returns the nodes with an occupant that packs and is not leaving, by their number of occupants.
func (sh *Shifter) packedNodes() (nodes []string) {
	s, counts := sh.state, map[string]int{}
	if !slices.ContainsFunc(slices.Collect(s.Profiles("")), func(p *placement.Profile) bool { return p.Rules.Pack }) {
		return nil
	}
	staysPacked := func(p *placement.Pod) bool { return p.Move == nil && s.Scheduler.Packs(p) }
	for n := range s.Nodes.From("") {
		if pods := Occupants(s, n.Name()); slices.ContainsFunc(pods, staysPacked) {
			nodes, counts[n.Name()] = append(nodes, n.Name()), len(pods)
		}
	}
	s.Work.ChargeScan(s.Pods.Len())
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	return nodes
}

// EvensOut reports whether a pod would leave another node less full of a resource than its own is now.
func EvensOut(s *placement.State, p *placement.Pod, node string, resource model.ResourceName) bool {
	amount, from, to := p.Request(resource), s.Nodes.FillOf(p.Node, resource), s.Nodes.FillOf(node, resource)
	return amount > 0 && to.Capacity > 0 && to.Plus(amount).Compare(from) < 0
}

// Evenings yields moves that even out a resource, one to a step. It searches until it is told to stop.
// The caller may make a step before it asks for the next.
func (sh *Shifter) Evenings(resource model.ResourceName, stop func() bool) iter.Seq[[]Relocation] {
	return sh.directly(sh.rehearse(sh.eveningRound(resource, stop)), sh.evensOut(resource))
}

func (sh *Shifter) evensOut(resource model.ResourceName) func(Relocation) bool {
	return func(m Relocation) bool { return EvensOut(sh.state, m.Pod, m.Node, resource) && sh.costless(m) }
}

// eveningRound takes each move from the fullest node that has one. The caller must make each.
func (sh *Shifter) eveningRound(resource model.ResourceName, stop func() bool) iter.Seq[[]Relocation] {
	return func(yield func([]Relocation) bool) {
		e := sh.newEvening(resource)
		// One that has no move now is left to the next round.
		for sources := slices.Clone(e.fills); len(sources) > 0 && !stop(); {
			from := sh.state.Nodes.FillOf(sources[len(sources)-1].Node, resource)
			sources = sources[:len(sources)-1]
			if step := sh.attempt(func() bool { return e.moveOneFrom(from) }); step != nil {
				if !yield(step) {
					return
				}
				e.refresh(step[0].Node)
				from = e.refresh(from.Node)
				at, _ := slices.BinarySearchFunc(sources, from, placement.Fill.Compare)
				sources = slices.Insert(sources, at, from)
			}
		}
	}
}

// An evening is one round of evening out a resource.
type evening struct {
	*Shifter
	resource model.ResourceName
	// fills has the live nodes with the resource, and index their places in it.
	fills []placement.Fill
	index map[string]int
	mean  float64
	// tooLarge is the least amount that would leave every node as full as a source was. Later
	// sources are no fuller.
	tooLarge quantity.Amount
}

func (sh *Shifter) newEvening(resource model.ResourceName) *evening {
	e := &evening{Shifter: sh, resource: resource, index: map[string]int{}, tooLarge: quantity.Max}
	var used, capacity float64
	for n := range sh.state.Nodes.From("") {
		if f := sh.state.Nodes.FillOf(n.Name(), resource); f.Capacity > 0 && !n.Lost() {
			e.fills, used, capacity = append(e.fills, f), used+float64(f.Used), capacity+float64(f.Capacity)
		}
	}
	e.mean = used / capacity
	slices.SortStableFunc(e.fills, placement.Fill.Compare)
	for i, f := range e.fills {
		e.index[f.Node] = i
	}
	return e
}

func (e *evening) refresh(node string) placement.Fill {
	e.fills[e.index[node]] = e.state.Nodes.FillOf(node, e.resource)
	return e.fills[e.index[node]]
}

// moveOneFrom begins with the pod that brings its node nearest to the mean.
func (e *evening) moveOneFrom(from placement.Fill) bool {
	s := e.state
	pods := slices.DeleteFunc(s.Nodes.PodsOn(from.Node), func(p *placement.Pod) bool {
		return p.Request(e.resource) == 0 || s.Scheduler.Packs(p) || !e.movable(p) || wouldStartOver(s, p)
	})
	// The conversion keeps the compiler from fusing two operations, which only some processors do.
	excess := float64(from.Used) - float64(e.mean*float64(from.Capacity))
	miss := func(p *placement.Pod) float64 { return math.Abs(float64(p.Request(e.resource)) - excess) }
	slices.SortStableFunc(pods, func(a, b *placement.Pod) int { return cmp.Compare(miss(a), miss(b)) })

	sound := e.evensOut(e.resource)
	tried := map[likeness]bool{}
	for _, p := range pods {
		amount := p.Request(e.resource)
		if amount >= e.tooLarge || tried[likenessOf(p)] {
			continue
		}
		tried[likenessOf(p)] = true
		emptiest, all := e.destinations(from, amount)
		if all == nil {
			e.tooLarge = amount
		} else if e.relocate(p, s.Nodes.Only(slices.Values(emptiest)), sound) || e.relocate(p, s.Nodes.Only(slices.Values(all)), sound) {
			return true
		}
	}
	return false
}

// destinations returns the nodes that an amount would leave less full than a source, and the least full of those.
func (e *evening) destinations(from placement.Fill, amount quantity.Amount) (emptiest, all []string) {
	least := from
	for _, f := range e.fills {
		if f = f.Plus(amount); f.Compare(from) >= 0 {
			continue
		}
		if all = append(all, f.Node); f.Compare(least) < 0 {
			least, emptiest = f, emptiest[:0]
		}
		if f.Compare(least) == 0 {
			emptiest = append(emptiest, f.Node)
		}
	}
	e.state.Work.ChargeScan(len(e.fills))
	return emptiest, all
}
