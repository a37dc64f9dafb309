package placement

import (
	"maps"
	"math"
	"slices"
)

// A cohort is placed pods that are of no use without each other: those of a `together` group, or
// bare ones that were placed as one gang. A preemptor evicts all of them or none, and so may evict
// one only if it may evict each.

// A cohortKey has either a group or the id of a gang. The zero value is no cohort.
type cohortKey struct {
	group podName
	gang  uint64
}

// A cohortIndex finds the pods of each cohort.
type cohortIndex struct {
	byKey    map[cohortKey]map[*Pod]struct{}
	together map[podName]bool // the groups that make one
	// changed has those that the censuses have yet to hear of.
	changed map[cohortKey]struct{}
	// mixed has those in which a search has found one pod to shield another. A change
	// to any of their pods may make victims on other nodes.
	mixed map[cohortKey]struct{}
}

func newCohortIndex() cohortIndex {
	return cohortIndex{map[cohortKey]map[*Pod]struct{}{}, map[podName]bool{}, map[cohortKey]struct{}{}, map[cohortKey]struct{}{}}
}

// keyOf returns the cohort that a pod is in whenever it is placed.
func (x *cohortIndex) keyOf(p *Pod) cohortKey {
	switch group := (podName{p.Namespace, p.Group}); {
	case p.Group == "":
		return cohortKey{gang: p.Cohort}
	case len(x.together) > 0 && x.together[group]:
		return cohortKey{group: group}
	default:
		return cohortKey{}
	}
}

// enlist adds a pod, which may be nil or pending, to its cohort, or takes it out.
func (x *indexer) enlist(p *Pod, in bool) {
	if p == nil || p.Node == "" {
		return
	}
	cohorts := &x.pods.cohorts
	key := cohorts.keyOf(p)
	if key == (cohortKey{}) {
		return
	}
	if cohorts.byKey[key] == nil {
		cohorts.byKey[key] = map[*Pod]struct{}{}
	}
	if in {
		cohorts.byKey[key][p] = struct{}{}
	} else if delete(cohorts.byKey[key], p); len(cohorts.byKey[key]) == 0 {
		delete(cohorts.byKey, key)
	}
	x.cohortChanged(key)
}

// cohortChanged follows a change to a cohort's pods, or to what protects one.
func (x *indexer) cohortChanged(key cohortKey) {
	cohorts := &x.pods.cohorts
	if x.work.addVisits(visitsPerLookup); cohorts.byKey[key] != nil {
		cohorts.changed[key] = struct{}{}
	} else {
		delete(cohorts.changed, key)
	}
	if _, mixed := cohorts.mixed[key]; mixed && !x.queue.muted {
		delete(cohorts.mixed, key)
		x.queue.victimsChanged()
	}
}

// regroupCohort follows a group being given `together`, or losing it. Either version may be nil.
func (x *indexer) regroupCohort(before, after *Group) {
	was, is := before != nil && before.Object.GetTogether(), after != nil && after.Object.GetTogether()
	if was == is {
		return
	}
	g := before
	if is {
		g = after
		x.pods.cohorts.together[podName{g.Namespace, g.Name}] = true
	}
	for t := range x.templates.ofGroup(g) {
		for _, p := range t.placed {
			x.enlist(p, is)
			x.nodes.censuses.note(int(p.slot))
		}
	}
	if was {
		delete(x.pods.cohorts.together, podName{g.Namespace, g.Name})
	}
}

// noteCohorts tells the censuses of all the nodes of the cohorts that have changed. Doing that with
// each change would make the release of a cohort cost the square of its size.
func (x *indexer) noteCohorts() {
	cohorts := &x.pods.cohorts
	if len(cohorts.changed) == 0 {
		return
	}
	for key := range cohorts.changed {
		x.work.addVisits(len(cohorts.byKey[key]))
		for p := range cohorts.byKey[key] {
			x.nodes.censuses.note(int(p.slot))
		}
	}
	cohorts.changed = map[cohortKey]struct{}{}
}

// An appraisal is what a cohort costs to the preemptors of one scope.
type appraisal struct {
	// priority is the highest of its pods, or spared.
	priority int32
	pods     []*Pod // in no particular order, unless sorted
	sorted   bool
	bySlot   map[int32]int32
}

// An appraiser remembers each cohort as it first found it.
type appraiser struct {
	scope *victimScope
	known map[cohortKey]*appraisal
}

// of returns the appraisal of a pod's cohort, or nil if the pod would go alone.
func (a *appraiser) of(p *Pod) *appraisal {
	x := a.scope.pods
	key := x.cohorts.keyOf(p)
	if key == (cohortKey{}) {
		return nil
	}
	found, known := a.known[key]
	if pods := x.cohorts.byKey[key]; !known && len(pods) > 1 {
		found = &appraisal{priority: math.MinInt32, pods: slices.Collect(maps.Keys(pods)), bySlot: map[int32]int32{}}
		lowest := int32(spared)
		for member := range pods {
			priority := a.scope.priorityOf(member)
			found.priority, lowest = max(found.priority, priority), min(lowest, priority)
			found.bySlot[member.slot]++
		}
		if x.work.addVisits(visitsPerCount * len(pods)); lowest != found.priority {
			x.cohorts.mixed[key] = struct{}{}
		}
		if a.known == nil {
			a.known = map[cohortKey]*appraisal{}
		}
		a.known[key] = found
	}
	return found
}

// cohorts compares the index with the pods.
func (c *checker) cohorts() {
	want := map[cohortKey]map[*Pod]struct{}{}
	for _, p := range c.podsWhere(Placed.Has) {
		key := cohortKey{gang: p.Cohort}
		if g := c.catalog.Group(p.Namespace, p.Group); g != nil && g.Object.GetTogether() {
			key = cohortKey{group: podName{p.Namespace, p.Group}}
		} else if p.Group != "" || p.Cohort == 0 {
			continue
		}
		if want[key] == nil {
			want[key] = map[*Pod]struct{}{}
		}
		want[key][p] = struct{}{}
	}
	c.expect(maps.EqualFunc(want, c.pods.cohorts.byKey, maps.Equal), "the cohorts have the wrong pods")
}
