package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A group that pods join may end with too many. Which of them are to go shows only in the
// request, so they go here and not in the reaction, which sees only the state.

// A roll is the pods of one group that a request names.
type roll struct {
	names map[string]bool
	// joining are yet to be stored. adopts says that others are newly adopted.
	joining []*candidate
	adopts  bool
	// applied says that the request has the group too, and records that some of these
	// pods run. Together they are the mark of a dump.
	applied, records bool
	// saved is a pod that was read from a cluster and is not in this one, if any.
	saved *candidate
}

func rollsOf(job placeJob, sorted sortedPods) map[groupName]*roll {
	rolls := map[groupName]*roll{}
	for i, c := range job.pods {
		if c.Group == "" {
			continue
		}
		r := rolls[c.groupName()]
		if r == nil {
			r = &roll{names: map[string]bool{}, applied: job.applied[c.groupName()]}
			rolls[c.groupName()] = r
		}
		r.names[c.Name], r.records = true, r.records || c.Adopted
		if r.applied && c.revision != 0 && !sorted.existed[i] && !job.unconditional {
			r.saved = c
		}
	}
	for _, c := range sorted.adopted {
		if c.Group != "" {
			rolls[c.groupName()].adopts = true
		}
	}
	for _, c := range sorted.joining {
		rolls[c.groupName()].joining = append(rolls[c.groupName()].joining, c)
	}
	return rolls
}

// displaces reports whether a pod gives way to the roll's. An adopted one is known to
// have run, so only a later dump may say that it is gone.
func (r *roll) displaces(g *placement.Group, p *placement.Pod) bool {
	switch {
	case r.names[p.Name]:
		return false
	case p.Adopted:
		return r.applied && (r.records || !g.Object.GetSticky())
	default:
		return r.adopts || r.applied && r.records || !anchored(p) && len(r.joining) > 0
	}
}

// makeRoomFor removes the pods that groups have too many, in favour of those that a
// request names. So a dump never doubles pods, and a later one replaces an earlier one's.
func (b *Batch) makeRoomFor(rolls map[groupName]*roll) error {
	for _, name := range slices.SortedFunc(maps.Keys(rolls), compareGroupNames) {
		r, g := rolls[name], b.state.Group(name.namespace, name.name)
		if !r.adopts && !r.applied && (r.joining == nil || !g.Object.GetSticky()) {
			continue
		}
		displaced, overfull := r.surplus(b.state, g)
		if c := r.saved; c != nil && (displaced != nil || overfull) {
			return apierror.Fields(v1.ErrorReason_ERROR_REASON_STALE_REVISION, apierror.Violation{
				Field:       revisionField("pods", c.index),
				Description: fmt.Sprintf("pod %q is gone, and group %q has another in its place; leave it out, or force it", c.Name, g.Name),
			})
		}
		if overfull && r.joining != nil && g.Object.GetSticky() && g.Object.GetEach() == nil {
			return apierror.Fields(v1.ErrorReason_ERROR_REASON_IN_USE, apierror.Violation{
				Field:       fmt.Sprintf("pods[%d].group", r.joining[0].index),
				Description: fmt.Sprintf("group %q is sticky and has all its pods, so one would lose its data; raise its replicas, or name one of its pods", g.Name),
			})
		}
		for _, p := range displaced {
			b.tx.DeletePod(p)
		}
	}
	return nil
}

// surplus returns the pods that give way, and whether the group has too many even then.
func (r *roll) surplus(s *placement.State, g *placement.Group) (displaced []*placement.Pod, overfull bool) {
	quotas := map[string]placement.DomainTarget{"": {Count: int(g.Object.GetReplicas()) - len(r.joining)}}
	if g.Object.GetEach() != nil {
		quotas = s.Members.Targets(g, s.Nodes.AllBut(nil))
	}
	for domain, pods := range byDomain(s, g, s.Members.Of(g).Flat()) {
		quota, allowed := quotas[domain]
		extra := len(pods) - quota.Count
		named := g.Object.GetEach() == nil || slices.ContainsFunc(pods, func(p *placement.Pod) bool { return r.names[p.Name] })
		if allowed && named && extra > 0 {
			pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !r.displaces(g, p) })
			slices.SortFunc(pods, compareClaims)
			displaced, overfull = append(displaced, pods[max(0, len(pods)-extra):]...), overfull || extra > len(pods)
		}
	}
	slices.SortFunc(displaced, placement.CompareNumbers)
	return displaced, overfull
}

// rememberNodes has sticky groups note the own node selectors that a job gives their pods.
func (b *Batch) rememberNodes(pods []*candidate) {
	var changed []*placement.Group
	edited := map[groupName]*placement.Group{}
	for _, c := range pods {
		if c.Group == "" {
			continue
		}
		g, nodes := b.state.Group(c.Namespace, c.Group), c.own.Message().GetNodes()
		if !g.Object.GetSticky() || g.PodNodes[c.Name] == nodes || !g.MayName(c.Name) {
			continue
		}
		next := edited[nameOf(g)]
		if next == nil {
			next = new(*g)
			next.PodNodes, edited[nameOf(g)], changed = writableCopy(g.PodNodes), next, append(changed, next)
		}
		if next.PodNodes[c.Name] = nodes; nodes == "" {
			delete(next.PodNodes, c.Name)
		}
	}
	for _, g := range changed {
		b.tx.PutGroup(*g)
	}
}
