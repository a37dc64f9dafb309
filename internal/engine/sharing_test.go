package engine

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/quantity"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A contest is a small cluster that teams want more of than there is, under the eye of a referee.
type contest struct {
	*cluster
	*dice
	referee *referee
	// limited is the percentage of pods that have a time limit.
	limited int
	serial  int
	// story has what was asked, to show after a failure.
	story []string
}

var rivals = []string{"a", "b", "c", "d"}

func newContest(t *testing.T, seed int, seen map[string]int) *contest {
	c := &contest{cluster: newCluster(t), dice: &dice{Rand: rand.New(rand.NewPCG(uint64(seed), 18)), nodes: 2 + seed%5}}
	c.now, c.limited = time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC), pick(c.dice, 0, 70, 100, 100)
	c.newLeaderState()
	c.referee = &referee{
		TB: t, objects: map[uint64]placement.Object{}, pods: map[uint64]*v1.Pod{}, rank: map[string]uint64{}, promised: map[string]hold{}, seen: seen,
	}
	t.Cleanup(func() {
		for _, line := range c.story {
			if t.Failed() {
				t.Log(line)
			}
		}
	})
	setup := &v1.ApplyRequest{}
	for i := range c.nodes {
		setup.Nodes = append(setup.Nodes, &v1.Node{
			Name: fmt.Sprint("n", i), Labels: map[string]string{"zone": fmt.Sprint(i % 2)},
			Capacity: map[string]string{"cpu": pick(c.dice, "4", "4", "6", "8"), "gpu": pick(c.dice, "0", "2", "4")},
		})
	}
	c.send(setup)
	return c
}

// batch shows the referee the changes in the order in which they were made.
func (c *contest) batch(run func(*Batch)) {
	b := c.begin()
	run(b)
	b.loop.Finish()
	c.referee.now = c.now
	for _, change := range b.loop.Tx.Changes() {
		c.tell(change)
		c.referee.follow(change)
	}
	c.commit(b.loop.Tx.Rollback())
}

func (c *contest) tell(change placement.Change) {
	switch o := change.After.(type) {
	case *placement.Pod:
		c.story = append(c.story, fmt.Sprintf("  %s (uid %d) is on %q", o.Name, o.ID, o.Node))
	case *placement.Hold:
		c.story = append(c.story, fmt.Sprintf("  hold %d is %v", o.ID, o.Object))
	case nil:
		_, name := placement.NameOf(change.Before)
		c.story = append(c.story, fmt.Sprintf("  %T %s is gone", change.Before, name))
	}
}

func (c *contest) settle() {
	for batches := 0; c.leaderState.HasWork(c.leader); batches++ {
		if batches == 1000 {
			c.Fatal("the leader never runs out of work")
		}
		c.batch(func(*Batch) {})
	}
}

func (c *contest) send(request proto.Message) {
	c.story = append(c.story, fmt.Sprintf("at %d: %T %v", c.now.Unix(), request, request))
	op, err := c.preparer.Prepare(request)
	if err == nil {
		_, err = InTurns(c.Context(), op, func(op *Op) (response proto.Message, err error) {
			c.batch(func(b *Batch) { response, err = b.Run(op) })
			return response, err
		})
	}
	if err != nil {
		c.Fatal(err)
	}
	c.settle()
}

// pass lets whole seconds go by, with a batch in each for which the leader asks.
func (c *contest) pass(d time.Duration) {
	for end := c.now.Add(d); c.now.Before(end); {
		tick, wanted := c.leaderState.NextTick()
		if !wanted || tick.After(end) {
			c.now = end
			return
		}
		c.now = c.now.Add(max(time.Second, tick.Sub(c.now).Round(time.Second)))
		c.story = append(c.story, fmt.Sprintf("at %d:", c.now.Unix()))
		c.batch(func(*Batch) {})
		c.settle()
	}
}

func (c *contest) changeLeader() {
	c.story = append(c.story, "a new leader")
	c.referee.late = time.Second
	c.failOver()
	c.batch(func(*Batch) {})
	c.settle()
}

func (c *contest) judge() {
	c.check()
	c.referee.now = c.now
	c.referee.judgeRest(must[*v1.ListPodsResponse](c.cluster, &v1.ListPodsRequest{AllNamespaces: true, Pending: true}).GetPods())
}

func minutes(n int) *durationpb.Duration { return durationpb.New(time.Duration(n) * time.Minute) }

func (c *contest) newWork() *v1.PodSpec {
	spec := &v1.PodSpec{
		Labels:   map[string]string{"kind": pick(c.dice, "x", "y")},
		Requests: c.labels([]string{"cpu", "gpu"}, []string{"1", "1", "1", "2", "2", "3", "4", "6", "-"}, []string{"1", "2", "-", "-", "-", "-", "-"}),
		Priority: pick[int32](c.dice, 0, 0, 0, 0, 0, 0, 5, -5), Nodes: pick(c.dice, "", "", "", "", "", "zone=0"),
	}
	if c.chance(c.limited) {
		spec.TimeLimit = minutes(pick(c.dice, 1, 2, 5, 10, 30, 60))
	}
	switch c.IntN(14) {
	case 0:
		spec.Conflicts = []*v1.Conflict{{Pods: ".namespace,kind=x"}}
	case 1:
		spec.Limits = []*v1.Limit{{Pods: ".namespace,same(kind)", Max: proto.Int32(2)}}
	}
	return spec
}

// submission is a set if it has several pods.
func (c *contest) submission(team string, pods int, spec *v1.PodSpec) *v1.PlaceRequest {
	c.serial++
	r := &v1.PlaceRequest{Pods: replicas(fmt.Sprint("p", c.serial), pods, spec), Together: pods > 1}
	for _, p := range r.GetPods() {
		p.Namespace = team
	}
	return r
}

func (d *dice) terms(team string) *v1.Namespace {
	n := &v1.Namespace{Name: team, Weight: d.maybe(65, 1, 3)}
	if d.chance(40) {
		n.Quota = d.labels([]string{"cpu", "gpu", "pods"}, []string{"3", "6", "10"}, []string{"0", "2", "-", "-"}, []string{"2", "4", "-", "-"})
	} else {
		n.Unset = []string{"quota"}
	}
	return n
}

func (c *contest) somePod(matches func(*placement.Pod) bool) *placement.Pod {
	pods := slices.DeleteFunc(slices.Collect(c.leader.Pods.From("", "")), func(p *placement.Pod) bool { return !matches(p) })
	if len(pods) == 0 {
		return nil
	}
	return pick(c.dice, pods...)
}

func (c *contest) release(p *placement.Pod) {
	if p != nil {
		c.send(&v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: p.Namespace, Name: p.Name}}})
	}
}

func (c *contest) report(p *placement.Pod, state v1.Task_State) {
	c.serial++
	c.send(&v1.ReportRequest{Node: p.Node, Reports: []*v1.Report{{
		Namespace: p.Namespace, Name: p.Name, Uid: view.UID(p), Generation: uint64(p.PresentGeneration()), State: state, Sequence: uint64(c.serial),
	}}})
}

// move does one thing that a user, an operator, a node or the clock might. A contest has tasks
// or else evictions, since the referee does not know whose room a pod has been given.
func (c *contest) move(tasks bool) {
	team := pick(c.dice, rivals...)
	switch n := c.IntN(100); {
	case n < 36 && c.leader.Pods.PendingCount() < 14:
		spec := c.newWork()
		spec.Preempt = !tasks && spec.GetPriority() > 0 && c.chance(30)
		c.send(c.submission(team, 1, spec))
	case n < 43 && c.leader.Pods.PendingCount() < 14:
		c.send(c.submission(team, 2+c.IntN(2), c.newWork()))
	case n < 60:
		c.release(c.somePod(func(p *placement.Pod) bool { return p.Node != "" }))
	case n < 63:
		c.release(c.somePod(func(p *placement.Pod) bool { return p.Node == "" && p.Gang == 0 }))
	case n < 78:
		c.pass(time.Duration(pick(c.dice, 1, 30, 60, 120, 300, 900)) * time.Second)
	case n < 81:
		c.changeLeader()
	case n < 83:
		c.send(&v1.ApplyRequest{Namespaces: []*v1.Namespace{c.terms(team)}})
	case n < 87 && c.leader.Group(team, "g") == nil:
		g := &v1.Group{Namespace: team, Name: "g", Replicas: c.maybe(100, 1, 3), Completions: c.maybe(30, 9, 9), Spec: c.newWork()}
		if c.chance(70) {
			g.Spec.TimeLimit = nil
		}
		c.send(&v1.ApplyRequest{Groups: []*v1.Group{g}})
	case n < 87:
		c.send(&v1.DeleteRequest{Groups: []*v1.GroupRef{{Namespace: team, Name: "g"}}})
	case n < 94 && tasks:
		if p := c.somePod(func(p *placement.Pod) bool { return p.Node != "" && p.Group == "" }); p != nil {
			c.report(p, v1.Task_STATE_STARTING)
		}
	case tasks:
		for _, t := range slices.Collect(c.leader.Tasks.From("", "")) {
			if t.HoldsRoom() {
				c.report(t.AsPod(), v1.Task_STATE_STOPPED)
			}
		}
	case n < 89:
		c.send(&v1.UpdateNodesRequest{Selector: "zone=1", AddTaints: []*v1.Taint{{Key: "down", Effect: v1.Taint_NoExecute}}})
	case n < 95:
		c.send(&v1.UpdateNodesRequest{Selector: "zone=1", RemoveTaints: []*v1.Taint{{Key: "down"}}})
	}
}

func expectSeen(t *testing.T, seen map[string]int, wanted ...string) {
	t.Helper()
	t.Log(seen)
	for _, what := range wanted {
		// A single game that -run has chosen need not reach everything.
		if seen["games"] >= 30 && seen[what] == 0 {
			t.Errorf("no game had any %s", what)
		}
	}
}

func TestQuotasOrderHoldsAndLimitsAgreeWithTheReference(t *testing.T) {
	longTest(t)
	seen := map[string]int{}
	// In the first, three pods can take each other's held nodes. In the second, a pod's room goes just after it was offered a hold.
	seeds := []int{377, 395}
	for seed := range *worlds {
		if !slices.Contains(seeds[:2], seed) {
			seeds = append(seeds, seed)
		}
	}
	for _, seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			c := newContest(t, seed, seen)
			setup := &v1.ApplyRequest{Profiles: []*v1.Profile{{
				Name: "default", Strategy: pick(c.dice, v1.Profile_PACK, v1.Profile_SPREAD), HoldRoom: proto.Bool(seed%4 > 0), HoldAfter: pick(c.dice, nil, minutes(3)),
			}}}
			for _, team := range rivals[1:] {
				setup.Namespaces = append(setup.Namespaces, c.terms(team))
			}
			c.send(setup)
			for range 150 {
				c.move(seed%3 == 0)
				c.judge()
			}
			seen["games"]++
		})
	}
	expectSeen(t, seen, "turns given by share", "waits for quota", "waits for what will not end", "placements on held nodes", "start times kept", "limits enforced",
		"holds (of a set: true, with a start time: true)", "holds (of a set: false, with a start time: false)")
}

// No pod of the flood runs for longer than this.
const longestRun = 10 * time.Minute

// A flood keeps small pods of every team waiting, and ends each some minutes after it was placed.
type flood struct {
	*contest
	priorities []int32
	ends       map[uint64]time.Time
}

// flow is one minute.
func (f *flood) flow() {
	waiting := map[string]int{}
	for p := range f.leader.Pods.From("", "") {
		if p.Node == "" && p.Spec.Object.GetLabels()["kind"] == "small" {
			waiting[p.Namespace]++
		}
	}
	for _, team := range rivals {
		for range 3 - waiting[team] {
			spec := &v1.PodSpec{Labels: map[string]string{"kind": "small"}, Requests: map[string]string{"cpu": pick(f.dice, "1", "1", "2")}, Priority: pick(f.dice, f.priorities...)}
			if f.chance(f.limited) {
				spec.TimeLimit = minutes(1 + f.IntN(10))
			}
			f.send(f.submission(team, 1, spec))
		}
	}
	for _, p := range slices.Collect(f.leader.Pods.From("", "")) {
		if p.Node == "" || p.Group != "" {
			continue
		}
		if end, known := f.ends[p.ID]; !known {
			f.ends[p.ID] = f.now.Add(time.Duration(1+f.IntN(8)) * time.Minute)
		} else if !f.now.Before(end) {
			f.release(p)
		}
	}
	if f.pass(time.Minute); f.chance(3) {
		f.changeLeader()
	}
	f.judge()
}

func TestLargePodsStartUnderAFloodOfSmallOnes(t *testing.T) {
	longTest(t)
	seen := map[string]int{}
	for seed := range *worlds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			const holdAfter = 5 * time.Minute
			f := &flood{contest: newContest(t, seed, seen), ends: map[uint64]time.Time{}}
			f.priorities = pick(f.dice, []int32{0}, []int32{0}, []int32{0, -1}, []int32{-1})
			setup := &v1.ApplyRequest{
				Profiles: []*v1.Profile{{Name: "default", HoldAfter: durationpb.New(holdAfter)}},
				Groups:   []*v1.Group{{Namespace: "a", Name: "service", Replicas: f.maybe(100, 0, 2), Spec: cpuSpec(1)}},
			}
			for _, team := range rivals {
				setup.Namespaces = append(setup.Namespaces, &v1.Namespace{Name: team, Weight: f.maybe(100*(seed%2), 1, 3)})
			}
			f.send(setup)
			for range 4 {
				f.flow()
			}
			var large []*v1.Pod
			units := 1 + f.IntN(3)
			for range units {
				spec := &v1.PodSpec{Requests: map[string]string{"cpu": pick(f.dice, "3", "4", "6")}, TimeLimit: pick(f.dice, nil, durationpb.New(longestRun))}
				if f.chance(25) {
					spec.Requests, spec.Conflicts = nil, []*v1.Conflict{{Pods: ".namespace,kind=small"}}
				}
				r := f.submission(pick(f.dice, rivals...), pick(f.dice, 1, 1, 2, 3), spec)
				if w := f.referee.world; f.referee.fitAll(w.Eventually(), r.GetPods(), nil) {
					large = append(large, r.GetPods()[0])
					f.send(r)
				}
			}
			// Each may wait for the small pods that are older, for its node to empty, and for the other large ones.
			for deadline := f.now.Add(holdAfter + time.Duration(4+2*units)*longestRun); len(large) > 0; f.flow() {
				if f.now.After(deadline) {
					t.Fatalf("starvation: %s still waits", nameOf(large[0]))
				}
				large = slices.DeleteFunc(large, func(p *v1.Pod) bool {
					stored := f.leader.Pod(p.GetNamespace(), p.GetName())
					if stored != nil && stored.Node == "" {
						return false
					}
					seen["large pods started"]++
					return true
				})
			}
			seen["games"]++
		})
	}
	expectSeen(t, seen, "large pods started", "placements on held nodes")
}

// useOf sums what the placed pods and outgoing tasks of a namespace request.
func useOf(s *placement.State, namespace string) map[string]quantity.Amount {
	use := map[string]quantity.Amount{}
	for p := range s.Pods.From("", "") {
		if p.Namespace == namespace && p.Node != "" {
			addUse(use, p)
		}
	}
	return use
}

func addUse(use map[string]quantity.Amount, p *placement.Pod) {
	use[quantity.Pods] += quantity.One
	for resource, text := range p.Spec.Object.GetRequests() {
		amount, _ := quantity.Parse(text)
		use[resource] += amount
	}
}

func overQuota(use map[string]quantity.Amount, quota map[string]string) (resources []string) {
	for _, resource := range slices.Sorted(maps.Keys(quota)) {
		if most, _ := quantity.Parse(quota[resource]); use[resource] > most {
			resources = append(resources, resource)
		}
	}
	return resources
}

// These games have every kind of rule and request: updates, copies, drains, moves, preemption and lost nodes.
func TestNoRequestPassesAQuota(t *testing.T) {
	longTest(t)
	seen := map[string]int{}
	for seed := range *worlds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			g := newGame(t, 2000+seed, 4+seed%5, 20)
			g.setHolds(true)
			g.copies = seed%2 == 0
			for range 100 {
				if g.leader.Namespace("default") == nil || g.chance(4) {
					must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Namespaces: []*v1.Namespace{{
						Name: "default", Weight: g.maybe(50, 1, 3), Quota: map[string]string{"cpu": pick(g.dice, "2", "4", "7"), "pods": pick(g.dice, "4", "9")},
					}}})
				}
				g.stepUnderQuota(seen)
			}
			seen["games"]++
		})
	}
	expectSeen(t, seen, "revisions at the quota")
}

// stepUnderQuota lets a use be above its quota only if it has not risen, or the request is one that overrides the rules.
func (g *game) stepUnderQuota(seen map[string]int) {
	request, before := g.requestInTime(), useOf(g.follower, "default")
	r, isUpdate := request.(*v1.UpdatePodsRequest)
	pods, places := request.(withPods)
	overrides := isUpdate && r.GetForce() || places && slices.ContainsFunc(pods.GetPods(), (*v1.Pod).GetAdopt)
	g.observe = func(placement.Revision) {
		n, use := g.follower.Namespace("default"), useOf(g.follower, "default")
		if n == nil {
			return
		}
		for _, resource := range overQuota(use, n.Object.GetQuota()) {
			if use[resource] > before[resource] && !overrides {
				g.Fatalf("quota: the use of %s rose from %v to %v, past %v, after %T %v", resource, before[resource], use[resource], n.Object.GetQuota(), request, request)
			}
		}
		if most, _ := quantity.Parse(n.Object.GetQuota()["cpu"]); use["cpu"] == most {
			seen["revisions at the quota"]++
		}
		before = use
	}
	defer func() { g.observe = nil }()
	var refusal *apierror.Error
	if _, err := g.try(request); err != nil && !errors.As(err, &refusal) {
		g.Fatal(err)
	}
	if _, beats := request.(*v1.HeartbeatRequest); beats {
		g.wait(2 * time.Second)
	}
	if g.chance(5) {
		g.failOver()
		g.drain()
	}
	g.check()
}

// This goes by what the nodes really run, through rollouts, drains and preemption.
func TestRunningWorkStaysWithinItsQuota(t *testing.T) {
	longTest(t)
	seen := map[string]int{}
	for seed := range *worlds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			f := newSite(t, uint64(seed), map[storagev1.Cause]int{})
			quota := map[string]string{"cpu": strconv.Itoa(4 + f.IntN(8)), "pods": strconv.Itoa(4 + f.IntN(6))}
			must[*v1.ApplyResponse](f.cluster, &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: "default", Quota: quota}}})
			for i := range 5 {
				f.addNode(fmt.Sprint("z", i%3), 3+f.IntN(4))
			}
			for _, name := range []string{"g0", "g1"} {
				f.groups[name] = f.newGroup(name)
				f.release(name, true, false)
			}
			f.unreliable = true
			for step := range 120 {
				if f.tick(); step > 8 && f.IntN(3) == 0 {
					f.disturb()
					f.check()
				}
				use := map[string]quantity.Amount{}
				for _, w := range f.work {
					if w.phase != asking && !w.astray {
						addUse(use, w.pod)
					}
					if w.phase == stopping {
						seen["stopping tasks"]++
					}
				}
				if over := overQuota(use, quota); over != nil {
					t.Fatalf("quota: at step %d the nodes run %v, and the quota is %v", f.step, use, quota)
				}
			}
			seen["games"]++
		})
	}
	expectSeen(t, seen, "stopping tasks")
}
