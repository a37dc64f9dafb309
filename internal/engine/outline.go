package engine

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An outline is what is remembered of a response: the same message, without what
// a retry supplies itself. Every caller's ids share one bound on bytes, so a few
// answers with large specs would push out all the others.
//
// A field that an outline has stands for itself, and one that it lacks is filled
// in. So the fuller records of older versions need no reader of their own.

// maxDetailBytes is an outline's room for the specs and reasons that a retry does
// not supply, such as the spec of a scaled group. A retry is given the present
// spec in place of one that did not fit.
const maxDetailBytes = 4 << 10

// podAnswers is a response that echoes the request's pods.
type podAnswers interface{ GetPods() []*v1.Pod }

// knownSpecs has the specs of groups, as far as an outline and its request give them.
type knownSpecs map[groupName]*v1.PodSpec

func specsGivenBy(o *Op) knownSpecs {
	known := knownSpecs{}
	for _, g := range o.groups {
		known[nameOf(g)] = g.Spec.Object
	}
	return known
}

// of returns the spec that a pod is expected to have, or nil.
func (k knownSpecs) of(c *candidate) *v1.PodSpec {
	if c.inherits {
		return k[groupName{c.Namespace, c.Group}]
	}
	return c.Spec.Object
}

// note lets one copy of a group's spec serve all the pods that join it.
func (k knownSpecs) note(c *candidate, spec *v1.PodSpec) {
	if c.inherits {
		k[groupName{c.Namespace, c.Group}] = spec
	}
}

// An outliner makes one outline.
type outliner struct {
	known knownSpecs
	room  int
	equal map[[2]*v1.PodSpec]bool // spares comparing the spec of each replica
}

// outline leaves the response as it is, and shares parts with it.
func (b *Batch) outline(o *Op, response proto.Message) proto.Message {
	w := outliner{known: specsGivenBy(o), room: maxDetailBytes, equal: map[[2]*v1.PodSpec]bool{}}
	outline := shallowCopy(response)
	switch r := outline.(type) {
	case *v1.PlaceResponse:
		r.Pods = w.pods(r.GetPods(), o.pods)
	case *v1.UpdatePodsResponse:
		r.Pods = w.pods(r.GetPods(), o.pods)
	case *v1.ApplyResponse:
		r.Pods = w.pods(r.GetPods(), o.pods)
	}
	if b.tx.FeatureLevel() == 1 {
		// A member may be of a version that fills in only pods.
		spellOutMoves(outline, o.moves)
		return outline
	}
	switch r := outline.(type) {
	case *v1.ApplyResponse:
		r.Groups = w.groups(r.GetGroups(), o.groups)
	case *v1.ScaleResponse:
		if !w.fits(proto.Size(r.GetGroup().GetSpec())) {
			r.Group = shallowCopy(r.GetGroup())
			r.Group.Spec = nil
		}
	}
	return outline
}

func (w *outliner) pods(answers []*v1.Pod, asked []*candidate) []*v1.Pod {
	outlines := make([]*v1.Pod, len(answers))
	for i, p := range answers {
		c, status := asked[i], p.GetStatus()
		kept := &v1.Pod{Status: &v1.PodStatus{
			Node: status.GetNode(), Uid: status.GetUid(), Revision: status.GetRevision(), Existed: status.GetExisted(),
			EvictedFor: status.GetEvictedFor(), NodeLost: status.GetNodeLost(),
		}}
		if p.GetNode() != c.Pin || p.GetAdopt() != c.Adopted {
			// The name tells a pod that has no pin from one that has the request's.
			kept.Name, kept.Node, kept.Adopt = p.GetName(), p.GetNode(), p.GetAdopt()
		}
		switch {
		case w.same(p.GetSpec(), w.known.of(c)):
		case w.fits(proto.Size(p.GetSpec())):
			kept.Spec = p.GetSpec()
			w.known.note(c, p.GetSpec())
		default:
			// The group says where to look. A bare pod's spec differs only in spelling.
			kept.Group = p.GetGroup()
		}
		// The reason of a pod that was stored is worked out when read.
		if status.GetUid() == "" && w.fits(len(status.GetReason())) {
			kept.Status.Reason = status.GetReason()
		}
		outlines[i] = kept
	}
	return outlines
}

func (w *outliner) groups(answers []*v1.Group, asked []*placement.Group) []*v1.Group {
	outlines := make([]*v1.Group, len(answers))
	for i, g := range answers {
		outlines[i] = &v1.Group{Status: g.GetStatus()}
		// A group keeps its first spelling of a spec.
		if !w.same(g.GetSpec(), asked[i].Spec.Object) && w.fits(proto.Size(g.GetSpec())) {
			outlines[i].Spec = g.GetSpec()
		}
	}
	return outlines
}

// fits takes room for a detail, if there is enough.
func (w *outliner) fits(bytes int) bool {
	if bytes > w.room {
		return false
	}
	w.room -= bytes
	return true
}

func (w *outliner) same(a, b *v1.PodSpec) bool {
	if a == b {
		return true
	}
	pair := [2]*v1.PodSpec{a, b}
	equal, compared := w.equal[pair]
	if !compared {
		equal = proto.Equal(a, b)
		w.equal[pair] = equal
	}
	return equal
}

func shallowCopy[M proto.Message](message M) M {
	to := message.ProtoReflect().New()
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	return to.Interface().(M)
}

// fillIn turns an outline back into the response.
func (b *Batch) fillIn(o *Op, outline proto.Message) {
	if r, ok := outline.(podAnswers); ok {
		known := specsGivenBy(o)
		for i, c := range o.pods {
			r.GetPods()[i] = b.filledPod(r.GetPods()[i], c, known)
		}
	}
	switch r := outline.(type) {
	case *v1.ApplyResponse:
		for i, asked := range o.groups {
			kept := r.GetGroups()[i]
			r.Groups[i] = settingsOf(asked.Object)
			r.Groups[i].Spec, r.Groups[i].Status = cmp.Or(kept.GetSpec(), asked.Spec.Object), kept.GetStatus()
		}
	case *v1.ScaleResponse:
		if g := b.tx.Group(r.GetGroup().GetNamespace(), r.GetGroup().GetName()); g != nil && r.GetGroup().GetSpec() == nil {
			r.Group.Spec = g.Spec.Object
		}
	}
	spellOutMoves(outline, o.moves)
}

func (b *Batch) filledPod(kept *v1.Pod, c *candidate, known knownSpecs) *v1.Pod {
	status := kept.GetStatus()
	stored := b.tx.Pod(c.Namespace, c.Name)
	if stored != nil && uid(stored) != status.GetUid() {
		stored = nil
	}
	status.Group = c.Group
	switch {
	case status.GetNode() != "" || status.GetReason() != "":
	case stored != nil && stored.Node == "":
		status.Reason = b.tx.Reason(stored)
	default:
		status.Reason = "it had no node when this request first ran"
	}

	p := podMessage(&c.Pod, status)
	if kept.GetName() != "" {
		p.Node, p.Adopt = kept.GetNode(), kept.GetAdopt()
	}
	switch group := b.tx.Group(c.Namespace, c.Group); {
	case kept.GetSpec() != nil:
		p.Spec = kept.GetSpec()
		known.note(c, p.GetSpec())
	case kept.GetGroup() == "" && known.of(c) != nil:
		p.Spec = known.of(c)
	case stored != nil:
		p.Spec = stored.Spec.Object
	case group != nil:
		p.Spec = group.Spec.Object
	}
	return p
}
