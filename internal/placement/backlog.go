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
	// These have become due since the rest was worked out.
	pods    []*Pod
	classes []*class
	lists   []*waitlist

	// nodes is where any of the pods could go, and wanted where any could take each resource.
	nodes  bitset.Set
	wanted map[model.ResourceName]bitset.Set
	// counted has the pods that their rules count: true unless every such rule is per node.
	counted map[*podSet]bool
	// claims has them all, and claimsByReach the same by the key of their nodes.
	claims        []*claim
	claimsByReach map[string][]*claim
}

// A claim is the sum of what some pods ask for that can go to the same nodes.
type claim struct {
	reach *filteredNodes
	total []model.Resource
}

// Due reports whether a pending pod's class has yet to be tried, or may have come to fit since.
func (q *Queue) Due(p *Pod) bool {
	list := p.class.list
	return list == nil || list.isOpen() && list.untried(p.class)
}

// Failed reports whether a pending pod has been tried since anything that could help it.
func (q *Queue) Failed(p *Pod) bool {
	q.deliver()
	return !q.Due(p) && !p.class.postponed
}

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
			counted: map[*podSet]bool{}, claimsByReach: map[string][]*claim{},
		}
		q.awake.each(func(c *class) {
			if c.list == nil {
				b.classes = append(b.classes, c)
			} else {
				b.lists = append(b.lists, c.list)
			}
		})
	}
	// It is not kept half made, should the work be stopped.
	q.backlog = nil
	for _, list := range b.lists {
		list.each(func(c *class) { b.classes = append(b.classes, c) })
	}
	ownIsDue := false
	for _, c := range b.classes {
		switch q.work.addVisits(visitsPerCount); {
		case c == own:
			ownIsDue = true
		case c.queueKey.Priority < minPriority || q.classes[c.key] != c:
		case c.key.gang == 0:
			q.claim(b, c.key.template, len(c.pods))
		default:
			for _, p := range c.pods {
				q.claim(b, p.template, 1)
			}
		}
	}
	for _, p := range b.pods {
		if p.class != nil && p.class != own {
			q.claim(b, p.template, 1)
		}
	}
	if b.pods, b.classes, b.lists, q.backlog = nil, nil, nil, b; ownIsDue {
		b.classes = append(b.classes, own)
	}
	return b
}

// claim adds to a backlog what some pods of a template could want.
func (q *Queue) claim(b *backlog, t *template, pods int) {
	rules := q.templates.bindingOf(t).Rules
	for i := range rules {
		// A newcomer only helps an affinity, unless it ends the waiver for the first of a kind.
		if r := &rules[i]; !r.Soft && (r.Kind != v1.Cause_KIND_AFFINITY || r.NamesPods || q.pods.Matches(r.Pods, t.pending[0])) {
			set := q.rules.podSetOf(r)
			set.claimed = true
			b.counted[set] = b.counted[set] || r.DependsOnOthers() || !r.Counter.Topology.PerNode()
		}
	}
	reach, requests := q.templates.reachOf(t), t.spec.Requests
	claims := b.claimsByReach[reach.Key]
	q.work.addVisits(visitsPerCount * (1 + len(rules) + len(claims)))
	at := slices.IndexFunc(claims, func(c *claim) bool {
		return slices.EqualFunc(requests, c.total, func(a, b model.Resource) bool { return a.Name == b.Name })
	})
	if at >= 0 {
		model.AddRequests(claims[at].total, requests, pods)
		return
	}
	c := &claim{q.nodes.passing(reach), slices.Clone(requests)}
	model.AddRequests(c.total, requests, pods-1)
	b.claims, b.claimsByReach[reach.Key] = append(b.claims, c), append(claims, c)
	nodes := q.nodes.within(reach, requests)
	b.nodes.Or(nodes)
	for _, r := range requests {
		if b.wanted[r.Name] == nil {
			b.wanted[r.Name] = make(bitset.Set, len(b.nodes))
		}
		b.wanted[r.Name].Or(nodes)
	}
}

// leavesEnough reports whether a node, with some requests added, still has room for every pod
// of the backlog that could go there.
func (b *backlog) leavesEnough(h *host, requests []model.Resource, work *Work) bool {
	work.addVisits(len(b.claims) / 2)
	total := slices.Clone(requests)
	for _, c := range b.claims {
		if c.reach.has(h.slot) {
			if model.AddRequests(total, c.total, 1); !h.usage.Fits(total) {
				return false
			}
		}
	}
	return true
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

// contested returns the nodes on which a pod could take something from a backlog, and
// whether that could be anything but resources.
func (s *Scheduler) contested(p *Pod, b *backlog) (nodes bitset.Set, byRules bool) {
	nodes = make(bitset.Set, len(s.nodes.all))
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
		return s.nodes.all, true
	} else if tied {
		nodes.Or(b.nodes)
	}
	return nodes, tied
}

// ChooseAhead is Choose for a new pod that the waiting pods of at least a priority should go
// before, while they have yet to be tried. It reports whether the pod can have the node
// without taking anything from them.
func (s *Scheduler) ChooseAhead(p *Pod, minPriority int32) (node string, uncontested bool) {
	if node = s.Choose(p); node == "" {
		return "", false
	}
	contested, uncontested := s.judgeAhead(p, node, minPriority)
	if uncontested {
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

// Uncontested is ChooseAhead for a pod whose node is given.
func (s *Scheduler) Uncontested(p *Pod, node string) bool {
	_, uncontested := s.judgeAhead(p, node, p.Spec.Priority())
	return uncontested
}

func (s *Scheduler) judgeAhead(p *Pod, node string, minPriority int32) (contested bitset.Set, uncontested bool) {
	b, h := s.queue.backlogFrom(minPriority, nil), s.nodes.host(node)
	contested, byRules := s.contested(p, b)
	return contested, !contested.Has(h.slot) || !byRules && b.leavesEnough(h, p.Spec.Requests, s.work)
}

// MaySearchAhead is ChooseAhead for a pending preemptor or gang, whose nodes take a search to find.
func (s *Scheduler) MaySearchAhead(first *Pod) bool {
	pods := []*Pod{first}
	if first.Gang != 0 {
		pods = s.queue.GangOf(first)
	} else if first.class.pods[0] != first {
		return false
	}
	b, seen := s.queue.backlogFrom(first.Spec.Priority(), first.class), map[classKey]bool{}
	for _, p := range pods {
		if key := s.queue.ownKey(p); !seen[key] {
			seen[key] = true
			nodes := s.nodes.within(s.templates.reachOf(p.template), p.Spec.Requests)
			contested, _ := s.contested(p, b)
			if nodes.And(contested); !nodes.Empty() {
				return false
			}
		}
	}
	return true
}
