package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A guard is how the hard conflicts and limits of placed pods bind later ones. A carrier
// is a placed pod that has the rule. A pod that the rule selects may not enter a domain
// that has a carrier and already has max such pods. All the carriers of equal rules share
// one guard.
type guard struct {
	counter  *counter
	max      int32
	carriers tally
	// exceptKey is the key of the carriers' exceptions, if they have any, and
	// byException has the carriers again by exception.
	exceptKey   string
	byException map[model.Exception]*tally
	// templates counts the carriers by template, to name them in reasons.
	templates map[*template]int32
	// uncounted is how many carriers their own rule does not count. With none, a pod that
	// has the same conflict need not check the guard as well.
	uncounted int32
	// serial tells guards apart in the keys of waiting classes.
	serial uint64
	// byName says that it can bind one pod of a template and not another.
	byName bool
}

func (g *guard) kind() v1.Cause_Kind {
	if g.max == 0 {
		return v1.Cause_KIND_CONFLICT
	}
	return v1.Cause_KIND_LIMIT
}

// enforces reports whether the guard stands for a rule.
func (g *guard) enforces(r *model.BoundRule) bool {
	return r.IsInvariant() && r.Counter == g.counter.key && r.Bound == g.max && r.Exception.Key == g.exceptKey
}

// guardOf returns the guard that stands for a rule, and whether it had to be made.
func (x *ruleIndex) guardOf(r *model.BoundRule) (g *guard, isNew bool) {
	c := x.counterOf(r)
	if at := slices.IndexFunc(c.guards, func(g *guard) bool { return g.enforces(r) }); at >= 0 {
		return c.guards[at], false
	}
	x.lastGuard++
	g = &guard{
		counter: c, max: r.Bound, exceptKey: r.Exception.Key, serial: x.lastGuard,
		carriers: tally{topology: c.topology}, templates: map[*template]int32{},
	}
	if r.Exempted != nil {
		g.byException = map[model.Exception]*tally{}
	}
	if g.byName = namesPods(r.Pods); g.byName {
		x.guardsByName++
	}
	c.guards = append(c.guards, g)
	return g, true
}

// addCarrier counts a placed pod that has the guard's rule, or with -1 takes it out.
func (g *guard) addCarrier(p *Pod, labels *selector.Labels, r *model.BoundRule, delta int32) {
	g.carriers.add(p.host.slot, delta)
	if !r.Counted.Matches(labels) || model.ExceptionFor(r.Exception.Key, labels) != r.Exception {
		g.uncounted += delta
	}
	if g.templates[p.template] += delta; g.templates[p.template] == 0 {
		delete(g.templates, p.template)
	}
	if r.Exempted == nil {
		return
	}
	t := g.byException[r.Exception]
	if t == nil {
		t = &tally{topology: g.carriers.topology}
		g.byException[r.Exception] = t
	}
	if t.add(p.host.slot, delta); len(t.counts) == 0 {
		delete(g.byException, r.Exception)
	}
}

// ruleBehind returns the rule by which a placed pod takes part in a guard's check,
// or nil.
func (x *ruleIndex) ruleBehind(c *check, p *Pod) *model.BoundRule {
	rules := x.templates.bindingOf(p.template).Rules
	for i := range rules {
		if r := &rules[i]; c.guard.enforces(r) && r.AppliesTo(x.pods.labelsOf(p)) && (r.Exempted == nil || r.Exception != c.exception) {
			return r
		}
	}
	return nil
}

// guardedByName reports whether a rule that picks pods by name has a carrier in the pod's
// domain. Such a rule can bind this pod and not the others of its template.
func (x *ruleIndex) guardedByName(p *Pod) bool {
	for _, set := range x.podSetsOf(p) {
		for _, c := range set.counters {
			domain := c.topology.domainOf[p.slot]
			if slices.ContainsFunc(c.guards, func(g *guard) bool { return g.byName && g.carriers.counts[domain] > 0 }) {
				return true
			}
		}
	}
	return false
}

// namesPods reports whether a selector can tell the pods of one template apart.
func namesPods(pods selector.Selector) bool {
	return slices.ContainsFunc(pods, func(a selector.Alternative) bool {
		return slices.ContainsFunc(a, func(t selector.Term) bool { return t.Key == selector.Name })
	})
}
