package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A pod needs the pods that its hard affinities count, and follows those of them that are in its
// domain. Pods are tied if one needs the other.

// maxToldApart is how many waiting pods a template may have for their names to count in a deadlock.
const maxToldApart = 16

// A tieIndex leads from a pod to those that need it.
type tieIndex struct {
	needing dependentIndex
	// placed and pending count the pods that need others.
	placed, pending int
	// unbound has the templates of such pods that needing may not know yet.
	unbound map[*template]struct{}
	// suspects has at least one template of every circle of waiting pods that need each other.
	suspects map[*template]struct{}
}

func newTieIndex() tieIndex {
	return tieIndex{
		needing: dependentIndex{follows: (*model.Rule).IsHardAffinity, templates: postings.NewReverse[*template]()},
		unbound: map[*template]struct{}{}, suspects: map[*template]struct{}{},
	}
}

// NeedsOthers reports whether the pod has a hard affinity. A profile cannot give it one.
func (p *Pod) NeedsOthers() bool { return hasHardAffinity(p.Spec) }

func hasHardAffinity(spec *model.Spec) bool {
	return slices.ContainsFunc(spec.Object.GetAffinities(), func(a *v1.Affinity) bool { return a.Weight == nil })
}

func (x *tieIndex) count(p *Pod, delta int) {
	if !p.NeedsOthers() {
		return
	}
	t := p.template
	if t.binding == nil {
		x.unbound[t] = struct{}{}
	}
	if p.Node != "" {
		x.placed += delta
	} else if x.pending += delta; len(t.pending) == 0 {
		delete(x.suspects, t)
	} else if len(t.pending) <= maxToldApart+1 {
		x.suspects[t] = struct{}{}
	}
}

func (x *tieIndex) unbind(t *template) {
	x.needing.remove(t)
	if delete(x.unbound, t); hasHardAffinity(t.spec) && len(t.placed)+len(t.pending) > 0 {
		x.unbound[t] = struct{}{}
		if len(t.pending) > 0 {
			x.suspects[t] = struct{}{}
		}
	}
}

// AnyNeedOthers reports whether any pod in a phase has a hard affinity.
func (s *Scheduler) AnyNeedOthers(phase Phase) bool {
	x := &s.templates.ties
	return phase&Placed != 0 && x.placed > 0 || phase&Pending != 0 && x.pending > 0
}

// bindNeeding makes the index whole. What it has done stays done if it is stopped.
func (s *Scheduler) bindNeeding() {
	for t := range s.templates.ties.unbound {
		if len(t.placed)+len(t.pending) > 0 {
			s.work.build(func() { s.templates.bindingOf(t) })
		}
		delete(s.templates.ties.unbound, t)
	}
}

// needing returns the templates whose pods need a pod with some labels, in no particular order.
func (s *Scheduler) needing(pod *selector.Labels) []*template {
	templates, cost := s.templates.ties.needing.templates.Match(pod, nil)
	s.work.visitOrStop(1 + cost + len(templates))
	return templates
}

// Needs reports whether a hard affinity of a pod counts another.
func (s *Scheduler) Needs(p, other *Pod) bool {
	return p.ID != other.ID && p.NeedsOthers() && slices.ContainsFunc(s.RulesOf(p), func(r model.BoundRule) bool {
		return r.IsHardAffinity() && s.pods.Matches(r.Pods, other)
	})
}

// Follows reports whether a placed pod has another in the domain in which it needs that.
func (s *Scheduler) Follows(p, other *Pod) bool {
	return p.ID != other.ID && p.NeedsOthers() && slices.ContainsFunc(s.RulesOf(p), func(r model.BoundRule) bool {
		return r.IsHardAffinity() && s.shareDomain(&r, p, other) && s.pods.Matches(r.Pods, other)
	})
}

func (s *Scheduler) shareDomain(r *model.BoundRule, a, b *Pod) bool {
	if s.work.addVisits(1); a.Node == b.Node || r.Counter.Topology.PerNode() {
		return a.Node == b.Node
	}
	domainOf := s.nodes.topology(r.Counter.Topology).domainOf
	domain := domainOf[s.nodes.host(a.Node).slot]
	return domain != nil && domain == domainOf[s.nodes.host(b.Node).slot]
}

// maxFollowersElsewhere is the size of the largest template whose pods Followers looks for on other nodes.
const maxFollowersElsewhere = 64

// Followers returns the pods that follow a placed pod, oldest first. Of many replicas
// it returns only those on the same node.
func (s *Scheduler) Followers(p *Pod) (followers []*Pod) {
	s.bindNeeding()
	for _, t := range s.needing(s.pods.labelsOf(p)) {
		candidates := t.placed
		if len(candidates) > maxFollowersElsewhere {
			candidates = s.nodes.host(p.Node).pods
		}
		s.work.visitOrStop(len(candidates))
		for _, other := range candidates {
			if other.template == t && s.Follows(other, p) {
				followers = append(followers, other)
			}
		}
	}
	return oldestFirst(followers)
}

// WaitingFor returns the pending pods that need any of some pods, oldest first.
func (s *Scheduler) WaitingFor(pods []*Pod) []*Pod {
	s.bindNeeding()
	templates := map[*template]struct{}{}
	for _, p := range pods {
		for _, t := range s.needing(s.pods.labelsOf(p)) {
			templates[t] = struct{}{}
		}
	}
	return s.pendingOf(templates)
}

// MayBeDeadlocked reports whether Deadlocked is worth calling.
func (s *Scheduler) MayBeDeadlocked() bool { return len(s.templates.ties.suspects) > 0 }

// Deadlocked returns the pending pods that need each other in a circle, oldest first. The queue
// alone never places those, since none of them can go first.
func (s *Scheduler) Deadlocked() []*Pod {
	s.bindNeeding()
	x := &s.templates.ties
	neededBy, needs := map[*template][]*template{}, map[*template][]*template{}
	var visit func(t *template)
	visit = func(t *template) {
		if _, seen := neededBy[t]; !seen {
			neededBy[t] = s.stuckBehind(t)
			for _, other := range neededBy[t] {
				needs[other] = append(needs[other], t)
				visit(other)
			}
		}
	}
	for t := range x.suspects {
		visit(t)
	}
	circles := map[*template]struct{}{}
	for t := range neededBy {
		circles[t] = struct{}{}
	}
	dropLooseEnds(circles, neededBy, needs)
	dropLooseEnds(circles, needs, neededBy)
	x.suspects = circles
	return s.pendingOf(circles)
}

// stuckBehind returns the other templates whose waiting pods cannot go before those of t.
func (s *Scheduler) stuckBehind(t *template) (templates []*template) {
	named := t.pending
	if len(named) > maxToldApart {
		named = []*Pod{named[0].Detached()}
		named[0].Name = ""
	}
	for _, p := range named {
		templates = append(templates, s.needing(s.pods.labelsOf(p))...)
	}
	return slices.DeleteFunc(templates, func(other *template) bool {
		own := other.indexedLabels()
		own.OfNamespace = s.catalog.NamespaceLabels(other.namespace)
		// An affinity that counts its own pod lets that go first.
		return other == t || len(other.pending) == 0 ||
			!slices.ContainsFunc(other.binding.Rules, func(r model.BoundRule) bool { return r.IsHardAffinity() && r.Self(own) == 0 })
	})
}

// dropLooseEnds removes from a graph the vertices that no edge leaves, until there are none.
func dropLooseEnds(vertices map[*template]struct{}, out, in map[*template][]*template) {
	edges := map[*template]int{}
	var loose []*template
	for t := range vertices {
		for _, to := range out[t] {
			if _, kept := vertices[to]; kept {
				edges[t]++
			}
		}
		if edges[t] == 0 {
			loose = append(loose, t)
		}
	}
	for len(loose) > 0 {
		t := pop(&loose)
		delete(vertices, t)
		for _, from := range in[t] {
			if edges[from]--; edges[from] == 0 {
				loose = append(loose, from)
			}
		}
	}
}

func (s *Scheduler) pendingOf(templates map[*template]struct{}) (pods []*Pod) {
	for t := range templates {
		s.work.visitOrStop(visitsPerLookup * len(t.pending))
		pods = append(pods, t.pending...)
	}
	return oldestFirst(pods)
}

func oldestFirst(pods []*Pod) []*Pod {
	slices.SortFunc(pods, func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) })
	return pods
}
