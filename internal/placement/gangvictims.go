package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Surroundings says how placed pods bear on a gang that may evict some of them. It is made before any has gone.
type Surroundings struct {
	scheduler *Scheduler
	warrant   *Warrant
	oneKind   bool
	// usable is where some pod of the gang could go if pods left, and held where a hold refuses one.
	usable, held bitset.Set
	// counted has the pods that its rules count beyond one node, and needed those that its affinities do.
	counted, needed []selector.Selector
	// guarded says that a guard reaches it from other nodes.
	guarded bool
}

// Surroundings must be called while none of the gang is placed.
func (gang *Gang) Surroundings(w *Warrant) *Surroundings {
	s := gang.scheduler
	r := &Surroundings{
		scheduler: s, warrant: w, oneKind: len(gang.Kinds) == 1, usable: make(bitset.Set, len(s.nodes.all)),
	}
	unheld, seen := slices.Clone(s.nodes.all), map[string]bool{}
	note := func(list *[]selector.Selector, key string, pods selector.Selector) {
		if !seen[key] {
			seen[key], *list = true, append(*list, pods)
		}
	}
	for _, k := range gang.Kinds {
		d, nodes := s.decide(k.pods[0], hardRules), slices.Clone(s.nodes.all)
		for i := range d.checks {
			switch c := &d.checks[i]; {
			case c.isOfNodeAlone():
				d.refuse(c, nodes)
			case c.kind == v1.Cause_KIND_HELD:
				d.refuse(c, unheld)
			case c.counts() && (c.dependsOnOthers() || !c.anyCounter().topology.perNode()):
				pods := c.anyCounter().pods
				note(&r.counted, "counted "+pods.key, pods.selector)
				if r.guarded = r.guarded || c.guard != nil; c.kind == v1.Cause_KIND_AFFINITY {
					note(&r.needed, "needed "+pods.key, pods.selector)
				}
			}
		}
		r.usable.Or(nodes)
	}
	r.held = without(s.nodes.all, unheld)
	return r
}

func (r *Surroundings) anyRemote() bool { return r.counted != nil || r.warrant.overrun != nil }

// Plain reports whether the gang's pods are alike, and each node takes so many whatever the others do. No
// choice of a node can then turn out to be a poor one.
func (r *Surroundings) Plain() bool { return r.oneKind && !r.anyRemote() }

// Remote reports whether a pod, stored or not, may bear on those of the gang that are on other nodes than its own.
func (r *Surroundings) Remote(p *Pod) bool {
	return r.warrant.ForQuota(p) || r.anyMatches(r.counted, p) || r.guarded && slices.ContainsFunc(r.scheduler.RulesOf(p), func(rule model.BoundRule) bool {
		return rule.IsInvariant() && !rule.Counter.Topology.PerNode()
	})
}

func (r *Surroundings) anyMatches(selectors []selector.Selector, p *Pod) bool {
	return slices.ContainsFunc(selectors, func(pods selector.Selector) bool { return r.scheduler.pods.Matches(pods, p) })
}

// Victims returns all that the warrant covers and whose going might help, as units. The lowest priorities are first, and
// then they go node by node from the one with the fewest, so that the first few clear whole nodes. It leaves the pods
// that an affinity of the gang counts.
func (r *Surroundings) Victims() [][]*Pod {
	type victim struct {
		pod       *Pod
		priority  int32
		neighbors int
	}
	s, w := r.scheduler, r.warrant
	nodes := r.usable
	if r.anyRemote() {
		nodes = s.nodes.all
	}
	var victims []victim
	for slot := range without(nodes, r.held).All() {
		first, neighbors, pods := len(victims), 0, s.nodes.hosts.items[slot].pods
		for _, p := range pods {
			if priority := w.PriorityOf(p); priority < w.Below && (r.usable.Has(slot) || r.Remote(p)) {
				victims, neighbors = append(victims, victim{pod: p, priority: priority}), neighbors+w.Weight(p)
			}
		}
		for i := first; i < len(victims); i++ {
			victims[i].neighbors = neighbors
		}
		s.work.visitOrStop(visitsPerLookup * len(pods))
	}
	slices.SortFunc(victims, func(a, b victim) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), a.neighbors-b.neighbors, cmp.Compare(a.pod.Node, b.pod.Node), cmp.Compare(b.pod.ID, a.pod.ID))
	})
	pods := make([]*Pod, len(victims))
	for i, v := range victims {
		pods[i] = v.pod
	}
	return slices.DeleteFunc(w.Units(pods), func(unit []*Pod) bool {
		return slices.ContainsFunc(unit, func(p *Pod) bool { return r.anyMatches(r.needed, p) })
	})
}
