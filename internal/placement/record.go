package placement

import (
	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file says what is stored of a pod and of a group, and task.go does for a task.
// To add a field, add it to the
// struct, to the message in storage.proto, and to the three functions that follow the
// struct. A node's fields are those of its API message, and need nothing here.

// A PodRecord is all that is stored of a pod. Copies take the whole of it.
type PodRecord struct {
	Stamp
	Namespace, Name string
	Group           string // empty for a bare pod
	Spec            *model.Spec
	Node            string // empty while it is pending
	Pin             string // the only node it may go to, if any
	// Domain selects the only nodes that a pending pod of an `each` group may go to.
	Domain string
	// Basis is the number of replicas that its maxPercent limits are a share of.
	// It changes with the pod and not with the group, so that scaling is judged
	// like any other change and can never break a limit.
	Basis int32
	// Generation is 0 in a pod that was placed at the first feature level; see PresentGeneration.
	Generation uint32
	// Created and Placed are when it was made and got its node, in seconds since 1970, or 0.
	Created, Placed uint32
	// Adopted says that it was recorded where it already ran, and not placed.
	Adopted bool
	// Overstayed says that its tolerations with a duration have run out.
	Overstayed bool
	// Restarted says that an earlier generation had a task, so this one is expected to get one.
	Restarted bool
	// Substitute says that it waits in place of a pod that its `together` group has lost.
	Substitute bool
	// Replaces names a pod that is out of this one's way, if it still exists.
	Replaces *storagev1.Replacement
	// Gang is shared by the pending pods that are to be placed together, or is 0.
	// The API and the stored message call a gang a set.
	Gang uint64
	// Cohort is the Gang that a bare pod was placed with, or 0. Those that share it are evicted together.
	Cohort uint64
	// Eviction is set if it last left a node by preemption.
	Eviction *storagev1.Eviction
	// Move is set while a drain or a move of it waits for its turn.
	Move *storagev1.Move
	// Failures is set if it has lately left a node because its work failed there.
	Failures *storagev1.Failures
}

// PresentGeneration returns the number of the work that the pod stands for, or 0 if it has never had a node.
func (p *PodRecord) PresentGeneration() uint32 {
	if p.Node != "" {
		return max(1, p.Generation)
	}
	return p.Generation
}

// encode leaves the spec to the entry, which has each distinct one once.
func (p *PodRecord) encode(specIndex uint32) *storagev1.Pod {
	return &storagev1.Pod{
		Namespace: p.Namespace, Name: p.Name, Group: p.Group, SpecIndex: specIndex, Own: p.Spec.Own().Message(),
		Node: p.Node, Pin: p.Pin, Domain: p.Domain, Basis: p.Basis, Adopted: p.Adopted,
		Replaces: p.Replaces, Set: p.Gang, Cohort: p.Cohort, Eviction: p.Eviction, Overstayed: p.Overstayed,
		Generation: p.Generation, Created: p.Created, Placed: p.Placed, Restarted: p.Restarted, Substitute: p.Substitute, Move: p.Move, Failures: p.Failures,
	}
}

// decode takes the spec compiled, with the pod's own part in it.
func (p *PodRecord) decode(r *storagev1.Pod, spec *model.Spec) {
	*p = PodRecord{
		Namespace: r.GetNamespace(), Name: r.GetName(), Group: r.GetGroup(), Spec: spec,
		Node: r.GetNode(), Pin: r.GetPin(), Domain: r.GetDomain(), Basis: r.GetBasis(), Adopted: r.GetAdopted(),
		Replaces: r.GetReplaces(), Gang: r.GetSet(), Cohort: r.GetCohort(), Eviction: r.GetEviction(), Overstayed: r.GetOverstayed(),
		Generation: r.GetGeneration(), Created: r.GetCreated(), Placed: r.GetPlaced(), Restarted: r.GetRestarted(), Substitute: r.GetSubstitute(), Move: r.GetMove(), Failures: r.GetFailures(),
	}
}

// hash must take a new field only where it is set, or members would differ in an upgrade.
func (p *PodRecord) hash(h, spec digest.Hash) digest.Hash {
	h = h.Text(p.Namespace).Text(p.Name).Text(p.Group).Number(uint64(spec)).
		Text(p.Node).Text(p.Pin).Text(p.Domain).Number(uint64(p.Basis)).Flag(p.Adopted).Number(p.Gang)
	if p.Replaces != nil {
		h = h.Text("replaces").Message(p.Replaces)
	}
	if p.Eviction != nil {
		h = h.Text("eviction").Message(p.Eviction)
	}
	if own := p.Spec.Own(); own != nil {
		h = h.Text("own").Message(own.Object)
	}
	if p.Cohort != 0 {
		h = h.Text("cohort").Number(p.Cohort)
	}
	if p.Overstayed {
		h = h.Text("overstayed")
	}
	if p.Generation|p.Created|p.Placed != 0 {
		h = h.Number(uint64(p.Generation)).Number(uint64(p.Created)<<32 | uint64(p.Placed))
	}
	if p.Restarted {
		h = h.Text("restarted")
	}
	if p.Substitute {
		h = h.Text("substitute")
	}
	if p.Move != nil {
		h = h.Text("move").Message(p.Move)
	}
	if p.Failures != nil {
		h = h.Text("failures").Message(p.Failures)
	}
	return h
}

// A GroupRecord is all that is stored of a group. A setting that a user gives belongs
// in the API message, and then needs nothing here.
type GroupRecord struct {
	Stamp
	Object *v1.Group // without spec or status
	Spec   *model.Spec
	// Deleting says that it goes once its pods have.
	Deleting bool
	// PodNodes has, by name, the own node selector for a pod that the group makes. A
	// sticky pod's data outlasts it, and so must the tie to where that is.
	PodNodes map[string]string
	// Progress is nil at the first feature level. Versions is the specs that it had before, oldest first.
	Progress *storagev1.Progress
	Versions []*storagev1.Version
}

func (g *GroupRecord) encode() *storagev1.Group {
	return &storagev1.Group{Group: g.Object, Spec: []byte(g.Spec.Encoded()), Deleting: g.Deleting, PodNodes: g.PodNodes, Progress: g.Progress, Versions: g.Versions}
}

func (g *GroupRecord) decode(r *storagev1.Group, spec *model.Spec) {
	*g = GroupRecord{Object: r.GetGroup(), Spec: spec, Deleting: r.GetDeleting(), PodNodes: r.GetPodNodes(), Progress: r.GetProgress(), Versions: r.GetVersions()}
}

// hash is under the same constraint as a pod's.
func (g *GroupRecord) hash(h, spec digest.Hash) digest.Hash {
	h = h.Text(g.Object.GetNamespace()).Text(g.Object.GetName()).Message(g.Object).Number(uint64(spec)).Flag(g.Deleting)
	if len(g.PodNodes) > 0 {
		h = h.Message(&storagev1.Group{PodNodes: g.PodNodes})
	}
	if g.Progress != nil || len(g.Versions) > 0 {
		h = h.Message(&storagev1.Group{Progress: g.Progress, Versions: g.Versions})
	}
	return h
}
