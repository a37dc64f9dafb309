package engine

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An outline is what is remembered of a response: the same message, without what
// a retry supplies itself. Every caller's ids share one bound on bytes, so a few
// answers with large specs would push out all the others.

const (
	// outlineLevel is the feature level from which every member can fill in more than pods.
	outlineLevel = 2

	// maxDetailBytes is an outline's room for the specs and reasons that a retry does
	// not supply, such as the spec of a scaled group. A retry is given the present
	// spec in place of one that did not fit.
	maxDetailBytes = 4 << 10
)

// podAnswers is a response that echoes the request's pods.
type podAnswers interface{ GetPods() []*v1.Pod }

// detailRoom is what is left of maxDetailBytes.
type detailRoom int

// take reports whether there was enough.
func (r *detailRoom) take(bytes int) bool {
	if bytes > int(*r) {
		return false
	}
	*r -= detailRoom(bytes)
	return true
}

// outline leaves the response as it is, and shares parts with it.
func (b *Batch) outline(o *Op, response proto.Message) proto.Message {
	outline, room := shallow.Copy(response), detailRoom(maxDetailBytes)
	switch r := outline.(type) {
	case *v1.PlaceResponse:
		r.Pods = b.outlinePods(r.GetPods(), o.pods, &room)
	case *v1.UpdatePodsResponse:
		r.Pods = b.outlinePods(r.GetPods(), o.pods, &room)
	case *v1.ApplyResponse:
		r.Pods = b.outlinePods(r.GetPods(), o.pods, &room)
	}
	if b.state.FeatureLevel() < outlineLevel {
		return outline
	}
	switch r := outline.(type) {
	case *v1.ApplyResponse:
		groups := make([]*v1.Group, len(r.GetGroups()))
		for i, g := range r.GetGroups() {
			groups[i] = &v1.Group{Status: g.GetStatus()}
		}
		r.Groups = groups
	case *v1.ScaleResponse:
		if !room.take(proto.Size(r.GetGroup().GetSpec())) {
			r.Group = shallow.Copy(r.GetGroup())
			r.Group.Spec = nil
		}
		if !room.take(proto.Size(&v1.Group{Labels: r.GetGroup().GetLabels(), Annotations: r.GetGroup().GetAnnotations()})) {
			r.Group = shallow.Copy(r.GetGroup())
			r.Group.Labels, r.Group.Annotations = nil, nil
		}
	case *v1.MovePodsResponse:
		r.Deferred = nil
	}
	return outline
}

// fillIn turns an outline back into the response. It also takes the fuller ones from
// before outlineLevel.
func (b *Batch) fillIn(o *Op, outline proto.Message) {
	if r, ok := outline.(podAnswers); ok {
		b.fillInPods(r.GetPods(), o.pods)
	}
	switch r := outline.(type) {
	case *v1.ApplyResponse:
		for i, asked := range o.groups {
			g := settingsOf(asked.Object)
			g.Spec, g.Status = asked.Spec.Object, r.GetGroups()[i].GetStatus()
			if asked.keepsReplicas {
				g.Replicas = new(g.GetStatus().GetDesired())
			}
			r.Groups[i] = g
		}
	case *v1.ScaleResponse:
		if g := b.state.Group(r.GetGroup().GetNamespace(), r.GetGroup().GetName()); g != nil {
			r.Group.Spec = cmp.Or(r.GetGroup().GetSpec(), g.Spec.Object)
			if len(r.GetGroup().GetLabels())+len(r.GetGroup().GetAnnotations()) == 0 {
				r.Group.Labels, r.Group.Annotations = g.Object.GetLabels(), g.Object.GetAnnotations()
			}
		}
	case *v1.MovePodsResponse:
		r.Deferred = o.moves[len(r.GetMoves())+len(r.GetSkipped()):]
	}
}

// lastSpecs has the last spec that an outline gave for a pod of each group. That one
// copy serves the pods that follow and give none themselves.
type lastSpecs map[groupName]*v1.PodSpec

func (c *candidate) groupName() groupName { return groupName{c.Namespace, c.Group} }

// outlinePods keeps statuses, and what else differs from the request. The name marks a
// pod with another pin, and the group one whose spec did not fit.
func (b *Batch) outlinePods(answers []*v1.Pod, asked []*candidate, room *detailRoom) []*v1.Pod {
	outlines, last := make([]*v1.Pod, len(answers)), lastSpecs{}
	for i, p := range answers {
		c, status := asked[i], p.GetStatus()
		kept := &v1.Pod{Status: &v1.PodStatus{
			Node: status.GetNode(), Uid: status.GetUid(), Revision: status.GetRevision(), Existed: status.GetExisted(),
			EvictedFor: status.GetEvictedFor(), NodeLost: status.GetNodeLost(), Replaces: status.GetReplaces(), Keep: status.GetKeep(),
		}}
		// The reason of a pod that was stored is worked out when read.
		if status.GetUid() == "" && room.take(len(status.GetReason())) {
			kept.Status.Reason = status.GetReason()
		}
		if p.GetNode() != c.Pin || p.GetAdopt() != c.Adopted {
			kept.Name, kept.Node, kept.Adopt = p.GetName(), p.GetNode(), p.GetAdopt()
		}
		switch {
		case b.hasOwnSpec(c), c.inherits && p.GetSpec() == last[c.groupName()]:
		case room.take(proto.Size(p.GetSpec())):
			kept.Spec, last[c.groupName()] = p.GetSpec(), p.GetSpec()
		default:
			kept.Group = c.Group
		}
		outlines[i] = kept
	}
	return outlines
}

// hasOwnSpec reports whether a pod has the request's spec, and not its group's.
func (b *Batch) hasOwnSpec(c *candidate) bool {
	if c.Group == "" || c.inherits {
		return !c.inherits
	}
	stored := b.state.Pod(c.Namespace, c.Name)
	return stored == nil || stored.Spec.Identical(c.Spec)
}

func (b *Batch) fillInPods(outlines []*v1.Pod, asked []*candidate) {
	last := lastSpecs{}
	for i, c := range asked {
		kept, status := outlines[i], outlines[i].GetStatus()
		stored := b.state.Pod(c.Namespace, c.Name)
		if stored != nil && uid(stored) != status.GetUid() {
			stored = nil
		}
		status.Group = c.Group
		switch {
		case status.GetNode() != "" || status.GetReason() != "":
		case stored != nil && stored.Node == "":
			status.Reason = b.explainer.Reason(stored)
		default:
			status.Reason = "it had no node when this request first ran"
		}

		p := podMessage(&c.Pod, status)
		if p.Own = c.own.Message(); kept.GetName() != "" {
			p.Node, p.Adopt = kept.GetNode(), kept.GetAdopt()
		}
		switch group := b.state.Group(c.Namespace, c.Group); {
		case kept.GetSpec() != nil:
			p.Spec, last[c.groupName()] = kept.GetSpec(), kept.GetSpec()
		case kept.GetGroup() == "" && !c.inherits:
		case kept.GetGroup() == "" && last[c.groupName()] != nil:
			p.Spec = last[c.groupName()]
		case stored != nil:
			p.Spec = stored.Spec.Object
		case group != nil:
			p.Spec = group.Spec.Object
		}
		outlines[i] = p
	}
}
