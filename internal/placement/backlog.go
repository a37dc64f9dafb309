package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A backlog sums up what the waiting pods that are due a try could want, so that a newcomer
// which wants none of it need not wait for them. It errs on the side of too much.
type backlog struct {
	minPriority int32
	// classes and lists have become due since the rest was worked out.
	classes []*class
	lists   []*waitlist

	// nodes is where any of the pods could go, and wanted where any could take each resource.
	nodes  bitset.Set
	wanted map[model.ResourceName]bitset.Set
	// counted has the pods that their rules count: true unless every such rule is per node.
	counted map[*podSet]bool
	// claims has the resources that have been taken in, by the key of the pods' reach.
	claims map[string][][]model.Resource
}

// Untried reports whether a pending pod has yet to be tried, or been woken since.
func (q *Queue) Untried(p *Pod) bool { return p.class.list == nil }

// due reports whether a pending pod may be in the backlog.
func (b *backlog) due(p *Pod) bool {
	return p.class != nil && p.class.queueKey.Priority >= b.minPriority && (p.class.list == nil || p.class.list.isOpen())
}

// backlogFrom returns the backlog of pods of at least a priority, apart from the newcomer's own class.
func (q *Queue) backlogFrom(minPriority int32, own *class) *backlog {
	q.deliver()
	b := q.backlog
	if b == nil || b.minPriority != minPriority {
		b = &backlog{
			minPriority: minPriority, nodes: make(bitset.Set, len(q.nodes.all)), wanted: map[model.ResourceName]bitset.Set{},
			counted: map[*podSet]bool{}, claims: map[string][][]model.Resource{},
		}
		for _, c := range q.awake.classes {
			if c.list == nil {
				b.classes = append(b.classes, c)
			} else {
				b.lists = append(b.lists, c.list)
			}
		}
	}
	// It is not kept half made, should the work be stopped.
	q.backlog = nil
	for _, list := range b.lists {
		list.classes.each(func(c *class) { b.classes = append(b.classes, c) })
	}
	ownIsDue := false
	for _, c := range b.classes {
		switch q.work.addVisits(visitsPerCount); {
		case c == own:
			ownIsDue = true
		case c.queueKey.Priority < minPriority || q.classes[c.key] != c:
		case c.key.gang == 0:
			q.claim(b, c.key.template)
		default:
			for _, p := range c.pods {
				q.claim(b, p.template)
			}
		}
	}
	if b.classes, b.lists, q.backlog = nil, nil, b; ownIsDue {
		b.classes = append(b.classes, own)
	}
	return b
}

// claim adds to a backlog what a template's pods could want.
func (q *Queue) claim(b *backlog, t *template) {
	rules := q.templates.bindingOf(t).Rules
	for i := range rules {
		if r := &rules[i]; !r.Soft && r.Kind != v1.Cause_KIND_AFFINITY {
			set := q.rules.podSetOf(r)
			b.counted[set] = b.counted[set] || r.Spread != nil || !r.Counter.Topology.PerNode()
		}
	}
	reach, requests := q.templates.reachOf(t), t.spec.Requests
	q.work.addVisits(visitsPerCount * (1 + len(rules) + len(b.claims[reach.Key])))
	if slices.ContainsFunc(b.claims[reach.Key], func(other []model.Resource) bool {
		return slices.EqualFunc(requests, other, func(a, b model.Resource) bool { return a.Name == b.Name })
	}) {
		return
	}
	b.claims[reach.Key] = append(b.claims[reach.Key], requests)
	nodes := q.nodes.within(reach, requests)
	b.nodes.Or(nodes)
	for _, r := range requests {
		if b.wanted[r.Name] == nil {
			b.wanted[r.Name] = make(bitset.Set, len(b.nodes))
		}
		b.wanted[r.Name].Or(nodes)
	}
}

// within returns the nodes of a reach that have each of some resources at all.
func (x *NodeIndex) within(reach *model.NodeFilter, requests []model.Resource) bitset.Set {
	nodes := slices.Clone(x.passing(reach).nodes())
	for _, r := range requests {
		if r.Name != model.PodsResource {
			nodes.And(x.declaring(r.Name))
		}
	}
	return nodes
}

func (x *NodeIndex) declaring(name model.ResourceName) bitset.Set {
	x.work.addVisits(1 + len(x.all)/wordsPerVisit)
	nodes := make(bitset.Set, len(x.all))
	nodes.Include(x.declared[name])
	return nodes
}

// contested returns the nodes on which a pod could take something from the waiting pods of
// at least a priority that are due a try.
func (s *Scheduler) contested(p *Pod, minPriority int32) bitset.Set {
	b, nodes := s.queue.backlogFrom(minPriority, p.class), make(bitset.Set, len(s.nodes.all))
	for _, r := range p.Spec.Requests {
		shared := s.nodes.declaring(r.Name)
		shared.And(b.wanted[r.Name])
		nodes.Or(shared)
	}
	// A rule ties the two if it counts one of them, and binds the other.
	tied, everywhere := false, false
	for _, set := range s.rules.podSetsOf(p) {
		wide, counted := b.counted[set]
		tied, everywhere = tied || counted, everywhere || wide
	}
	for _, c := range s.decide(p, hardRules).checks {
		if c.guard != nil && c.guard.max == 0 || c.guard == nil && (!c.hasCeiling() || !c.IsCap()) {
			continue
		}
		counter := c.anyCounter()
		if everywhere || tied && counter.topology.perNode() {
			continue
		}
		for other := range s.pods.Select(counter.pods.selector, Pending) {
			if other.class != p.class && b.due(other) {
				tied, everywhere = true, !counter.topology.perNode()
				break
			}
		}
	}
	if everywhere {
		return s.nodes.all
	} else if tied {
		nodes.Or(b.nodes)
	}
	return nodes
}

// ChooseAhead is Choose for a new pod that the waiting pods of at least a priority should go
// before, while they have yet to be tried. It reports whether the pod can have the node
// without taking anything from them.
func (s *Scheduler) ChooseAhead(p *Pod, minPriority int32) (node string, uncontested bool) {
	if node = s.Choose(p); node == "" {
		return "", false
	}
	contested := s.contested(p, minPriority)
	if !contested.Has(s.nodes.host(node).slot) {
		return node, true
	}
	// Another node will do if only its load is worse, since the backlog is about to change the loads.
	best, other := p.Detached(), p.Detached()
	best.Node, other.Node = node, s.ChooseAmong(NodeSet{without(s.nodes.all, contested)}, p, nil)
	if other.Node != "" && s.Evaluate(other).Compare(s.Evaluate(best).Score) >= 0 {
		return other.Node, true
	}
	return node, false
}

// MaySearchAhead is ChooseAhead for a pending preemptor or gang, whose nodes take a search to find.
func (s *Scheduler) MaySearchAhead(first *Pod) bool {
	pods := []*Pod{first}
	if first.Gang != 0 {
		pods = s.queue.GangOf(first)
	}
	seen := map[classKey]bool{}
	for _, p := range pods {
		if key := s.queue.ownKey(p); !seen[key] {
			seen[key] = true
			nodes := s.nodes.within(s.templates.reachOf(p.template), p.Spec.Requests)
			if nodes.And(s.contested(p, first.Spec.Priority())); !nodes.Empty() {
				return false
			}
		}
	}
	return true
}
