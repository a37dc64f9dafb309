package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A Hold keeps room for a waiting pod or gang, its holder, so that the room which frees bit by bit is
// not taken by smaller pods. Making and dropping holds is the caller's job: a Forecast says where.
//
// It keeps out only what could delay the holder. A pod may go to a held node if it ends before the holder
// is to start, which is backfill, or if it takes nothing that the holder will need; see backfill.go.
type Hold struct {
	Stamp
	Object *storagev1.Hold
	nodes  []string // nil until needed

	// These follow from the state. They are to be worked out again if claims is nil.
	claims []*claimedNode
	bySlot map[int]*claimedNode
	// kinds has one of the holder's pods for each template. It is empty if they no longer all wait.
	kinds []*Pod
}

// A claimedNode is a held node, and what the holder's pods are to take there.
type claimedNode struct {
	host *host
	pods []*Pod
	// spare is what will be left once they have started, as of a version of the host.
	spare   model.Usage
	version uint64
}

// Nodes returns the names of the nodes that are held, in order.
func (h *Hold) Nodes() []string {
	if h.nodes == nil {
		for _, c := range h.Object.GetClaims() {
			h.nodes = append(h.nodes, c.GetNode())
		}
		h.nodes = distinct(h.nodes)
	}
	return h.nodes
}

// A HoldIndex has the holds, of which there are few.
type HoldIndex struct {
	work      *Work
	catalog   *Catalog
	nodes     *NodeIndex
	templates *templateIndex
	pods      *PodIndex
	rules     *ruleIndex

	all []*Hold // oldest first
}

// Len returns the number of holds.
func (x *HoldIndex) Len() int { return len(x.all) }

// All returns the holds, oldest first.
func (x *HoldIndex) All() []*Hold { return slices.Clone(x.all) }

// Of returns the hold of a pod or its gang, or nil. The pod may be nil.
func (x *HoldIndex) Of(p *Pod) *Hold {
	if len(x.all) == 0 || p == nil || p.Node != "" {
		return nil
	}
	for _, h := range x.all {
		if h.Object.GetPodId() == p.ID || p.Gang != 0 && h.Object.GetSet() == p.Gang {
			return h
		}
	}
	return nil
}

// HolderOf returns the first pod that a hold is for, or nil if that no longer waits as it did.
func (x *HoldIndex) HolderOf(h *Hold) *Pod {
	if p := x.claimant(h, 0); p != nil && p.ID == h.Object.GetPodId() {
		return p
	}
	return nil
}

func (x *HoldIndex) claimant(h *Hold, i int) *Pod {
	c := h.Object.GetClaims()[i]
	if p := x.pods.get(c.GetNamespace(), c.GetName()); p != nil && p.class != nil && p.Gang == h.Object.GetSet() {
		return p
	}
	return nil
}

// InForce reports whether all the pods of a hold still wait, and all its nodes exist. One that is not binds nobody.
func (x *HoldIndex) InForce(h *Hold) bool {
	if h.claims == nil {
		x.resolve(h)
	}
	return len(h.kinds) > 0
}

// InForceFor returns the first pod of a hold that is in force, or else nil. It spares HolderOf's search.
func (x *HoldIndex) InForceFor(h *Hold) *Pod {
	if !x.InForce(h) {
		return nil
	}
	return h.kinds[0]
}

// maxHeldKinds is how many sorts of pod a gang may have for its hold to look after the rules of each.
const maxHeldKinds = 8

func (x *HoldIndex) resolve(h *Hold) {
	h.claims, h.bySlot, h.kinds = []*claimedNode{}, map[int]*claimedNode{}, nil
	if x.HolderOf(h) == nil {
		return
	}
	var kinds []*Pod
	for i, c := range h.Object.GetClaims() {
		p, host := x.claimant(h, i), x.nodes.host(c.GetNode())
		if p == nil || host == nil {
			return
		}
		if h.bySlot[host.slot] == nil {
			h.bySlot[host.slot] = &claimedNode{host: host}
			h.claims = append(h.claims, h.bySlot[host.slot])
		}
		h.bySlot[host.slot].pods = append(h.bySlot[host.slot].pods, p)
		if len(kinds) < maxHeldKinds && !slices.ContainsFunc(kinds, func(kind *Pod) bool { return kind.template == p.template }) {
			kinds = append(kinds, p)
		}
	}
	h.kinds = kinds
}

// On returns the hold that is in force on a node, or nil.
func (x *HoldIndex) On(node string) *Hold {
	if len(x.all) == 0 {
		return nil
	}
	host := x.nodes.host(node)
	for _, h := range x.all {
		if host != nil && x.InForce(h) && h.bySlot[host.slot] != nil {
			return h
		}
	}
	return nil
}

// Priority returns that of the holder.
func (h *Hold) Priority() int32 { return h.Object.GetPriority() }

// OpenTo returns the nodes that a waiting pod could hold: all but those that another holds with at least its priority.
// Some holds can be left out of account.
func (x *HoldIndex) OpenTo(p *Pod, ignored ...*Hold) NodeSet {
	nodes, own := slices.Clone(x.nodes.all), x.Of(p)
	for _, h := range x.all {
		if h != own && x.InForce(h) && h.Priority() >= p.Spec.Priority() && !slices.Contains(ignored, h) {
			nodes.Subtract(x.slotsOf(h))
		}
	}
	return NodeSet{nodes}
}

// slotsOf goes by the record, so the hold need not be stored or in force.
func (x *HoldIndex) slotsOf(h *Hold) bitset.Sparse {
	return x.nodes.Only(slices.Values(h.Nodes())).slots.Sparse()
}

func (x *HoldIndex) withID(id uint64) *Hold {
	if at := slices.IndexFunc(x.all, func(h *Hold) bool { return h.ID == id }); at >= 0 {
		return x.all[at]
	}
	return nil
}

func (x *HoldIndex) replace(before, after *Hold) {
	x.all = slices.DeleteFunc(x.all, func(h *Hold) bool { return h == before })
	if after != nil {
		after.claims, x.all = nil, append(x.all, after)
		slices.SortFunc(x.all, func(a, b *Hold) int { return cmp.Compare(a.ID, b.ID) })
	}
}

// unknownEnd is later than any time that is known.
const unknownEnd = math.MaxUint32

// EndTime returns when a placed pod's time limit runs out, in seconds since 1970, or 0 if that is not known.
func (p *PodRecord) EndTime() uint32 {
	if p.Placed == 0 || p.Spec.TimeLimit() == 0 {
		return 0
	}
	return p.Placed + p.Spec.TimeLimit()
}

// freeTime is EndTime with the time that the pod's task may then take to stop.
func (p *PodRecord) freeTime() uint32 {
	if p.EndTime() == 0 {
		return 0
	}
	return p.Placed + p.Spec.Stay()
}

// freeTime returns when a task that was told to stop should have, or unknownEnd.
func (t *Task) freeTime() uint32 {
	if t.StopTime < 1000 {
		return unknownEnd
	}
	return uint32(t.StopTime/1000) + t.Spec.StoppingTime()
}

// ExpectedToEnd reports whether a pod is a bare one, belongs to a job or has a time limit. Any other is a service.
func (c *Catalog) ExpectedToEnd(p *Pod) bool {
	return p.Group == "" || p.Spec.TimeLimit() > 0 || c.Group(p.Namespace, p.Group).Object.Completions != nil
}

// WantsHold reports whether a waiting pod is one that holds room, if it finds any to hold.
func (c *Catalog) WantsHold(p *Pod) bool {
	return !p.Spec.Gated() && c.Profile(p.Spec.Profile()).HoldsRoom()
}
