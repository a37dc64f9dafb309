// Package placement holds the cluster's state and chooses a node for one pod.
//
// Every rule is a counter: matching pods per topology domain, kept current as
// pods come and go. A decision combines counters and node bitsets and never
// visits pods. It depends only on the state and the pod: nothing here does I/O,
// reads a clock, starts a goroutine or lets map order reach a result.
//
// The state changes in two ways only. A Tx makes tentative changes, turns them
// into facts and is rolled back; Apply and Load take facts that are committed.
// Neither validates: that is the caller's job.
//
// Nothing here is safe for concurrent use, not even reading, which fills caches.
package placement

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/selector"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// State is every object of a cluster, and the indexes over them.
type State struct {
	revision uint64
	lastID   uint64
	level    uint32
	// records is the sum of the committed records' hashes. A Tx leaves it alone.
	records digest.Hash

	namespaces btree.Map[string, *Namespace]
	profiles   btree.Map[string, *Profile]
	groups     btree.Map[string, *Group] // by groupKey
	eachGroups btree.Map[string, *Group] // those of them with each
	pods       *btree.BTreeG[*Pod]
	requests   requestTable
	control    *Control // nil until first set
	// replacers has the pods that replace or copy another, by the other's id.
	replacers map[uint64]*Pod
	// returning has the pods of groups that wait for the node they are pinned to.
	returning map[*Pod]struct{}
	// unselected has the placed pods of groups whose nodes do not match their spec's.
	unselected map[*Pod]struct{}

	// A node's place in hosts is its slot: its number in every node bitset.
	slots       btree.Map[string, int]
	hosts       table[*host]
	hostsByName map[string]*host
	allNodes    bitset.Set
	lostNodes   bitset.Set
	// overfullNodes have less of some resource than their pods ask for.
	overfullNodes bitset.Set
	nodeLabels    *postings.Index
	taints        []*taintedNodes      // sorted
	declared      map[resourceName]int // how many nodes declare each resource
	loads         loadIndex

	// What follows is built on first use. Trim drops whatever no pod needs.
	specs          map[string]*Spec // by encoding
	templates      map[templateKey]*template
	templateByID   table[*template]
	templateLabels *postings.Index
	topologies     map[topologyKey]*topology
	nodeSets       map[string]*nodeSet
	podSets        map[string]*podSet
	podSetsByLabel *postings.Reverse[*podSet]
	counters       map[counterKey]*counter
	fitSets        map[string]*fitSet // by requestsKey
	restocked      journal
	numberings     map[namePrefix]*numbering
	trimAt         int
	// leaners and dependents lead from a pod to the templates whose rules count it.
	leaners, dependents dependentIndex

	queue queue
	// version changes with everything that a decision depends on.
	version        uint64
	effort, visits int
	pending        int           // how many pods are
	priorities     map[int32]int // how many placed pods have each
	// How many groups have enforce, and how many guards are byName.
	enforcing, guardsByName int
	audience                Audience

	// podHint is the path to the last pod used. The next is mostly it or a neighbour.
	podHint btree.PathHint
	sought  Pod // scratch for Pod

	lastNamespace string // that decodePod has met

	decision decision
	scratch  []int32         // for fill
	matched  []*podSet       // scratch for podSetsOf
	labels   selector.Labels // scratch for labelsOf
}

// New returns the state of an empty cluster.
func New() *State {
	s := &State{
		pods:           btree.NewBTreeGOptions(func(a, b *Pod) bool { return ComparePods(a, b) < 0 }, btree.Options{NoLocks: true}),
		requests:       requestTable{byRequestID: map[string]*Request{}},
		declared:       map[resourceName]int{},
		priorities:     map[int32]int{},
		hostsByName:    map[string]*host{},
		replacers:      map[uint64]*Pod{},
		returning:      map[*Pod]struct{}{},
		unselected:     map[*Pod]struct{}{},
		nodeLabels:     postings.NewIndex(),
		specs:          map[string]*Spec{},
		templates:      map[templateKey]*template{},
		templateLabels: postings.NewIndex(),
		topologies:     map[topologyKey]*topology{},
		nodeSets:       map[string]*nodeSet{},
		podSets:        map[string]*podSet{},
		podSetsByLabel: postings.NewReverse[*podSet](),
		counters:       map[counterKey]*counter{},
		fitSets:        map[string]*fitSet{},
		numberings:     map[namePrefix]*numbering{},
		trimAt:         spareCacheEntries,
		queue:          newQueue(),
	}
	s.decision.s = s
	s.leaners.follows = (*rule).leans
	s.dependents.follows = func(r *rule) bool { return !r.guards() }
	s.profiles.Set(DefaultProfile, builtinProfile)
	return s
}

// Revision returns the revision of the last transaction.
func (s *State) Revision() uint64 { return s.revision }

// LastID returns the highest record id given out.
func (s *State) LastID() uint64 { return s.lastID }

// Effort counts the steps of all judging so far, each about one decision's worth.
// What a call adds does not depend on the caches, so budgets can be set in it.
func (s *State) Effort() int { return s.effort }

// Toil counts all work so far, building caches included, in visits to a pod or
// node. It is for sharing time out and for giving up, and never picks a node.
func (s *State) Toil() int { return s.effort*visitsPerStep + s.visits }

// In the time of a step, this many pods or nodes can be looked at, or a decision
// made over this many words of nodes.
const visitsPerStep, wordsPerStep = 100, 128

// SetPosition completes a state that was built with Load.
func (s *State) SetPosition(revision, lastID uint64) { s.revision, s.lastID = revision, lastID }

// FeatureLevel returns the level that every member of the cluster supports. Facts
// that came with a higher one must not be written. It is 0 outside a cluster.
func (s *State) FeatureLevel() uint32 { return s.level }

// SetFeatureLevel records a level that is committed.
func (s *State) SetFeatureLevel(level uint32) {
	if level != s.level {
		s.queue.wakeEach(s.queue.preempting)
	}
	s.level = level
}

// AtFirstLevel reports whether some member may know only the first feature level. It would
// store what came later, and not act on it.
func (s *State) AtFirstLevel() bool { return s.level == 1 }

// Control holds the switches of the whole cluster.
type Control struct {
	Stamp
	Object *storagev1.Control
}

// Control returns the cluster's switches, or nil, which has them all off.
func (s *State) Control() *storagev1.Control {
	if s.control == nil {
		return nil
	}
	return s.control.Object
}

// JustPaused reports whether the last revision paused the cluster.
func (s *State) JustPaused() bool { return s.Control().GetPaused() && s.control.Revision == s.revision }

// MovesHeld reports whether the scheduler is to move no pod on its own.
func (s *State) MovesHeld() bool { return s.Control().GetPaused() || s.Control().GetBraked() }

// A Namespace attaches labels to a namespace name.
type Namespace struct {
	Stamp
	Object *v1.Namespace
}

// Namespace returns the named namespace, or nil if none was applied.
func (s *State) Namespace(name string) *Namespace {
	n, _ := s.namespaces.Get(name)
	return n
}

// Namespaces yields the namespaces whose names are from or later, in order.
func (s *State) Namespaces(from string) iter.Seq[*Namespace] { return ascend(&s.namespaces, from) }

// NamespaceLabels returns the labels attached to a namespace name, if any.
func (s *State) NamespaceLabels(name string) map[string]string {
	if n := s.Namespace(name); n != nil {
		return n.Object.GetLabels()
	}
	return nil
}

// NeedingNamespaceLabel returns a pod or group of the namespace, by name, whose
// own rules compare with one of its labels, or "".
func (s *State) NeedingNamespaceLabel(namespace, label string) string {
	var names []string
	needs := func(spec *Spec) bool { return slices.Contains(spec.relativeKeys, selector.NamespacePrefix+label) }
	for _, t := range s.templatesIn(namespace) {
		if needs(t.spec) {
			for _, p := range slices.Concat(t.placed, t.pending) {
				names = append(names, "pod "+p.Name)
			}
		}
	}
	for g := range s.Groups(namespace, "") {
		if g.Namespace != namespace {
			break
		} else if needs(g.Spec) {
			return "group " + g.Name
		}
	}
	if names == nil {
		return ""
	}
	return slices.Min(names)
}

func (s *State) replaceNamespace(before, after *Namespace) {
	name := either(before, after).Object.GetName()
	s.rebind(s.templatesIn(name), true, func() {
		if after == nil {
			s.namespaces.Delete(name)
		} else {
			s.namespaces.Set(name, after)
		}
	})
}

func ascend[V any](m *btree.Map[string, V], from string) iter.Seq[V] {
	return func(yield func(V) bool) {
		m.Ascend(from, func(_ string, v V) bool { return yield(v) })
	}
}

// either returns whichever side of a change exists.
func either[T any](before, after *T) *T {
	if after != nil {
		return after
	}
	return before
}

// A table gives its items small numbers and reuses them, so that they can index
// bitsets and postings.
type table[T any] struct {
	items []T
	free  []int
}

func (t *table[T]) add(item T) int {
	if n := len(t.free); n > 0 {
		i := t.free[n-1]
		t.free, t.items[i] = t.free[:n-1], item
		return i
	}
	t.items = append(t.items, item)
	return len(t.items) - 1
}

func (t *table[T]) remove(i int) {
	var none T
	t.free, t.items[i] = append(t.free, i), none
}
