package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// A VictimFinder says which placed pods a pending pod would have to evict from each node.
// It only guides a search for victims: whether the node then admits the pod is decided as
// for any other.
type VictimFinder struct {
	scheduler *Scheduler
	pod       *Pod
	warrant   *Warrant
	// byName says that some rule tells pods of one template apart.
	byName bool

	shortages []shortage // scratch for shortagesOn
}

// An EvictionCost is what evicting some victims costs: their top priority, then how many of them go
// beyond a budget, then their number, and then how many of them find no other node, as which those of a cohort count.
type EvictionCost struct {
	Priority                  int32
	OverBudget, Pods, Waiting int
}

// Compare orders costs, the lowest first.
func (t EvictionCost) Compare(other EvictionCost) int {
	if t.Priority != other.Priority {
		return cmp.Compare(t.Priority, other.Priority)
	}
	return cmp.Or(t.OverBudget-other.OverBudget, t.Pods-other.Pods, t.Waiting-other.Waiting)
}

// NewVictimFinder starts on a pod. While the finder is in use, pods may be removed from
// the state and put back, but nothing else may change.
func (s *Scheduler) NewVictimFinder(p *Pod, w *Warrant) *VictimFinder {
	f := &VictimFinder{scheduler: s, pod: p, warrant: w}
	f.shortages = make([]shortage, 0, len(p.Spec.Requests))
	s.withDecision(hardRules, p, nil, func(d *decision) {
		f.byName = slices.ContainsFunc(d.checks, func(c check) bool {
			return c.yieldsToEviction() && (c.guard != nil && c.guard.byName || c.guard == nil && c.NamesPods)
		})
	})
	return f
}

// A shortage is an amount of a resource that must be freed.
type shortage struct {
	resource model.ResourceName
	amount   int64
}

func (s shortage) freedBy(spec *model.Spec) int64 {
	return int64(model.AmountOf(spec.Requests, s.resource))
}

// shortagesOn returns what a node lacks for the pod. It is valid until the next call.
func (f *VictimFinder) shortagesOn(slot int) []shortage {
	usage, shortages := f.scheduler.nodes.hosts.items[slot].usage, f.shortages[:0]
	for _, r := range f.pod.Spec.Requests {
		if free := usage.Free(r.Name); free < r.Amount {
			// An overfilled node's free amount is negative, and the difference may not fit.
			short := uint64(r.Amount) - uint64(free)
			shortages = append(shortages, shortage{r.Name, int64(min(short, math.MaxInt64))})
		}
	}
	return shortages
}

// yieldsToEviction reports whether evicting pods can make the check pass.
func (c *check) yieldsToEviction() bool { return c.guard != nil || c.hasCeiling() }

// A remedy is a way to make a check pass in a domain: of some pods there, all but a number go.
type remedy struct {
	pods    podFilter
	mayStay int64
	// unsure says that all that is known is that one of them goes.
	unsure bool
}

// excess returns how many of some number of the pods must go, at least.
func (r *remedy) excess(pods int64) int64 {
	if r.unsure {
		return 1
	}
	return pods - r.mayStay
}

// remedies returns the ways to make a check pass, of which any one will do.
func (d *decision) remedies(c *check) []remedy {
	if c.guard == nil {
		return []remedy{{pods: d.pods.filter(c.Pods), mayStay: d.ceiling(c) - int64(c.self)}}
	}
	// Which of the rules behind such a guard is in the way differs from domain to domain.
	unsure := c.guard.max > 0 && c.guard.exceptions != nil
	carriers := remedy{pods: d.rules.carriersBehind(*c), unsure: unsure}
	if c.guard.max == 0 {
		return []remedy{carriers}
	}
	// Either all who carry the limit go, or the domain gets room under it.
	return []remedy{carriers, {d.pods.filter(c.guard.counter.pods.selector), int64(c.guard.max) - 1, unsure}}
}

// carriersBehind picks the pods that take part in a guard's check. The filter outlives the
// decision, so it has its own copy of the check.
func (x *ruleIndex) carriersBehind(c check) podFilter {
	g, has := c.guard, func(p *Pod) bool { return x.ruleBehind(&c, p, nil) != nil }
	all := func(yield func(*Pod) bool) {
		for t := range g.templates {
			x.work.addVisits(len(t.placed))
			for _, p := range t.placed {
				if has(p) && !yield(p) {
					return
				}
			}
		}
	}
	return podFilter{fmt.Sprintf("carriers of %#v, max %d, but %q=%v", g.counter.key, g.max, g.exceptKey, c.exception), has, all}
}

// A blockage is pods of which enough must go to make up for a shortage.
type blockage struct {
	pods []*Pod
	shortage
}

// ruleBlockage returns those of the pods by which a check refuses a node that pass a test,
// and how many must go.
func (f *VictimFinder) ruleBlockage(d *decision, c *check, slot int, test func(*Pod) bool) blockage {
	remedies, nodes := d.remedies(c), d.nodes.inDomainOf(c.anyCounter(), slot)
	if remedies[0].unsure {
		return d.exceptedBlockage(c, slot, nodes, test)
	}
	fewest, visits := int64(math.MaxInt32), 0
	// A zone has many nodes, and few of them may have any such pod.
	var occupied bitset.Set
	for _, r := range remedies {
		census, pods := f.scheduler.censusOf(r.pods, f.warrant.scope), int64(0)
		for slot := range nodes.All() {
			if census.counts[slot] > 0 {
				occupied.Put(slot, true)
				pods, visits = pods+int64(census.counts[slot]), visits+len(d.nodes.hosts.items[slot].pods)
			}
		}
		fewest = min(fewest, r.excess(pods))
	}
	d.work.addScan(visits)
	pods := d.nodes.podsOnAny(occupied, func(p *Pod) bool {
		return test(p) && slices.ContainsFunc(remedies, func(r remedy) bool { return r.pods.has(p) })
	})
	// Every pod takes one of this resource, so it stands for a number of pods.
	return blockage{slices.Collect(pods), shortage{model.PodsResource, fewest * int64(quantity.One)}}
}

// exceptedBlockage is ruleBlockage for a limit's guard with exceptions. Each rule that closes
// the domain must give way, so it takes the first.
func (d *decision) exceptedBlockage(c *check, slot int, nodes bitset.Set, test func(*Pod) bool) blockage {
	g, domain := c.guard, c.guard.counter.topology.domainOf[slot]
	e := g.closing(domain, c.exception)
	pods := slices.Collect(d.nodes.podsOnAny(nodes, func(p *Pod) bool {
		return test(p) && (d.pods.Matches(g.counter.pods.selector, p) && !d.pods.Matches(e.exempted.pods.selector, p) ||
			d.rules.ruleBehind(c, p, func(r *model.BoundRule) bool { return r.Exception == e.Exception }) != nil)
	}))
	d.work.addScan(len(pods))
	fewest := min(g.exceptions.inDomain[domain].counts[e], g.counter.counts[domain]-e.exempted.counts[domain]+1-g.max)
	return blockage{pods, shortage{model.PodsResource, int64(fewest) * int64(quantity.One)}}
}

// Blockers is pods of which at least some number must go before a node admits the pod.
type Blockers struct {
	// Pods has those that help most first, and of equals the lowest and youngest.
	Pods    []*Pod
	AtLeast int
}

// BlockersOn returns what stands in the way on a node, in pods that may be evicted
// and that pass a test. It returns false if evicting all those would not do.
func (f *VictimFinder) BlockersOn(node string, allowed func(*Pod) bool) (blockers []Blockers, possible bool) {
	h, possible := f.scheduler.nodes.host(node), true
	f.scheduler.withDecision(hardRules, f.pod, nil, func(d *decision) {
		mayGo := func(p *Pod) bool {
			return p.Spec.Priority() < f.warrant.Below && allowed(p) && f.warrant.PriorityOf(p) < f.warrant.Below
		}
		var blockages []blockage
		if shortages := f.shortagesOn(h.slot); len(shortages) > 0 {
			pods := slices.DeleteFunc(slices.Clone(h.pods), func(p *Pod) bool { return !mayGo(p) })
			for _, short := range shortages {
				blockages = append(blockages, blockage{pods, short})
			}
			d.work.addScan(len(shortages) * len(h.pods))
		}
		for i := range d.checks {
			switch c := &d.checks[i]; {
			case !d.refuses(c, h):
			case c.overrun != nil:
				blockages = append(blockages, f.quotaBlockage(c.overrun, mayGo))
			case c.yieldsToEviction():
				blockages = append(blockages, f.ruleBlockage(d, c, h.slot, mayGo))
			default:
				possible = false
			}
		}
		for _, o := range blockages {
			b := o.blockers()
			blockers, possible = append(blockers, b), possible && b.AtLeast > 0
		}
	})
	return blockers, possible
}

// blockers leaves AtLeast 0 if the pods are not enough.
func (o blockage) blockers() (b Blockers) {
	// Sorting a zone's pods is far quicker with what it compares at hand.
	type blocker struct {
		pod      *Pod
		frees    int64
		priority int32
		id       uint64
	}
	sorted := make([]blocker, 0, len(o.pods))
	for _, p := range o.pods {
		if frees := o.freedBy(p.Spec); frees > 0 {
			sorted = append(sorted, blocker{p, frees, p.Spec.Priority(), p.ID})
		}
	}
	slices.SortFunc(sorted, func(x, y blocker) int {
		if x.frees == y.frees && x.priority == y.priority {
			return cmp.Compare(y.id, x.id)
		}
		return cmp.Or(cmp.Compare(y.frees, x.frees), cmp.Compare(x.priority, y.priority))
	})
	b.Pods = make([]*Pod, len(sorted))
	for i, next := range sorted {
		b.Pods[i] = next.pod
		if o.amount -= next.frees; o.amount <= 0 && b.AtLeast == 0 {
			b.AtLeast = i + 1
		}
	}
	return b
}

// Admits reports whether a node admits the pod as things stand.
func (f *VictimFinder) Admits(node string) bool {
	return f.scheduler.ChooseAmong(NodeSet{f.scheduler.nodes.host(node).asSet()}, f.pod, nil) != ""
}

// Interchangeable reports whether evicting one placed pod does just what evicting
// another does.
func (f *VictimFinder) Interchangeable(a, b *Pod) bool {
	tasks := f.scheduler.tasks
	return a == b || !f.byName && a.template == b.template && a.host == b.host && a.Pin == b.Pin && a.Adopted == b.Adopted && a.Cohort == b.Cohort &&
		tasks.Ready(tasks.Of(a)) == tasks.Ready(tasks.Of(b))
}
