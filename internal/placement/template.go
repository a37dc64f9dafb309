package placement

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A templateIndex holds the templates, and finds them by their pods' labels. They are
// made on first use, and trimmed once they have no pods.
type templateIndex struct {
	work     *Work
	catalog  *Catalog
	accounts *AccountIndex

	specs        map[string]*model.Spec // by encoding
	byKey        map[templateKey]*template
	byID         table[*template]
	labels       *postings.Index
	anyPlaced    postings.Subset        // those that have placed pods
	withOutgoing map[*template]struct{} // those that have stand-ins
	byProfile    map[string]*postings.Subset
	// nodeKeys has the node labels that their specs' selectors name.
	nodeKeys map[string]bool

	// These lead from a pod to the templates whose hard affinities and spreads count
	// it, and to those whose affinities, spreads or soft rules do.
	hardDependents, allDependents dependentIndex
	// They know only templates that have a binding. anyUnbound says that one with placed pods may not.
	anyUnbound bool
	ties       tieIndex
}

func newTemplateIndex(work *Work, catalog *Catalog, accounts *AccountIndex) *templateIndex {
	return &templateIndex{
		work: work, catalog: catalog, accounts: accounts, specs: map[string]*model.Spec{}, byKey: map[templateKey]*template{}, labels: postings.NewIndex(), nodeKeys: map[string]bool{},
		byProfile: map[string]*postings.Subset{}, withOutgoing: map[*template]struct{}{},
		hardDependents: dependentIndex{follows: (*model.Rule).DependsOnOthers},
		allDependents:  dependentIndex{follows: func(r *model.Rule) bool { return !r.IsInvariant() }},
		ties:           newTieIndex(),
	}
}

// A template is what replicas share, so that each costs little more than its
// name: a spec in a namespace and group, and the rules that follow from them.
type template struct {
	templateKey
	cached
	spec            *model.Spec
	account         *Account
	id              int
	placed, pending []*Pod
	outgoing        []*Pod // the stand-ins of outgoing tasks
	forDomain       int    // how many of the pending have a domain
	// These are nil until needed.
	binding *model.Binding
	reach   *model.NodeFilter
}

type templateKey struct {
	shared           *model.Spec
	variant          string
	namespace, group string
	basis            int32
	name             string // set only if the spec compares names with its pod's
}

// ifOf returns the template, which may be nil, if it is plain to see that a pod has it, or else nil.
func (t *template) ifOf(p *Pod) *template {
	if t != nil && t.templateKey == (templateKey{shared: p.Spec, namespace: p.Namespace, group: p.Group, basis: p.Basis}) {
		return t
	}
	return nil
}

func (t *template) listFor(p *Pod) *[]*Pod {
	if p.Node == "" {
		return &t.pending
	}
	return &t.placed
}

func (t *template) indexedLabels() *selector.Labels {
	return &selector.Labels{Namespace: t.namespace, Group: t.group, Own: t.spec.Labels()}
}

// of finds or makes the template of a pod, stored or not.
func (x *templateIndex) of(p *Pod) *template {
	if p.template != nil {
		return p.template
	}
	key := templateKey{shared: x.internSpec(p.Spec.Shared()), variant: p.Spec.VariantKey(), namespace: p.Namespace, group: p.Group, basis: p.Basis}
	if slices.Contains(p.Spec.RelativeKeys(), selector.Name) {
		key.name = p.Name
	}
	t := x.byKey[key]
	if t == nil {
		t = &template{templateKey: key, spec: x.internSpec(p.Spec), account: x.accounts.Of(p.Namespace)}
		t.id = x.byID.add(t)
		x.byKey[key] = t
		x.labels.Add(uint32(t.id), t.indexedLabels())
		x.noteProfile(t)
		x.noteNodeKeys(t)
		x.work.addVisits(visitsPerChange + visitsPerCount*len(t.spec.Labels()))
	}
	t.touch()
	return t
}

func (x *templateIndex) noteProfile(t *template) {
	users := x.byProfile[t.spec.Profile()]
	if users == nil {
		users = &postings.Subset{}
		x.byProfile[t.spec.Profile()] = users
	}
	users.Put(uint32(t.id), true)
}

func (x *templateIndex) noteNodeKeys(t *template) {
	for _, key := range t.spec.NodeKeys() {
		x.nodeKeys[key] = true
	}
}

// anySelectsBy reports whether a node selector of any pod, or of a profile, names one of some labels.
func (x *templateIndex) anySelectsBy(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return x.nodeKeys[key] || x.catalog.profileKeys[key] > 0 })
}

// internSpec lets equal specs share memory. A variant already shares most of it.
func (x *templateIndex) internSpec(spec *model.Spec) *model.Spec {
	if spec.Shared() != spec {
		return spec
	}
	if known := x.specs[spec.Encoded()]; known != nil {
		return known
	}
	x.specs[spec.Encoded()] = spec
	return spec
}

func (x *templateIndex) decodeSpec(encoded []byte) (*model.Spec, error) {
	if known := x.specs[string(encoded)]; known != nil {
		return known, nil
	}
	object := &v1.PodSpec{}
	if err := proto.Unmarshal(encoded, object); err != nil {
		return nil, fmt.Errorf("decode a pod spec: %w", err)
	}
	spec, err := model.CompileSpec(object, string(encoded))
	if err != nil {
		return nil, fmt.Errorf("compile a pod spec: %w", err)
	}
	return x.internSpec(spec), nil
}

func (x *templateIndex) bindingOf(t *template) *model.Binding {
	if t.binding == nil {
		own := t.indexedLabels()
		own.Name, own.OfNamespace = t.name, x.catalog.NamespaceLabels(t.namespace)
		// An outgoing task can outlast its profile, and then has none of its rules.
		profile := cmp.Or(x.catalog.Profile(t.spec.Profile()), builtinProfile)
		t.binding = model.Bind(t.spec, profile.Rules, own, t.basis)
		x.work.addVisits(visitsPerBinding*(1+len(t.binding.Rules)+len(t.binding.Preferences)) + t.spec.Size()/8)
		x.hardDependents.add(t)
		x.allDependents.add(t)
		x.ties.needing.add(t)
	}
	return t.binding
}

// reads returns what the selectors of a template's spec and profile read, with no need of its binding.
func (x *templateIndex) reads(t *template) model.Reads {
	x.work.addVisits(1)
	profile := x.catalog.Profile(t.spec.Profile())
	if profile == nil { // a template with no pods can outlive it
		return t.spec.Reads
	}
	return t.spec.Reads.Or(profile.Rules.Reads)
}

// reachOf returns the filter of the nodes that a template's selectors and tolerations allow.
func (x *templateIndex) reachOf(t *template) *model.NodeFilter {
	if t.reach == nil {
		selectors := x.bindingOf(t).Selectors()
		within := slices.DeleteFunc(selectors[:], func(f *model.NodeFilter) bool { return f == nil })
		t.reach = model.EligibilityFilter(within, nil, true, t.spec.Object.GetTolerations())
		x.work.addVisits(visitsPerLookup)
	}
	return t.reach
}

func (x *templateIndex) unbind(t *template) {
	t.binding, t.reach, x.anyUnbound = nil, nil, x.anyUnbound || len(t.placed) > 0
	x.hardDependents.remove(t)
	x.allDependents.remove(t)
	x.ties.unbind(t)
}

// matching yields the templates whose pods match, for a selector of what they all share.
func (x *templateIndex) matching(pods selector.Alternative) iter.Seq[*template] {
	return func(yield func(*template) bool) {
		for id := range x.labels.Select(pods, x.work.addVisits) {
			if x.work.addVisits(1); !yield(x.byID.items[id]) {
				return
			}
		}
	}
}

func (x *templateIndex) ofGroup(g *Group) iter.Seq[*template] { return x.matching(g.members[0]) }

func (x *templateIndex) inNamespace(namespace string) []*template {
	return slices.Collect(x.matching(selector.Everything().InNamespace(namespace)[0]))
}

func (x *templateIndex) ofProfile(name string) (templates []*template) {
	if users := x.byProfile[name]; users != nil {
		for id := range users.All() {
			templates = append(templates, x.byID.items[id])
		}
	}
	x.work.addVisits(len(templates))
	return templates
}

// A dependentIndex finds the templates that have some sort of rule which counts a
// pod. It is built on first use, so only clusters that need it pay for it.
type dependentIndex struct {
	follows   func(*model.Rule) bool
	templates *postings.Reverse[*template]
}

func (x *dependentIndex) add(t *template) {
	if x.templates == nil {
		return
	}
	var pods selector.Selector
	for _, r := range t.binding.Rules {
		if x.follows(r.Rule) {
			pods = append(pods, r.Pods...)
		}
	}
	if pods != nil {
		x.templates.Add(pods, t)
	}
}

func (x *dependentIndex) remove(t *template) {
	if x.templates != nil {
		x.templates.Remove(t)
	}
}

// counting returns the templates with placed pods that have a rule, of the index's sort,
// which counts a pod with some labels.
func (x *templateIndex) counting(pod *selector.Labels, index *dependentIndex) []*template {
	if x.anyUnbound {
		for _, t := range x.byID.items {
			if x.work.visitOrStop(1); t != nil && len(t.placed) > 0 {
				x.bindingOf(t)
			}
		}
		x.anyUnbound = false
	}
	if index.templates == nil {
		index.templates = postings.NewReverse[*template]()
		x.work.addVisits(visitsPerChange * len(x.byKey))
		for _, t := range x.byKey {
			if t.binding != nil {
				index.add(t)
			}
		}
	}
	templates, cost := index.templates.Match(pod, nil)
	x.work.addVisits(cost + len(templates))
	return slices.DeleteFunc(templates, func(t *template) bool { return len(t.placed) == 0 })
}
