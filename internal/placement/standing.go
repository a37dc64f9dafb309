package placement

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Score is how soft rules like a place, or the sum of that over several pods.
type Score struct {
	Points int64
	Excess []int64
}

// Plus returns the sum of a score and a multiple of another.
func (s Score) Plus(other Score, times int64) Score {
	sum := Score{s.Points + times*other.Points, make([]int64, max(len(s.Excess), len(other.Excess)))}
	copy(sum.Excess, s.Excess)
	for i, excess := range other.Excess {
		sum.Excess[i] += times * excess
	}
	return sum
}

// Compare orders scores as choosing does, the better one last.
func (s Score) Compare(other Score) int {
	difference := s.Plus(other, -1)
	for _, excess := range difference.Excess {
		if difference.Points == 0 && excess != 0 {
			return cmp.Compare(0, excess)
		}
	}
	return cmp.Compare(difference.Points, 0)
}

// A Standing is how a pod does on its node, by the standard Holding.
type Standing struct {
	// Unsupported says that an affinity or spread is not met, and Unsound that
	// anything else is wrong. No other pod's move can make a pod unsound.
	Unsupported, Unsound bool
	// Crowd is the pods that its broken conflicts, limits and spreads count there.
	Crowd int64
	Score
	// Content says that no node could score better.
	Content bool
}

// Holds reports whether no hard rule is broken.
func (s Standing) Holds() bool { return !s.Unsupported && !s.Unsound }

// Standing judges a pod, stored or not, on the node it names, with any stored pod
// of its name removed.
func (s *State) Standing(p *Pod) (standing Standing) {
	s.judgeInPlace(allRules, p, Holding, func(d *decision, node bitset.Set) { standing = d.standing(s.host(p.Node), node) })
	return standing
}

func (d *decision) standing(h *host, node bitset.Set) Standing {
	s := Standing{Unsound: !h.stock.fits(d.pod.Spec.requests), Content: len(d.weights) == 0}
	for i := range d.checks {
		c := &d.checks[i]
		if !d.refuses(c, node) {
			continue
		}
		leans := c.kind == v1.Cause_KIND_AFFINITY || c.kind == v1.Cause_KIND_SPREAD
		s.Unsupported, s.Unsound = s.Unsupported || leans, s.Unsound || !leans
		if c.hasCeiling() {
			s.Crowd += c.count(c.counter.topology.domainOf[h.slot])
		}
	}
	s.Points = -d.scoreWeights(d.weights, node)
	s.Points -= int64(d.scores.Of(h.slot))
	for i := range d.softSpreads {
		excess := d.scoreSpread(&d.softSpreads[i], node)
		excess += int64(d.scores.Of(h.slot))
		s.Excess, s.Content = append(s.Excess, excess), s.Content && excess <= 0
	}
	return s
}

// A dependentIndex finds the templates that have some sort of rule which counts a
// pod. It is built on first use, so only clusters that need it pay for it.
type dependentIndex struct {
	follows   func(*rule) bool
	templates *postings.Reverse[*template]
}

func (x *dependentIndex) add(t *template) {
	if x.templates == nil {
		return
	}
	var pods selector.Selector
	for _, r := range t.binding.rules {
		if x.follows(r.rule) {
			pods = append(pods, r.pods...)
		}
	}
	if pods != nil {
		x.templates.Add(pods, t)
	}
}

func (x *dependentIndex) remove(t *template) {
	if x.templates != nil {
		x.templates.Remove(t)
	}
}

// counting returns the templates with placed pods whose rules count a pod.
func (s *State) counting(p *Pod, x *dependentIndex) []*template {
	if x.templates == nil {
		x.templates = postings.NewReverse[*template]()
		for _, t := range s.templates {
			if t.binding != nil {
				x.add(t)
			}
		}
	}
	return slices.DeleteFunc(x.templates.Match(s.labelsOf(p), nil), func(t *template) bool { return len(t.placed) == 0 })
}

// GroupsLeaningOn returns the groups whose hard affinities or spreads count a
// pod, in no particular order and perhaps more than once.
func (s *State) GroupsLeaningOn(p *Pod) (groups []*Group) {
	for _, t := range s.counting(p, &s.leaners) {
		if g := s.Group(t.namespace, t.group); g != nil {
			groups = append(groups, g)
		}
	}
	return groups
}

// Dependents is how the other pods do whose affinities, spreads or soft rules
// count one pod.
type Dependents struct {
	unsupported map[*Pod]bool
	// Score leaves out what depends on their nodes alone.
	Score
}

// Dependents judges those of a placed pod. Unless soft is set, it looks only at
// the ones with hard affinities or spreads.
func (s *State) Dependents(p *Pod, soft bool) Dependents {
	index, all := &s.leaners, Dependents{unsupported: map[*Pod]bool{}}
	if soft {
		index = &s.dependents
	}
	for _, t := range s.counting(p, index) {
		for _, alike := range s.alikePods(t, p) {
			var standing Standing
			s.judgeInPlace(scope(soft), alike[0], Holding, func(d *decision, node bitset.Set) {
				d.weights = slices.DeleteFunc(d.weights, func(w weight) bool { return w.boundRule == nil })
				standing = d.standing(s.host(alike[0].Node), node)
			})
			all.Score = all.Plus(standing.Score, int64(len(alike)))
			for _, other := range alike {
				if standing.Unsupported {
					all.unsupported[other] = true
				}
			}
		}
	}
	return all
}

// alikePods sorts a template's placed pods, all but one, into lists that its
// affinities, spreads and soft rules cannot tell apart.
func (s *State) alikePods(t *template, except *Pod) map[string][]*Pod {
	var terms []term
	for i, rules := 0, s.bindingOf(t).rules; i < len(rules); i++ {
		if r := &rules[i]; !r.guards() {
			terms = append(terms, term{boundRule: r, counter: s.counterOf(r)})
		}
	}
	s.effort += len(t.placed) * len(terms) / visitsPerStep
	lists := map[string][]*Pod{}
	var key []byte
	for _, p := range t.placed {
		if key = key[:0]; p == except {
			continue
		}
		if p.Replaces != nil || s.Replacer(p) != nil {
			key = append(key, p.Name...)
		}
		labels := s.labelsOf(p)
		for _, r := range terms {
			domain := r.counter.topology.domainOf[p.host.slot]
			key = binary.AppendVarint(key, int64(r.counter.counts[domain]))
			key = append(key, flags(domain != nil, r.appliesTo(labels), r.pods.Matches(labels),
				r.counter.eligible == nil || r.counter.eligible.nodes.Has(p.host.slot)))
			if domain != nil && len(r.spread.GetShares()) > 0 {
				key = append(key, domain.name...)
			}
		}
		lists[string(key)] = append(lists[string(key)], p)
	}
	return lists
}

func flags(each ...bool) (all byte) {
	for i, set := range each {
		if set {
			all |= 1 << i
		}
	}
	return all
}

// Undermined returns the pods that were supported before and are not now, by
// namespace and name.
func (now Dependents) Undermined(before Dependents) (pods []*Pod) {
	for p := range now.unsupported {
		if !before.unsupported[p] {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, ComparePods)
	return pods
}

// Leans reports whether a pod has a hard affinity or spread, and so can stop
// holding when others come or go.
func (s *State) Leans(p *Pod) bool {
	return slices.ContainsFunc(s.bindingOf(s.templateOf(p)).rules, func(r boundRule) bool { return r.leans() })
}
