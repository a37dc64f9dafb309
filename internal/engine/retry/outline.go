package retry

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An outline is what is remembered of a response: the same message, without what a retry
// supplies itself. Every caller's ids share one bound on bytes, so a few whole answers with
// large specs would push out all the others.

const (
	// OutlineLevel is the feature level from which every member can fill in more than pods.
	OutlineLevel = 2

	// MaxDetailBytes is an outline's room for the specs and reasons that a retry does
	// not supply, such as the spec of a scaled group. A retry is given the present
	// spec in place of one that did not fit.
	MaxDetailBytes = 4 << 10
)

// detailRoom is what is left of MaxDetailBytes.
type detailRoom int

// take uses up some bytes, if that many are left.
func (r *detailRoom) take(bytes int) bool {
	if bytes > int(*r) {
		return false
	}
	*r -= detailRoom(bytes)
	return true
}

// outline returns that of a response, with which it shares parts.
func (c *Call) outline(s *placement.State, response proto.Message) proto.Message {
	outline, room := shallow.Copy(response), detailRoom(MaxDetailBytes)
	switch r := outline.(type) {
	case *v1.PlaceResponse:
		r.Pods = outlinePods(s, r.GetPods(), c.Pods, &room)
	case *v1.UpdatePodsResponse:
		r.Pods = outlinePods(s, r.GetPods(), c.Pods, &room)
	case *v1.ApplyResponse:
		r.Pods = outlinePods(s, r.GetPods(), c.Pods, &room)
	}
	if s.FeatureLevel() < OutlineLevel {
		return outline
	}
	switch r := outline.(type) {
	case *v1.ApplyResponse:
		groups := make([]*v1.Group, len(r.GetGroups()))
		for i, g := range r.GetGroups() {
			if groups[i] = (&v1.Group{Status: g.GetStatus()}); g.Completions != nil {
				groups[i].Replicas = g.Replicas // which a job's status does not show
			}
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
// before OutlineLevel.
func (c *Call) fillIn(e explain.Explainer, outline proto.Message) {
	if r, ok := outline.(request.WithPods); ok {
		fillInPods(e, r.GetPods(), c.Pods)
	}
	switch r := outline.(type) {
	case *v1.ApplyResponse:
		for i, asked := range c.Groups {
			g := view.GroupSettings(asked.Object)
			g.Spec, g.Status = asked.Spec.Object, r.GetGroups()[i].GetStatus()
			if asked.KeepsReplicas {
				g.Replicas = cmp.Or(r.GetGroups()[i].Replicas, new(g.GetStatus().GetDesired()))
			}
			r.Groups[i] = g
		}
	case *v1.ScaleResponse:
		if g := e.State.Group(r.GetGroup().GetNamespace(), r.GetGroup().GetName()); g != nil {
			r.Group.Spec = cmp.Or(r.GetGroup().GetSpec(), g.Spec.Object)
			if len(r.GetGroup().GetLabels())+len(r.GetGroup().GetAnnotations()) == 0 {
				r.Group.Labels, r.Group.Annotations = g.Object.GetLabels(), g.Object.GetAnnotations()
			}
		}
	case *v1.MovePodsResponse:
		r.Deferred = c.Moves[len(r.GetMoves())+len(r.GetSkipped())+len(r.GetWaiting()):]
	}
}

// lastSpecs has the last spec that an outline gave for a pod of each group. That one
// copy serves the pods that follow and give none themselves.
type lastSpecs map[view.GroupName]*v1.PodSpec

// outlinePods keeps statuses, and what else differs from the request. Two fields serve as
// flags: Name is set if the pin is not the request's, and Group if the spec did not fit.
func outlinePods(s *placement.State, answers []*v1.Pod, asked []*request.Pod, room *detailRoom) []*v1.Pod {
	outlines, last := make([]*v1.Pod, len(answers)), lastSpecs{}
	var before *v1.PodStatus
	for i, p := range answers {
		given, status := asked[i], p.GetStatus()
		kept := &v1.Pod{Status: &v1.PodStatus{
			Node: status.GetNode(), Uid: status.GetUid(), Revision: status.GetRevision(), Existed: status.GetExisted(),
			EvictedFor: status.GetEvictedFor(), NodeLost: status.GetNodeLost(), Replaces: status.GetReplaces(), Keep: status.GetKeep(),
			Generation: status.GetGeneration(), Leaving: status.GetLeaving(),
			CreateTime: changedTime(before.GetCreateTime(), status.GetCreateTime()), PlaceTime: changedTime(before.GetPlaceTime(), status.GetPlaceTime()),
			EndTime: changedTime(before.GetEndTime(), status.GetEndTime()),
		}}
		before = status
		// The reason of a pod that was stored is worked out when read.
		if status.GetUid() == "" && room.take(len(status.GetReason())) {
			kept.Status.Reason = status.GetReason()
		}
		if p.GetNode() != given.Pin || p.GetAdopt() != given.Adopted {
			kept.Name, kept.Node, kept.Adopt = p.GetName(), p.GetNode(), p.GetAdopt()
		}
		switch {
		case hasOwnSpec(s, given), given.Inherits && p.GetSpec() == last[view.GroupOf(&given.Pod)]:
		case room.take(proto.Size(p.GetSpec())):
			kept.Spec, last[view.GroupOf(&given.Pod)] = p.GetSpec(), p.GetSpec()
		default:
			kept.Group = given.Group
		}
		outlines[i] = kept
	}
	return outlines
}

// changedTime returns nil if a pod has the same time as the pod before it, as most do. An empty
// message stands for no time.
func changedTime(before, t *timestamppb.Timestamp) *timestamppb.Timestamp {
	if before.GetSeconds() == t.GetSeconds() {
		return nil
	}
	return cmp.Or(t, &timestamppb.Timestamp{})
}

// laterTime is the reverse of changedTime.
func laterTime(before, changed *timestamppb.Timestamp) *timestamppb.Timestamp {
	if changed != nil && changed.GetSeconds() == 0 {
		return nil
	}
	return cmp.Or(changed, before)
}

// hasOwnSpec reports whether a pod has the request's spec, and not its group's.
func hasOwnSpec(s *placement.State, given *request.Pod) bool {
	if given.Group == "" || given.Inherits {
		return !given.Inherits
	}
	stored := s.Pod(given.Namespace, given.Name)
	return stored == nil || stored.Spec.Identical(given.Spec)
}

func fillInPods(e explain.Explainer, outlines []*v1.Pod, asked []*request.Pod) {
	last := lastSpecs{}
	var before *v1.PodStatus
	for i, given := range asked {
		kept, status := outlines[i], outlines[i].GetStatus()
		stored := e.State.Pod(given.Namespace, given.Name)
		if stored != nil && view.UID(stored) != status.GetUid() {
			stored = nil
		}
		if status.Group = given.Group; stored != nil {
			status.ApplySet = stored.ApplySet.String()
		}
		status.CreateTime, status.PlaceTime = laterTime(before.GetCreateTime(), status.GetCreateTime()), laterTime(before.GetPlaceTime(), status.GetPlaceTime())
		status.EndTime, before = laterTime(before.GetEndTime(), status.GetEndTime()), status
		switch {
		case status.GetNode() != "" || status.GetReason() != "":
		case stored != nil && stored.Node == "":
			status.Reason, status.Queue = e.Reason(stored), view.Held(e.State, stored)
		default:
			status.Reason = "it had no node when this request first ran"
		}

		p := view.PodMessage(&given.Pod, status)
		if p.Own = given.Own.Message(); kept.GetName() != "" {
			p.Node, p.Adopt = kept.GetNode(), kept.GetAdopt()
		}
		switch group := e.State.Group(given.Namespace, given.Group); {
		case kept.GetSpec() != nil:
			p.Spec, last[view.GroupOf(&given.Pod)] = kept.GetSpec(), kept.GetSpec()
		case kept.GetGroup() == "" && !given.Inherits:
		case kept.GetGroup() == "" && last[view.GroupOf(&given.Pod)] != nil:
			p.Spec = last[view.GroupOf(&given.Pod)]
		case stored != nil:
			p.Spec = stored.Spec.Object
		case group != nil:
			p.Spec = group.Spec.Object
		}
		outlines[i] = p
	}
}
