package placement

import (
	"cmp"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A NodeIndex holds the nodes, what is placed on each, and sets of them by label, taint
// and domain.
type NodeIndex struct {
	work *Work

	slots       btree.Map[string, int]
	hosts       slotTable
	hostsByName map[string]*host
	all, lost   bitset.Set
	lostCount   int
	// overfull is the nodes that have less of some resource than their pods ask for.
	overfull bitset.Set
	labels   *postings.Index
	taints   []*taintedNodes                      // sorted
	declared map[model.ResourceName]bitset.Sparse // the nodes that declare each resource
	loads    loadIndex

	// These are built on first use, and trimmed when nothing needs them.
	topologies map[model.TopologyKey]*topology
	filtered   map[string]*filteredNodes // by the filter's key
	room       roomIndex
	censuses   censusIndex
	edits      editLog
	// keysInUse has the label keys that those topologies and filters look at.
	keysInUse map[string]bool
}

func newNodeIndex(work *Work) *NodeIndex {
	x := &NodeIndex{
		work: work, hostsByName: map[string]*host{}, labels: postings.NewIndex(), declared: map[model.ResourceName]bitset.Sparse{},
		edits: editLog{labelAt: map[string]int{}}, keysInUse: map[string]bool{},
		topologies: map[model.TopologyKey]*topology{}, filtered: map[string]*filteredNodes{},
		censuses: censusIndex{byKey: map[censusKey]*census{}},
	}
	x.room = newRoomIndex(work, &x.hosts, &x.all)
	return x
}

// A host is a node together with what is placed on it.
type host struct {
	*Node
	slot  int
	pods  []*Pod
	tasks []*Task
	// usage is that of its pods and outgoing tasks, and podsOnly of the former, if it has any of the latter.
	usage, podsOnly model.Usage
	// outgoing is how many of its tasks hold room, and leaving how many of its pods have a move stored.
	outgoing, leaving int
	// version grows with every change to its resources or pods.
	version uint64
}

func (h *host) vacant() bool { return len(h.pods)+len(h.tasks) == 0 }

// use takes or returns what a pod requests.
func (h *host) use(requests []model.Resource, sign quantity.Amount) {
	if h.usage.Use(requests, sign); h.outgoing > 0 {
		h.podsOnly.Use(requests, sign)
	}
}

// podUsage returns the usage as it will be once the outgoing tasks have gone.
func (h *host) podUsage() model.Usage {
	if h.outgoing > 0 {
		return h.podsOnly
	}
	return h.usage
}

// asSet returns the set of just this node.
func (h *host) asSet() (set bitset.Set) {
	set.Put(h.slot, true)
	return set
}

func (x *NodeIndex) host(name string) *host { return x.hostsByName[name] }

func (x *NodeIndex) get(name string) *Node {
	if h := x.host(name); h != nil {
		return h.Node
	}
	return nil
}

// fetch brings a node into the processor's cache. In a large cluster, finding a pod's node is
// a wait for memory, and back to back such waits overlap.
func (x *NodeIndex) fetch(name string) {
	if h := x.host(name); h != nil {
		runtime.KeepAlive(h.Name())
		runtime.KeepAlive(h.usage.Overfull())
	}
}

// Len returns the number of nodes.
func (x *NodeIndex) Len() int { return x.slots.Len() }

// LostCount returns the number of lost nodes.
func (x *NodeIndex) LostCount() int { return x.lostCount }

// From yields the nodes from a name on, in order.
func (x *NodeIndex) From(name string) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for slot := range ascend(x.work, &x.slots, name) {
			if !yield(x.hosts.items[slot].Node) {
				return
			}
		}
	}
}

// Select returns the nodes that match, by name.
func (x *NodeIndex) Select(nodes selector.Selector) []*Node {
	var selected []*Node
	for slot := range x.slotsMatching(nodes).All() {
		selected = append(selected, x.hosts.items[slot].Node)
	}
	x.work.addVisits(visitsPerLookup * len(selected))
	slices.SortFunc(selected, func(a, b *Node) int { return strings.Compare(a.Name(), b.Name()) })
	return selected
}

func (x *NodeIndex) slotsMatching(nodes selector.Selector) bitset.Set {
	return x.selectSlots(nodes, x.work.visitOrStop)
}

func (x *NodeIndex) selectSlots(nodes selector.Selector, charge func(visits int)) (slots bitset.Set) {
	for _, alternative := range nodes {
		found := 0
		for slot := range x.labels.Select(alternative, charge) {
			slots.Put(int(slot), true)
			found++
		}
		charge(1 + (found+len(slots))/wordsPerVisit)
	}
	return slots
}

// Matches reports whether a node selector selects a node.
func (x *NodeIndex) Matches(nodes selector.Selector, n *Node) bool {
	x.work.addVisits(nodes.CostOn(&n.labels))
	return n.Matches(nodes)
}

// PodsOn returns the pods placed on a node, by namespace and name.
func (x *NodeIndex) PodsOn(node string) []*Pod {
	if h := x.host(node); h != nil {
		x.work.addVisits(visitsPerCount * len(h.pods))
		return slices.SortedFunc(slices.Values(h.pods), ComparePods)
	}
	return nil
}

// Status reports on a node of the state.
func (x *NodeIndex) Status(n *Node) *v1.NodeStatus {
	h := x.host(n.Name())
	return &v1.NodeStatus{
		Lost: n.Lost(), Allocated: h.podUsage().Allocated(), Pods: int32(len(h.pods)), Outgoing: int32(h.outgoing), Leaving: int32(h.leaving), Revision: n.Revision,
		OperatorLabels: n.Object.GetStatus().GetOperatorLabels(), OperatorTaints: n.Object.GetStatus().GetOperatorTaints(), ApplySet: n.ApplySet.String(),
	}
}

// Outgoing returns how many outgoing tasks hold room on a node.
func (x *NodeIndex) Outgoing(node string) int { return x.host(node).outgoing }

// LargeFor reports whether a waiting pod is in a gang, or needs more than half of what a node has of some resource.
func (x *NodeIndex) LargeFor(node string, p *Pod) bool {
	return p.Gang != 0 || slices.ContainsFunc(p.Spec.Requests, func(r model.Resource) bool {
		capacity := model.AmountOf(x.get(node).capacity, r.Name)
		return capacity > 0 && r.Amount > capacity/2
	})
}

// CanCount reports whether the node's totals can take the spec's requests
// without overflowing. Only adoption can get that far.
func (x *NodeIndex) CanCount(node string, spec *model.Spec) bool {
	return x.host(node).usage.CanAdd(spec.Requests)
}

// HasLabel reports whether any node has a label with the key.
func (x *NodeIndex) HasLabel(key string) bool { return x.labels.HasKey(key) }

// LabelKeys returns the keys of all the nodes' labels.
func (x *NodeIndex) LabelKeys() []string {
	keys := x.labels.Keys()
	x.work.addVisits(visitsPerLookup * len(keys))
	return keys
}

// HasResource reports whether any node declares a resource.
func (x *NodeIndex) HasResource(name model.ResourceName) bool { return x.declared[name] != nil }

// Resources yields the resources that any node declares, in no particular order.
func (x *NodeIndex) Resources() iter.Seq[model.ResourceName] {
	x.work.addVisits(visitsPerLookup * len(x.declared))
	return maps.Keys(x.declared)
}

// hostFor returns the host of a node's name, and gives a new name a slot.
func (x *NodeIndex) hostFor(n *Node) *host {
	name := n.Name()
	h := x.host(name)
	if h == nil {
		h = &host{}
		h.slot = x.hosts.add(h, n.zone())
		x.slots.Set(name, h.slot)
		x.hostsByName[name] = h
		x.loads.rankName(name, h.slot, &x.slots, x.work)
	}
	return h
}

func (x *NodeIndex) noteKeys(keys []string) {
	for _, key := range keys {
		x.keysInUse[key] = true
	}
}

func (x *NodeIndex) anyInUse(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return x.keysInUse[key] })
}

// changesDomains reports whether an edit can move a node to another domain.
func (x *NodeIndex) changesDomains(e nodeEdit) bool {
	if e.members || !x.anyInUse(e.labels) {
		return e.members
	}
	x.work.addVisits(len(x.topologies))
	for _, t := range x.topologies {
		if t.concerns(e) {
			return true
		}
	}
	return false
}

// replace gives a host another node, or with nil frees its slot. If that changes domains,
// no counter may have the host's pods. It calls left with each domain that the node leaves.
func (x *NodeIndex) replace(h *host, after *Node, e nodeEdit, left func(*domain)) {
	before := h.Node
	var was, is *selector.Labels
	if before != nil {
		was = &before.labels
		x.index(h, false, e.status || e.members)
	}
	if h.Node = after; after != nil {
		is = &after.labels
		x.index(h, true, e.status || e.members)
	} else {
		x.slots.Delete(before.Name())
		delete(x.hostsByName, before.Name())
		x.hosts.remove(h.slot)
	}
	x.labels.Replace(uint32(h.slot), was, is, e.labels)
	if after != nil && (before == nil || !slices.Equal(before.capacity, after.capacity)) {
		h.usage = model.NewUsage(after.capacity)
		for _, p := range h.pods {
			h.usage.Use(p.Spec.Requests, 1)
		}
		if h.outgoing > 0 {
			h.podsOnly = slices.Clone(h.usage)
		}
		for _, p := range h.standIns() {
			h.usage.Use(p.Spec.Requests, 1)
		}
	}
	if before != nil {
		x.declare(h, before, after, false)
	}
	if after != nil {
		x.declare(h, after, before, true)
	}
	x.resourcesChanged(h)
	x.edits.note(e, h.slot, len(x.hosts.items))
	if !x.changesDomains(e) {
		return
	}
	for _, t := range x.topologies {
		if x.work.addVisits(1); t.concerns(e) {
			if d := t.update(h); d != nil {
				left(d)
			}
		}
	}
}

// index puts a host's node in the sets of nodes, or takes it out.
func (x *NodeIndex) index(h *host, present, withStatus bool) {
	x.work.addVisits(visitsPerCount * (len(h.labels.Own) + len(h.taints) + len(h.capacity)))
	if !withStatus {
		return
	}
	x.all.Put(h.slot, present)
	if x.indexTaints(h, present); !h.Lost() {
		return
	}
	if x.lost.Put(h.slot, present); present {
		x.lostCount++
	} else {
		x.lostCount--
	}
}

// addPod puts a pod on the host of the node that it names.
func (x *NodeIndex) addPod(p *Pod) {
	h := x.host(p.Node)
	p.host, p.slot, p.index, h.pods = h, int32(h.slot), int32(len(h.pods)), append(h.pods, p)
	if h.use(p.Spec.Requests, 1); p.Move != nil {
		h.leaving++
	}
	x.resourcesChanged(h)
}

func (x *NodeIndex) removePod(p *Pod) {
	h := p.host
	p.host = nil
	removeFrom(&h.pods, p, func(p *Pod) *int32 { return &p.index })
	if h.use(p.Spec.Requests, -1); p.Move != nil {
		h.leaving--
	}
	x.resourcesChanged(h)
}

// resourcesChanged follows a change to a node's resources or pods.
func (x *NodeIndex) resourcesChanged(h *host) {
	h.version++
	x.loads.update(h)
	x.censuses.note(h.slot)
	x.overfull.Put(h.slot, h.Node != nil && h.podUsage().Overfull())
	x.room.note(h.slot)
}

// declare notes the resources that one version of a node has, and the other lacks.
func (x *NodeIndex) declare(h *host, n, other *Node, present bool) {
	for _, c := range n.capacity {
		if other != nil && slices.ContainsFunc(other.capacity, func(r model.Resource) bool { return r.Name == c.Name }) {
			continue
		}
		nodes := x.declared[c.Name]
		if nodes.Put(h.slot, present); len(nodes) == 0 {
			delete(x.declared, c.Name)
		} else {
			x.declared[c.Name] = nodes
		}
	}
}

// taintedNodes are the nodes that have one taint.
type taintedNodes struct {
	model.Taint
	nodes bitset.Sparse
}

func (x *NodeIndex) indexTaints(h *host, present bool) {
	for _, t := range h.taints {
		at, found := slices.BinarySearchFunc(x.taints, t, func(have *taintedNodes, t model.Taint) int {
			return cmp.Or(cmp.Compare(have.Key, t.Key), cmp.Compare(have.Effect, t.Effect), cmp.Compare(have.Value, t.Value))
		})
		if !found {
			x.taints = slices.Insert(x.taints, at, &taintedNodes{Taint: t})
		}
		if x.taints[at].nodes.Put(h.slot, present); len(x.taints[at].nodes) == 0 {
			x.taints = slices.Delete(x.taints, at, at+1)
		}
	}
}

// evicting returns the nodes that are lost or have a NoExecute taint.
func (x *NodeIndex) evicting() bitset.Set {
	harmless := without(x.all, x.lost)
	for _, t := range x.taints {
		if t.Effect == v1.Taint_NoExecute {
			harmless.Subtract(t.nodes)
		}
	}
	return without(x.all, harmless)
}

// Uncordoned returns the nodes that have no cordon.
func (x *NodeIndex) Uncordoned() NodeSet {
	nodes := slices.Clone(x.all)
	x.work.addVisits(len(x.taints) + len(nodes)/wordsPerVisit)
	for _, t := range x.taints {
		if t.Taint == model.Cordon {
			nodes.Subtract(t.nodes)
		}
	}
	return NodeSet{nodes}
}
