package placement

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A PodIndex holds the pods, and finds them by name and by label.
type PodIndex struct {
	work      *Work
	catalog   *Catalog
	templates *templateIndex

	byName *btree.BTreeG[*Pod]
	// hint is the path to the last pod used. The next is mostly it or a neighbour.
	hint btree.PathHint
	// replacers has the pods that replace or copy another, by the other's id.
	replacers  map[uint64]*Pod
	pending    int
	priorities btree.Map[int32, int] // how many placed pods have each
	cohorts    cohortIndex

	lookupKey Pod             // scratch for get
	labels    selector.Labels // scratch for labelsOf
}

func newPodIndex(work *Work, catalog *Catalog, templates *templateIndex) *PodIndex {
	return &PodIndex{
		work: work, catalog: catalog, templates: templates, replacers: map[uint64]*Pod{}, cohorts: newCohortIndex(),
		byName: btree.NewBTreeGOptions(func(a, b *Pod) bool { return ComparePods(a, b) < 0 }, btree.Options{NoLocks: true}),
	}
}

func (x *PodIndex) get(namespace, name string) *Pod {
	x.work.addVisits(visitsPerLookup)
	x.lookupKey.Namespace, x.lookupKey.Name = namespace, name
	p, _ := x.byName.GetHint(&x.lookupKey, &x.hint)
	return p
}

// Len returns the number of pods, placed or not.
func (x *PodIndex) Len() int { return x.byName.Len() }

// PendingCount returns the number of pods that have no node.
func (x *PodIndex) PendingCount() int { return x.pending }

// AnyBelow reports whether any placed pod has a priority below the given one.
func (x *PodIndex) AnyBelow(priority int32) bool {
	lowest, _, found := x.priorities.Min()
	return found && lowest < priority
}

// From yields the pods from the given one on, by namespace and name.
func (x *PodIndex) From(namespace, name string) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		x.byName.Ascend(&Pod{PodRecord: PodRecord{Namespace: namespace, Name: name}}, func(p *Pod) bool {
			x.work.addVisits(1)
			return yield(p)
		})
	}
}

// Matches reports whether a pod selector selects the pod.
func (x *PodIndex) Matches(pods selector.Selector, p *Pod) bool {
	labels := x.labelsOf(p)
	x.work.addVisits(pods.CostOn(labels))
	return pods.Matches(labels)
}

// labelsOf returns what selectors see of a pod. It is valid until the next call.
func (x *PodIndex) labelsOf(p *Pod) *selector.Labels {
	x.labels = selector.Labels{
		Name: p.Name, Namespace: p.Namespace, Group: p.Group,
		Own: p.Spec.Labels(), OfNamespace: x.catalog.NamespaceLabels(p.Namespace),
	}
	return &x.labels
}

// OfProfile returns the pods that use a profile, in no particular order.
func (x *PodIndex) OfProfile(name string) []*Pod {
	var pods []*Pod
	for _, t := range x.templates.ofProfile(name) {
		pods = append(append(pods, t.placed...), t.pending...)
	}
	x.work.addVisits(len(pods))
	return pods
}

// UsingNamespaceLabel returns the first group, or else pod, of a namespace whose own
// rules compare with one of its labels, or nil.
func (x *PodIndex) UsingNamespaceLabel(namespace, label string) Object {
	uses := func(spec *model.Spec) bool {
		return slices.Contains(spec.RelativeKeys(), selector.NamespacePrefix+label)
	}
	for g := range x.catalog.Groups(namespace, "") {
		if g.Namespace != namespace {
			break
		} else if uses(g.Spec) {
			return g
		}
	}
	var pods []*Pod
	for _, t := range x.templates.inNamespace(namespace) {
		if uses(t.spec) {
			pods = append(append(pods, t.placed...), t.pending...)
		}
	}
	if x.work.addVisits(len(pods)); pods == nil {
		return nil
	}
	return slices.MinFunc(pods, ComparePods)
}

// Replaced returns the pod that p is to replace or is a copy of, if it exists
// and has not joined a group since.
func (x *PodIndex) Replaced(p *Pod) *Pod {
	if p.Replaces == nil {
		return nil
	}
	if old := x.get(p.Replaces.GetNamespace(), p.Replaces.GetName()); old != nil && old.ID == p.Replaces.GetId() && old.Group == "" {
		return old
	}
	return nil
}

// Replacer returns the pod that is to replace p or is a copy of it, if any.
func (x *PodIndex) Replacer(p *Pod) *Pod {
	if p.Group != "" {
		return nil
	}
	return x.replacers[p.ID]
}

// Counterpart returns the other pod of a pair of which one is a copy, if p is in one.
func (x *PodIndex) Counterpart(p *Pod) *Pod {
	if original := x.Replaced(p); original != nil && p.Replaces.GetKeep() {
		return original
	}
	if copied := x.Replacer(p); copied != nil && copied.Replaces.GetKeep() {
		return copied
	}
	return nil
}

// hasData reports whether a pod has data on its node: it is sticky, or is a copy or its
// original.
func (x *PodIndex) hasData(p *Pod) bool {
	if p.Group != "" {
		return x.catalog.Group(p.Namespace, p.Group).Object.GetSticky()
	}
	return x.Counterpart(p) != nil
}

// replace adds, changes or removes a pod, and links it to its template.
func (x *PodIndex) replace(before, after *Pod) {
	if before != nil {
		removeFrom(before.template.listFor(before), before, func(p *Pod) *int32 { return &p.templateIndex })
		x.count(before, -1)
		// Most changes leave a pod in its template, which takes several lookups to find.
		if after != nil && after.Spec == before.Spec && after.Group == before.Group && after.Basis == before.Basis {
			after.template = before.template
		}
		before.template = nil
		if before.Replaces != nil {
			delete(x.replacers, before.Replaces.GetId())
		}
	}
	if after == nil {
		x.byName.DeleteHint(before, &x.hint)
		return
	}
	x.byName.SetHint(after, &x.hint)
	if after.Replaces != nil {
		x.replacers[after.Replaces.GetId()] = after
	}
	after.template = x.templates.of(after)
	list := after.template.listFor(after)
	after.templateIndex, *list = int32(len(*list)), append(*list, after)
	x.count(after, 1)
}

func (x *PodIndex) count(p *Pod, delta int) {
	switch placed, _ := x.priorities.Get(p.Spec.Priority()); {
	case p.Node == "":
		x.pending += delta
	case placed+delta == 0:
		x.priorities.Delete(p.Spec.Priority())
	default:
		x.priorities.Set(p.Spec.Priority(), placed+delta)
	}
	if t := p.template; p.Node != "" && len(t.placed) == max(0, delta) {
		x.templates.anyPlaced.Put(uint32(t.id), delta > 0)
	}
	x.templates.ties.count(p, delta)
	if p.Domain != "" {
		p.template.forDomain += delta
	}
}

// SpecOf compiles a spec as it is stored.
func (x *PodIndex) SpecOf(encoded []byte) (*model.Spec, error) {
	return x.templates.decodeSpec(encoded)
}
