package disrupt

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// These functions return a copy of a pod as a disruption would leave it, so that it can be
// judged in that form first. They change nothing.

// AsPending returns a pod in search of another node.
func AsPending(s *placement.State, p *placement.Pod) *placement.Pod {
	next := p.Detached()
	if p.Group != "" {
		next.Domain = s.Members.DomainsOf(s.Group(p.Namespace, p.Group))(p)
	}
	if p.Adopted || p.Group != "" {
		// That pin only said where it ran.
		next.Pin = ""
	}
	next.Node, next.Adopted, next.Eviction = "", false, nil
	return next
}

// AsEvicted is AsPending for a pod that nobody chose to move. A sticky one waits for the
// node that has its data.
func AsEvicted(s *placement.State, p *placement.Pod) *placement.Pod {
	next := AsPending(s, p)
	if firstOf(sticky, s, p) != 0 {
		next.Pin, next.Domain = p.Node, ""
	}
	return next
}

// Outdated reports whether a pod has an earlier spec than its group, if it has a group.
func Outdated(s *placement.State, p *placement.Pod) bool {
	return p.Group != "" && s.Outdated(s.Group(p.Namespace, p.Group), p)
}

// WithNewSpec returns a pod where it is, with its group's present spec.
func WithNewSpec(s *placement.State, g *placement.Group, p *placement.Pod) *placement.Pod {
	next, own := p.Detached(), p.Spec.Own()
	if p.Adopted {
		// Its own labels only record how it differed from an earlier spec. Nobody asked for them.
		own = p.Spec.OwnUnder(g.Spec)
	}
	next.Spec, next.Basis = g.Spec.For(p.Name, own), s.BasisOf(g)
	next.Overstayed = StillOverstayed(p, next.Spec)
	return next
}

// MayStay reports whether a pod's node has nothing new against its next form.
func MayStay(s *placement.State, p, next *placement.Pod) bool {
	// Otherwise a group could fill held room for a short time, and then drop its time limit.
	if s.Holds.WouldDelay(p, next.Spec) {
		return false
	}
	after := s.Scheduler.Violations(next, placement.Admission)
	return after == nil || !after.WorseThan(s.Scheduler.Violations(p, placement.Admission))
}

// AsPendingWithNewSpec is AsPending with its group's present spec. A pod that has to move
// anyway should go where that spec allows, or a sticky one would stay outdated.
func AsPendingWithNewSpec(s *placement.State, p *placement.Pod) *placement.Pod {
	if !Outdated(s, p) {
		return AsPending(s, p)
	}
	g := s.Group(p.Namespace, p.Group)
	next := WithNewSpec(s, g, p)
	next.Node, next.Domain, next.Adopted, next.Eviction = "", s.Members.DomainsOf(g)(p), false, nil
	return next
}

// AsMoved returns a pod on another node: with its old spec, unless only its group's
// present one is admitted there.
func AsMoved(s *placement.State, p *placement.Pod, node string) *placement.Pod {
	there := AsPending(s, p)
	if there.Node = node; Outdated(s, p) && s.Scheduler.Violations(there, placement.Admission) != nil {
		there = AsPendingWithNewSpec(s, p)
		there.Node = node
	}
	return there
}

// StillOverstayed reports whether a pod's tolerations have run out once it has a new
// spec. Other tolerations get their full time.
func StillOverstayed(p *placement.Pod, next *model.Spec) bool {
	return p.Overstayed && slices.EqualFunc(p.Spec.Object.GetTolerations(), next.Object.GetTolerations(),
		func(a, b *v1.Toleration) bool { return proto.Equal(a, b) })
}
