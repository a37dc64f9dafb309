package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Shrinker picks the placed pods that a group is to lose, one after the other. Until
// it is done with, nothing may change but that each pick is removed.
//
// This is choosing in reverse. It takes the pods on lost nodes, then those that are
// misplaced, then those on nodes where the group would put no new pod. Among those it
// narrows to the fullest domain of each hard spread and share, the fewest points and
// the fullest domain of each soft spread, and takes the node that the strategy would
// take last, and there the highest number.
type Shrinker struct {
	scheduler *Scheduler
	group     *Group
	// another is a new pod of the group, for which each pick is the worst choice.
	another Pod
	// members counts the group's pods on each node.
	members *model.BoundRule
	// occupied is the nodes that have any, but perhaps for the last pick, and closed those
	// that would take no new one. Both are nil until the first pick.
	occupied, closed bitset.Set
	last             int
	// remaining has the pods of the nodes that have been picked from, by number.
	remaining map[int][]*Pod
	// misplaced is the same for those pods, some of which may be valid by now.
	misplaced      map[int][]*Pod
	misplacedNodes bitset.Set
}

// NewShrinker starts on a group.
func (s *Scheduler) NewShrinker(g *Group) *Shrinker {
	members := &model.BoundRule{Rule: &model.Rule{}, Counted: g.members}
	members.Counter = model.CounterKey{Pods: members.Counted.String(), Topology: model.NewTopologyKey(nil, false)}
	return &Shrinker{scheduler: s, group: g, another: s.catalog.NewPod(g, g.FirstName()), members: members, remaining: map[int][]*Pod{}}
}

// Next returns the pod to remove now. The group must have a placed one.
func (x *Shrinker) Next() *Pod {
	if x.misplaced == nil {
		x.findMisplaced()
	}
	p := x.pick()
	// A removal may make other pods valid, which pick notices. It can break only an affinity.
	if x.scheduler.neededByPeers(p) {
		x.misplaced = nil
	}
	return p
}

// neededByPeers reports whether a hard affinity of the pod counts the pod itself, and with
// it gone would count too few for the others like it in its domain.
func (s *Scheduler) neededByPeers(p *Pod) bool {
	return slices.ContainsFunc(s.templates.bindingOf(p.template).Rules, func(r model.BoundRule) bool {
		if !r.IsHardAffinity() || !r.Pods.Matches(s.pods.labelsOf(p)) {
			return false
		}
		t := s.rules.termOf(&r)
		others := t.count(t.counter.topology.domainOf[p.slot]) - 1
		return others > 0 && others <= int64(r.Bound)
	})
}

func (x *Shrinker) pick() *Pod {
	for {
		slot, misplaced := x.worstNode()
		if !misplaced {
			return x.lastOn(slot)
		}
		pods := x.misplaced[slot]
		p := pods[len(pods)-1]
		x.misplaced[slot] = pods[:len(pods)-1]
		x.misplacedNodes.Put(slot, len(pods) > 1)
		if x.scheduler.Violations(p, WithAffinities) != nil {
			return p
		}
	}
}

func (x *Shrinker) findMisplaced() {
	x.misplaced, x.misplacedNodes = map[int][]*Pod{}, nil
	pods := x.scheduler.Misplaced(x.group, WithAffinities)
	slices.SortFunc(pods, CompareNumbers)
	for _, p := range pods {
		x.misplaced[int(p.slot)] = append(x.misplaced[int(p.slot)], p)
		x.misplacedNodes.Put(int(p.slot), true)
	}
}

func (x *Shrinker) lastOn(slot int) *Pod {
	pods, known := x.remaining[slot]
	if !known {
		pods = x.scheduler.members.On(x.group, x.scheduler.nodes.hosts.items[slot].Name())
		slices.SortFunc(pods, CompareNumbers)
	}
	for !pods[len(pods)-1].Stored() {
		pods = pods[:len(pods)-1]
	}
	x.remaining[slot] = pods
	return pods[len(pods)-1]
}

// worstNode also reports whether the node was picked for its misplaced pods.
func (x *Shrinker) worstNode() (slot int, misplaced bool) {
	s := x.scheduler
	s.trimIfDue()
	members := s.rules.counterOf(x.members)
	d := s.decide(&x.another, allRules)

	if x.occupied == nil {
		d.allowed.CopyFrom(s.nodes.all)
		members.net().removeAtLeast(1, d.allowed)
		x.occupied, x.closed = without(s.nodes.all, d.allowed), d.closedNodes()
	} else {
		x.occupied.Put(x.last, members.net().atLeast(1, x.last))
	}
	d.best.CopyFrom(x.occupied)
	if !d.narrowTo(s.nodes.lost) {
		if misplaced = d.narrowTo(x.misplacedNodes); !misplaced {
			d.narrowTo(x.closed)
		}
	}

	for i := range d.checks {
		if c := &d.checks[i]; c.kind == v1.Cause_KIND_SPREAD || c.kind == v1.Cause_KIND_LIMIT && c.BoundRule != nil && c.Percent > 0 {
			d.ranker.keepFullest(&c.term, d.best)
		}
	}
	for i := range d.weights {
		if w := &d.weights[i]; w.BoundRule != nil && w.Pods.Matches(&d.labels) {
			w.selfCounted = 1
		}
	}
	if len(d.weights) > 0 {
		d.ranker.scoreWeights(d.weights, d.best)
		d.ranker.scores.KeepHighest()
	}
	for i := range d.softSpreads {
		d.ranker.keepFullest(&d.softSpreads[i], d.best)
	}
	x.last = s.nodes.firstOf(d.order().reversed(), d.best)
	return x.last, misplaced
}

// narrowTo keeps only some nodes in d.best, unless that would leave none.
func (d *decision) narrowTo(nodes bitset.Set) (narrowed bool) {
	if nodes.Empty() {
		return false
	}
	d.scratch.CopyFrom(d.best)
	if d.scratch.And(nodes); d.scratch.Empty() {
		return false
	}
	d.best.CopyFrom(d.scratch)
	return true
}

// closedNodes returns the nodes that refuse the pod by a label, a taint or a cordon.
func (d *decision) closedNodes() bitset.Set {
	d.allowed.CopyFrom(d.nodes.all)
	for i := range d.checks {
		switch c := &d.checks[i]; c.kind {
		case v1.Cause_KIND_NODE_SELECTOR, v1.Cause_KIND_CORDON, v1.Cause_KIND_TAINT, v1.Cause_KIND_UNLABELED:
			d.refuse(c, d.allowed)
		}
	}
	return without(d.nodes.all, d.allowed)
}
