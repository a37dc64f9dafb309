package engine

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The meter stops a request at MaxVisits. Ordinary ones must stay far below that. With 3,500 of
// everything, a single visit for each pair of things is above this bound.
const batchBound = meter.MaxVisits / 10

// One product remains. Each pod that a request changes is counted by every distinct rule that
// selects it, and that cannot be left for later. So a rule that selects all pods adds this.
const perBroadRule = 6 * MaxObjects

// withinBound runs something, and fails if one of its batches costs too much.
func (r *rig) withinBound(what string, do func()) {
	r.Helper()
	r.within(batchBound, what, do)
}

func (r *rig) within(bound int, what string, do func()) {
	r.Helper()
	r.costliest = 0
	if do(); r.costliest > bound {
		r.Errorf("%s: a batch made %d visits, and the bound is %d", what, r.costliest, bound)
	}
}

// cost returns the visits that something makes.
func (r *rig) cost(do func()) int {
	start := r.Work.Visits()
	do()
	return r.Work.Visits() - start
}

func TestNoBatchExceedsTheBound(t *testing.T) {
	longTest(t)
	for seed := range 1 + *worlds/15 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			d := &dice{Rand: rand.New(rand.NewPCG(uint64(seed), 2))}
			size, byLimit := func() int { return 3500 + d.IntN(1000) }, d.chance(50)
			r := newRig(t, 0)
			// Holds are planned only as often as the clock allows.
			r.clock = ticking(50 * time.Millisecond)
			f := newFarm(r, size(), byLimit)
			// The crowds of tenants use the same names, so a farm has only one.
			tenants, others, w := pick(d, crowds[:3]...), pick(d, crowds[3:]...), pick(d, waiters...)
			t.Logf("%s, %s, and waiters that differ by %s", tenants.name, others.name, w.name)
			for _, c := range []crowd{tenants, others} {
				f.withinBound(c.name, func() { c.add(f, size()) })
			}
			f.withinBound(w.name, func() { f.enqueue(w, size(), byLimit) })
			f.withinBound("release", f.releaseOne)
			broadRules := 0
			for _, i := range d.Perm(len(upheavals)) {
				u, request := upheavals[i], upheavals[i].request(f)
				f.within(batchBound+broadRules*perBroadRule, u.name, func() { f.commit(request) })
				if strings.HasPrefix(u.name, "conflicts-") {
					broadRules += len(request.(*v1.PlaceRequest).GetPods())
				}
			}
		})
	}
}

func TestAReleaseCostsTheSameHoweverManyWait(t *testing.T) {
	longTest(t)
	for i, w := range waiters {
		if w.apart {
			continue
		}
		t.Run(w.name, func(t *testing.T) {
			cost := func(waiting int) int {
				f := newFarm(newRig(t, 0), 100, i%2 == 0)
				f.enqueue(w, waiting, i%2 == 0)
				f.releaseOne()
				return f.cost(func() {
					for range 20 {
						f.releaseOne()
					}
				})
			}
			if short, long := cost(300), cost(3000); long > 2*short {
				t.Errorf("releases cost %d visits with 300 waiting, and %d with 3000", short, long)
			}
		})
	}
}

func TestRulesAboutOtherTenantsCostTheSameHoweverManyThereAre(t *testing.T) {
	for name, rules := range map[string]func(*v1.Profile){
		"limit": withTenantLimit,
		"soft conflict": func(p *v1.Profile) {
			p.Conflicts = []*v1.Conflict{{Pods: "different(tenant)", Weight: proto.Int32(10)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			cost := func(tenants int) int {
				r := newRig(t, 100)
				r.commit(tenantProfile(rules))
				return r.cost(func() {
					place(r, 2000, func(i int) *v1.Pod {
						return &v1.Pod{Spec: &v1.PodSpec{Profile: "shared", Labels: map[string]string{"tenant": fmt.Sprint(i % tenants)}}, Name: fmt.Sprint("p", i)}
					})
				})
			}
			if few, many := cost(10), cost(500); many > 2*few {
				t.Errorf("the pods of 10 tenants cost %d visits, and those of 500 cost %d", few, many)
			}
		})
	}
}

func TestANodeEditSparesSelectorsOfOtherKeys(t *testing.T) {
	cost := func(groups int) int {
		f := newFarm(newRig(t, 0), 500, true)
		applyGroups(f.rig, groups, func(i int) *v1.Group {
			return &v1.Group{Name: fmt.Sprint("g", i), Replicas: proto.Int32(1), Spec: &v1.PodSpec{Nodes: fmt.Sprint("pair!=", i)}}
		})
		return f.cost(func() {
			f.commit(&v1.UpdateNodesRequest{Selector: "farm", SetLabels: map[string]string{"kernel": "6"}})
		})
	}
	if few, many := cost(10), cost(1000); many > 2*few {
		t.Errorf("the edit costs %d visits beside 10 selectors, and %d beside 1000", few, many)
	}
}

func TestWarningsAreCutShortAndSaySo(t *testing.T) {
	longTest(t)
	f := newFarm(newRig(t, 0), 1000, true)
	addTenants(f, 20_000, func(*v1.Profile) {})
	// With an alternative beside it, each tenant's rule has a counter of its own.
	r := tenantProfile(func(p *v1.Profile) { p.Limits = []*v1.Limit{{Pods: "different(tenant) | noisy", Max: proto.Int32(1)}} })
	r.DryRun = true
	f.withinBound("dry run", func() {
		warnings := f.commit(r).(*v1.ApplyResponse).GetWarnings()
		if len(warnings) == 0 || !strings.Contains(warnings[len(warnings)-1].GetMessage(), "some warnings may be missing") {
			t.Errorf("got %v", warnings)
		}
	})
}

func TestManyProfilesAndNamespacesBesideALongQueue(t *testing.T) {
	f := newFarm(newRig(t, 0), 10, true)
	f.enqueue(waiter{edit: func(_ *farm, p *v1.Pod, i int) {
		p.Name, p.Namespace = fmt.Sprint("p", i), fmt.Sprint("team-", i%tenants)
	}}, 10_000, true)
	r := &v1.ApplyRequest{}
	for i := range tenants {
		r.Namespaces = append(r.Namespaces, &v1.Namespace{Name: fmt.Sprint("team-", i), Labels: map[string]string{"tier": "gold"}})
		r.Profiles = append(r.Profiles, &v1.Profile{Name: fmt.Sprint("p", i), Nodes: "farm"})
	}
	f.withinBound("apply", func() { f.commit(r) })
}

// Undoing a turn can drop the censuses, so turns that were spent on making them would never end.
func TestPreemptorsThatEachNeedACensusAreServed(t *testing.T) {
	longTest(t)
	r := newRig(t, 0)
	r.commit(cpuNodes(100, func(int) int { return 400 }))
	place(r, 40_000, func(i int) *v1.Pod { return &v1.Pod{Name: fmt.Sprint("low-", i), Spec: needing("1")} })
	request := &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: "new", Labels: map[string]string{"team": "x"}}}}
	for i := range 40 {
		spec := needing("1")
		spec.Priority, spec.Preempt, spec.Victims = 5, true, fmt.Sprint("job!=", i)
		request.Pods = append(request.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: spec})
	}
	r.withinBound("apply", func() { r.commit(request) })
	if p := r.Pod("default", "p39"); p.Node == "" {
		t.Error("the last preemptor waits")
	}
}

func TestASlowPattern(t *testing.T) {
	slow := ".name~/" + strings.Repeat("(.*a?){9}", 200) + "7$/"
	r := newRig(t, 10)
	place(r, 700, func(i int) *v1.Pod { return &v1.Pod{Name: fmt.Sprint("p", i)} })

	t.Run("is listed in short pages", func(t *testing.T) {
		listed, pages := 0, 0
		for request := (&v1.ListPodsRequest{Selector: slow}); pages == 0 || request.GetPageToken() != ""; pages++ {
			r.withinBound("list", func() {
				page := r.commit(request).(*v1.ListPodsResponse)
				listed, request.PageToken = listed+len(page.GetPods()), page.GetNextPageToken()
			})
		}
		if listed != 70 || pages == 1 {
			t.Errorf("%d pods were listed in %d pages", listed, pages)
		}
	})
	t.Run("is charged by the length of the values", func(t *testing.T) {
		cost := func(length int) int {
			r := newRig(t, 1)
			place(r, 10, func(i int) *v1.Pod {
				return &v1.Pod{Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{Labels: map[string]string{"v": fmt.Sprintf("%0*d", length, i)}}}
			})
			return r.cost(func() { r.commit(&v1.ReleaseRequest{Selector: strings.Replace(slow, ".name", "v", 1), DryRun: true}) })
		}
		if short, long := cost(10), cost(100); long < 8*short {
			t.Errorf("short values cost %d visits, and long ones %d", short, long)
		}
	})
	t.Run("costs others nothing once its request was stopped", func(t *testing.T) {
		pod := &v1.Pod{Name: "wary", Spec: &v1.PodSpec{Conflicts: []*v1.Conflict{{Pods: slow}}}}
		r.batch(func(b *Batch) {
			if _, err := b.Run(mustPrepare(t, &v1.PlaceRequest{Pods: []*v1.Pod{pod}})); err == nil {
				t.Fatal("it was served in a quick turn")
			}
		})
		if cost := r.cost(func() { r.commit(&v1.PlaceRequest{Pods: replicas("plain", 100, nil)}) }); cost > 100_000 {
			t.Errorf("100 plain pods cost %d visits", cost)
		}
	})
}
