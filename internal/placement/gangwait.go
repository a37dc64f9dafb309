package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxJudgedKinds is how many sorts of pod a gang may have, for its rules to be tested before it is woken.
const maxJudgedKinds = 8

var everyPod = &model.BoundRule{Counted: selector.Everything(), Counter: model.CounterKey{Pods: selector.Everything().String()}}

// sleepAsGang is sleep for a gang. If a change lets it in, then one of its pods goes to a
// node that was opened, so that node must pass the checks that all the pods have.
func (q *Queue) sleepAsGang(c *class, decide func(*Pod) *decision) {
	var kinds []*Pod
	seen, requests := map[classKey]bool{}, slices.Clone(c.pods[0].Spec.Requests)
	for _, p := range q.GangOf(c.pods[0]) {
		if key := q.ownKey(p); !seen[key] {
			seen[key], kinds, requests = true, append(kinds, p), model.MinRequests(requests, p.Spec.Requests)
		}
	}
	o := obstacles{leeway: q.leewayOfGang(kinds)}
	if len(kinds) > maxJudgedKinds || slices.ContainsFunc(kinds, func(p *Pod) bool { return q.pods.Replacer(p) != nil }) {
		// Judging them all could take building any number of counters, and one with a copy is
		// judged without that. So any pod may be in the way.
		rises := slices.ContainsFunc(kinds, func(p *Pod) bool {
			return slices.ContainsFunc(q.templates.bindingOf(p.template).Rules, func(r model.BoundRule) bool { return r.DependsOnOthers() })
		})
		o.untested = []source{{q.rules.podSetOf(everyPod), rises}}
		q.join(c, o, footprint{requests: requests, pods: len(c.pods)}, true)
		return
	}
	for i := range kinds {
		checks := q.lastingChecks(decide(kinds[i]))
		if i == 0 {
			o.checks = slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return c.dependsOnOthers() || c.kind == v1.Cause_KIND_LOST })
		}
		q.work.addVisits(len(o.checks) * len(checks))
		o.checks = slices.DeleteFunc(o.checks, func(c check) bool {
			return !slices.ContainsFunc(checks, func(other check) bool { return other.sameAs(&c) })
		})
	}
	o.untested = q.untestedSources(kinds, o.checks)
	q.join(c, o, footprint{requests: requests, pods: len(c.pods)}, true)
}

// untestedSources returns the pods that bear on any of a gang's by a rule or guard which is
// not among some checks.
func (q *Queue) untestedSources(kinds []*Pod, checks []check) (sources []source) {
	rises := map[*podSet]bool{}
	note := func(set *podSet, alsoRises bool) { rises[set] = rises[set] || alsoRises }
	for _, p := range kinds {
		for _, set := range q.rules.podSetsOf(p) {
			for _, counter := range set.counters {
				for _, g := range counter.guards {
					tested := slices.ContainsFunc(checks, func(c check) bool {
						return c.guard == g || g.impliedBy(&c, model.ExceptionFor(g.exceptKey, q.pods.labelsOf(p)))
					})
					if q.work.addVisits(1 + len(checks)); !tested && len(g.templates) > 0 {
						note(set, false)
					}
				}
			}
		}
		for _, h := range q.holds.all {
			if q.holds.InForce(h) {
				q.holds.eachOwnRule(h, func(r *model.BoundRule) {
					if q.pods.Matches(r.Pods, p) {
						note(q.rules.podSetOf(r), false)
					}
				})
			}
		}
		for i, rules := 0, q.templates.bindingOf(p.template).Rules; i < len(rules); i++ {
			r := &rules[i]
			tested := slices.ContainsFunc(checks, func(c check) bool {
				return c.hasCeiling() && c.kind == r.Kind && c.Counter == r.Counter && c.Bound == r.Bound && c.exception == r.Exception
			})
			if q.work.addVisits(visitsPerLookup + len(checks)); !tested && !r.Soft {
				note(q.rules.podSetOf(r), r.DependsOnOthers())
			}
		}
	}
	for set, rises := range rises {
		sources = append(sources, source{set, rises})
	}
	slices.SortFunc(sources, func(a, b source) int { return cmp.Compare(a.pods.key, b.pods.key) })
	return sources
}

// mayTakeGang reports whether the nodes that a list's checks let in have room for some
// number of pods, by their resources and by each limit that counts them. If the list evicts, any pod may
// be gone from a limit.
func (q *Queue) mayTakeGang(list *waitlist, n footprint) bool {
	nodes, pods := without(q.nodes.all, q.nodes.lost), int64(n.pods)
	var scratch bitset.Set
	evicts := q.anyToEvict(&list.leeway)
	for i := range list.checks {
		if c := &list.checks[i]; c.ready() && (!evicts || !c.yieldsToEviction()) {
			c.removeRefused(c.waitersThreshold(0), nodes, q.nodes, &scratch)
		}
	}
	// enough adds up room, which is asked only of nodes that have some.
	enough := func(room func(slot int, byResources int64) int64) bool {
		var total int64
		for slot := range nodes.All() {
			q.work.addVisits(1)
			if times := q.roomFor(list, q.nodes.hosts.items[slot]).Times(n.requests, pods); times == 0 {
				nodes.Put(slot, false)
			} else if total += room(slot, times); total >= pods {
				return true
			}
		}
		return false
	}
	return enough(func(_ int, byResources int64) int64 { return byResources }) && !slices.ContainsFunc(list.checks, func(c check) bool {
		taken := map[*domain]int64{}
		return c.hasCeiling() && c.self == 1 && !enough(func(slot int, room int64) int64 {
			if d := c.counter.topology.domainOf[slot]; d != nil {
				left := int64(c.Bound) - taken[d]
				if !evicts {
					left -= c.count(d)
				}
				room = min(room, left)
				taken[d] += room
			}
			return room
		})
	})
}
