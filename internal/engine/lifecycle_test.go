package engine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A site is a cluster with holders, which checks the two promises about tasks at every step.
type site struct {
	holders
	groups map[string]*v1.Group
	serial int

	// These are built from the revisions alone, to judge budgets by.
	pods   map[string]*placement.Pod
	tasks  map[uint64]*placement.Task
	stored map[string]*placement.Group
	lost   map[string]bool
	// wasKept has the tasks that were told to stop in a move that had already begun.
	wasKept map[uint64]bool
	// seen counts what has happened, by cause, to show that the test reaches it.
	seen map[storagev1.Cause]int
}

func newSite(t *testing.T, seed uint64, seen map[storagev1.Cause]int) *site {
	f := &site{
		holders: holders{cluster: newCluster(t), Rand: rand.New(rand.NewPCG(seed, 16)), work: map[workID]*work{}, heardAt: map[string]int{}},
		groups:  map[string]*v1.Group{}, pods: map[string]*placement.Pod{}, tasks: map[uint64]*placement.Task{},
		stored: map[string]*placement.Group{}, lost: map[string]bool{}, wasKept: map[uint64]bool{}, seen: seen,
	}
	f.observe = func(r placement.Revision) {
		f.follow(r)
		f.checkBudgets(r)
	}
	return f
}

func (f *site) addNode(zone string, cpu int) {
	f.serial++
	must[*v1.ApplyResponse](f.cluster, &v1.ApplyRequest{Nodes: []*v1.Node{{
		Name: fmt.Sprint("n", f.serial), Labels: map[string]string{"zone": zone}, Capacity: map[string]string{"cpu": strconv.Itoa(cpu)},
		Ttl: durationpb.New(2 * time.Second),
	}}})
}

func (f *site) nodeNames() (names []string) {
	for n := range f.follower.Nodes.From("") {
		names = append(names, n.Name())
	}
	return names
}

// tick is half a second in the life of the cluster.
func (f *site) tick() {
	must[*v1.HeartbeatResponse](f.cluster, &v1.HeartbeatRequest{Nodes: slices.DeleteFunc(f.nodeNames(), func(n string) bool { return n == f.silent })})
	f.act()
	f.deliver(f.checkRunning)
	f.wait(time.Second / 2)
	f.checkRunning()
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (f *site) newSpec(app string) *v1.PodSpec {
	spec := &v1.PodSpec{
		Labels:   map[string]string{"app": app, "tenant": oneOf(f.Rand, "a", "a", "b"), "tier": oneOf(f.Rand, "x", "y")},
		Requests: map[string]string{"cpu": oneOf(f.Rand, "1", "1", "2")},
	}
	switch f.IntN(8) {
	case 0, 1:
		spec.Conflicts = []*v1.Conflict{{Pods: "same(app)"}}
	case 2:
		spec.Limits = []*v1.Limit{{Pods: "same(app)", Per: []string{"zone"}, Max: proto.Int32(2)}}
	case 3:
		spec.Conflicts = []*v1.Conflict{{Pods: "tenant,different(tenant)"}}
	case 4:
		spec.Limits = []*v1.Limit{{Pods: oneOf(f.Rand, "same(tier)", "tenant,different(tenant)"), Max: proto.Int32(2)}}
	}
	switch f.IntN(6) {
	case 0:
		spec.Budgets = []*v1.Budget{{Pods: "same(tier)", MaxUnavailable: "2"}}
	case 1:
		spec.Budgets = []*v1.Budget{{Pods: "same(tier)", MaxMoving: "1"}}
	case 2:
		spec.Budgets = []*v1.Budget{{Pods: "same(tier)", MinAvailable: "1"}}
	}
	if f.IntN(2) == 0 {
		spec.Run = &v1.Run{Command: []string{"serve"}, Ports: map[string]int32{"http": oneOf[int32](f.Rand, 0, 80, 81)}, Exclusive: f.IntN(3) == 0}
	}
	return spec
}

func (f *site) newGroup(name string) *v1.Group {
	g := &v1.Group{Name: name, Replicas: new(int32(1 + f.IntN(5))), Spec: f.newSpec(name), Rollout: &v1.Rollout{
		MaxUnavailable: oneOf(f.Rand, "", "", "1", "2", "50%", "0"), MaxSurge: oneOf(f.Rand, "", "", "0", "1", "50%"),
		MinReadyTime: durationpb.New(oneOf(f.Rand, 0, 0, time.Second)), Deadline: durationpb.New(6 * time.Second),
		OnFailure: oneOf(f.Rand, v1.Rollout_Pause, v1.Rollout_Rollback),
	}}
	r := g.GetRollout()
	switch f.IntN(8) {
	case 0:
		g.Sticky, g.Spec.Limits = true, nil
	case 1:
		g.Replicas, g.Each, g.Spec.Requests, g.Spec.Conflicts, g.Spec.Limits = nil, &v1.Each{}, nil, nil, nil
		g.Spec.Labels, g.Spec.Budgets = nil, nil
	case 2:
		g.Enforce, g.Spec.Spreads = true, []*v1.Spread{{Per: []string{"zone"}}}
	case 3:
		r.Overlap = r.GetMaxSurge() != "0"
	case 4:
		g.Together = true
	}
	// Otherwise there would be no way to update it.
	noSurge, tied := r.GetMaxSurge() == "" || r.GetMaxSurge() == "0", g.GetSticky() || g.GetEach() != nil
	if r.GetMaxUnavailable() == "0" && (noSurge || tied) || r.GetMaxUnavailable() == "50%" && tied {
		r.MaxUnavailable = "1"
	}
	if run := g.GetSpec().GetRun(); run != nil && tied {
		run.Ports = nil // or one could be stuck for good on its only node
	} else if run != nil {
		run.Dir = fragileDir
	}
	f.setExclusive(g, g.GetSpec().GetRun().GetExclusive())
	return g
}

// setExclusive also gives a group that has a run the settings that go with that. One that is no
// longer exclusive may start first, and yet has tasks that may not.
func (f *site) setExclusive(g *v1.Group, exclusive bool) {
	run, r := g.GetSpec().GetRun(), g.GetRollout()
	switch {
	case exclusive:
		if r.MaxSurge, r.Overlap = "", false; r.GetMaxUnavailable() == "0" {
			r.MaxUnavailable = "1"
		}
	case run.GetExclusive() && r.GetMaxUnavailable() != "50%":
		r.MaxSurge = oneOf(f.Rand, "", "1")
	}
	if run != nil {
		run.Exclusive = exclusive
	}
}

// release gives a group a new version.
func (f *site) release(name string, works, resized bool) {
	g := proto.CloneOf(f.groups[name])
	f.serial++
	if g.Spec.Annotations = map[string]string{"version": strconv.Itoa(f.serial)}; !works {
		g.Spec.Annotations["broken"] = "yes"
	}
	if resized && !g.GetSticky() && g.GetEach() == nil {
		g.Spec.Requests["cpu"] = oneOf(f.Rand, "1", "2", "3")
	}
	if run := g.GetSpec().GetRun(); run != nil && f.IntN(3) == 0 {
		f.setExclusive(g, !run.GetExclusive())
	}
	f.groups[name] = g
	must[*v1.ApplyResponse](f.cluster, &v1.ApplyRequest{Groups: []*v1.Group{g}})
}

// disturb does one thing that an operator or the world might. A refusal is as good as a change.
func (f *site) disturb() {
	group, node, bare := fmt.Sprint("g", f.IntN(len(f.groups))), oneOf(f.Rand, f.nodeNames()...), fmt.Sprint("p", f.IntN(6))
	var r proto.Message
	switch f.IntN(19) {
	case 0, 1, 2:
		f.release(group, f.IntN(4) > 0, f.IntN(3) == 0)
	case 3, 4:
		r = &v1.DrainRequest{Nodes: []string{node}, Force: f.IntN(2) == 0, Keep: f.IntN(4) == 0}
	case 5, 6:
		r = &v1.UpdateNodesRequest{Selector: "*", Cordoned: new(false)}
	case 7, 8:
		spec := f.newSpec(bare)
		spec.Priority, spec.Preempt, spec.Annotations = int32(f.IntN(4)), true, map[string]string{"run": strconv.Itoa(f.IntN(2))}
		r = &v1.ApplyRequest{Pods: []*v1.Pod{{Name: bare, Spec: spec}}}
	case 9:
		r = &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: oneOf(f.Rand, bare, group+"-0")}}}
	case 10:
		r = &v1.PlaceRequest{Replaces: &v1.PodRef{Name: bare}, Pods: []*v1.Pod{{Name: fmt.Sprint("p", f.IntN(6)), Spec: f.newSpec(bare)}}}
	case 11:
		r = &v1.ScaleRequest{Group: &v1.GroupRef{Name: group}, Replicas: new(int32(1 + f.IntN(5)))}
	case 12:
		r = &v1.MovePodsRequest{Moves: must[*v1.RebalanceResponse](f.cluster, &v1.RebalanceRequest{}).GetMoves(), OnlyGains: true}
	case 13:
		r = &v1.MovePodsRequest{Force: true, Keep: f.IntN(4) == 0, Moves: []*v1.Move{{Name: group + "-0", To: node}, {Name: group + "-1", To: node}, {Name: bare, To: node}}}
	case 14:
		f.silent = oneOf(f.Rand, node, "", "")
	case 15:
		f.failOver()
	case 16:
		r = &v1.SteerRolloutRequest{Group: &v1.GroupRef{Name: group}, Action: v1.SteerRolloutRequest_Action(1 + f.IntN(3))}
	case 17:
		// In place, which restarts nothing unless the pod no longer fits.
		if g := f.groups[group]; !g.GetSticky() && g.GetEach() == nil {
			f.groups[group] = proto.CloneOf(g)
			f.groups[group].Spec.Requests["cpu"] = oneOf(f.Rand, "1", "2")
			r = &v1.ApplyRequest{Groups: []*v1.Group{f.groups[group]}}
		}
	default:
		r = &v1.SimulateRequest{Fail: ".name=" + node, Groups: []*v1.Group{f.newGroup(group)}}
	}
	if r != nil {
		_, _ = f.try(r)
	}
}

// checkRunning is the first promise: what was told to go, and has not stopped, breaks no capacity, hard
// conflict or hard limit. It goes by what the nodes really run, and uses none of the scheduler's indexes.
func (f *site) checkRunning() {
	f.checkRuns()
	var running []*work
	used := map[string]quantity.Amount{}
	for _, w := range f.work {
		if w.phase == asking || f.follower.Node(w.pod.Node) == nil {
			continue
		}
		cpu, _ := quantity.Parse(w.pod.Spec.Object.GetRequests()["cpu"])
		capacity, _ := quantity.Parse(f.follower.Node(w.pod.Node).Object.GetCapacity()["cpu"])
		if used[w.pod.Node] += cpu; used[w.pod.Node] > capacity {
			f.Fatalf("step %d: %s runs more than it has room for", f.step, w.pod.Node)
		}
		if !w.astray && !w.overlapped {
			running = append(running, w)
		}
	}
	for _, w := range running {
		count := func(pods string, per []string, withSelf bool) (n int32) {
			for _, other := range running {
				if (withSelf || other != w) && selects(pods, w.pod, other.pod) && f.domainOf(other.pod, per) == f.domainOf(w.pod, per) {
					n++
				}
			}
			return n
		}
		for _, c := range w.pod.Spec.Object.GetConflicts() {
			if count(c.GetPods(), c.GetPer(), false) > 0 {
				f.Fatalf("step %d: %s runs on %s beside a task that it conflicts with", f.step, w.pod.Name, w.pod.Node)
			}
		}
		for _, l := range w.pod.Spec.Object.GetLimits() {
			if count(l.GetPods(), l.GetPer(), true) > l.GetMax() {
				f.Fatalf("step %d: %s runs on %s, over its limit", f.step, w.pod.Name, w.pod.Node)
			}
		}
	}
}

// checkRuns finds what not even an overlap may cause: two tasks on one port, or an exclusive task beside
// another of its pod. Only ordinary work on a node that was lost is beyond the cluster's reach.
func (f *site) checkRuns() {
	outOfReach := func(w *work) bool { return w.astray && !w.pod.Spec.Exclusive() }
	for _, w := range f.work {
		for _, other := range f.work {
			if w == other || w.phase == asking || other.phase == asking {
				continue
			}
			if w.pod.Spec.Exclusive() && other.pod.Name == w.pod.Name && !outOfReach(other) {
				f.Fatalf("step %d: the exclusive %s runs on %s and on %s", f.step, w.pod.Name, w.pod.Node, other.pod.Node)
			}
			port := w.pod.Spec.Object.GetRun().GetPorts()["http"]
			if port != 0 && w.pod.Node == other.pod.Node && port == other.pod.Spec.Object.GetRun().GetPorts()["http"] {
				f.Fatalf("step %d: %s and %s both have port %d on %s", f.step, w.pod.Name, other.pod.Name, port, w.pod.Node)
			}
		}
	}
}

func (f *site) domainOf(p *placement.Pod, per []string) string {
	if per == nil {
		return p.Node
	}
	return f.follower.Node(p.Node).Object.GetLabels()[per[0]]
}

func selects(text string, owner, p *placement.Pod) bool {
	parsed, _ := selector.Parse(text)
	resolved, err := parsed.Resolve(&selector.Labels{Own: owner.Spec.Object.GetLabels()})
	return err == nil && resolved.Matches(&selector.Labels{Own: p.Spec.Object.GetLabels()})
}

// readyNames returns the names of the pods that have a ready task.
func (f *site) readyNames() map[string]bool {
	ready := map[string]bool{}
	for _, t := range f.tasks {
		if t.State == v1.Task_STATE_READY && !t.Stop && !f.lost[t.Node] {
			ready[t.Name] = true
		}
	}
	return ready
}

var chosenCauses = []storagev1.Cause{
	storagev1.Cause_CAUSE_UPDATED, storagev1.Cause_CAUSE_DRAINED, storagev1.Cause_CAUSE_MOVED,
	storagev1.Cause_CAUSE_ROLLED_OUT, storagev1.Cause_CAUSE_MOVED_BY_ROLLOUT, storagev1.Cause_CAUSE_ENFORCED,
}

// checkBudgets is the second promise: no ready task that schedd chose to take goes beyond a budget.
func (f *site) checkBudgets(r placement.Revision) {
	before, podsBefore := f.readyNames(), maps.Clone(f.pods)
	var taken, kept []*placement.Task
	for _, c := range r.Changes {
		switch o := c.Subject().(type) {
		case *placement.Pod:
			setOrDelete(f.pods, o.Name, o, c.After != nil)
		case *placement.Group:
			f.stored[o.Name] = o
			f.seen[c.Cause]++
		case *placement.Node:
			f.lost[o.Name()] = o.Lost()
		case *placement.Task:
			setOrDelete(f.tasks, o.ID, o, c.After != nil)
			f.seen[c.Cause]++
			if was, _ := c.Before.(*placement.Task); c.After == nil || was == nil || !slices.Contains(chosenCauses, c.Cause) {
				continue
			} else if o.Kept() {
				kept = append(kept, o)
			} else if o.State == v1.Task_STATE_READY && !was.Stop && !f.lost[o.Node] {
				f.wasKept[o.ID] = was.Kept()
				taken = append(taken, o)
			}
		}
	}
	// Others may have been lost in the same revision, and later than these were chosen.
	ready := f.readyNames()
	taken = slices.DeleteFunc(taken, func(t *placement.Task) bool { return ready[t.Name] })
	maps.Copy(ready, before)
	for _, t := range taken {
		delete(ready, t.Name)
	}
	tally := func(picks func(*placement.Pod) bool) (pods, areReady int) {
		for name, p := range f.pods {
			if !picks(p) {
				continue
			}
			if ready[name] {
				areReady++
			}
			// One that is new in this revision may have come later.
			if old := podsBefore[name]; old != nil && picks(old) {
				pods++
			}
		}
		return pods, areReady
	}
	for _, t := range taken {
		if g := f.stored[t.Group]; g != nil {
			pods, areReady := tally(func(p *placement.Pod) bool { return p.Group == t.Group })
			if most := allowedDown(g.Object.GetRollout().GetMaxUnavailable(), len(f.membersOf(g))); areReady < pods-most {
				f.Fatalf("revision %d took %s, and left %d of %d ready with %d allowed down", r.Number, t.Name, areReady, pods, most)
			}
		}
		budgets := t.Spec.Object.GetBudgets()
		if g := f.stored[t.Group]; g != nil {
			budgets = g.Spec.Object.GetBudgets()
		}
		for _, b := range budgets {
			picks := func(p *placement.Pod) bool { return selects(b.GetPods(), t.AsPod(), p) }
			pods, areReady := tally(picks)
			// The others that were taken need not have this budget.
			for _, other := range taken {
				if picks(other.AsPod()) && !slices.ContainsFunc(other.Spec.Object.GetBudgets(), func(o *v1.Budget) bool { return proto.Equal(o, b) }) {
					areReady++
				}
			}
			if b.GetMaxMoving() != "" && f.otherMoving(picks, t, r.Number) {
				f.Fatalf("revision %d took %s while another pod was moving, against %v", r.Number, t.Name, b)
			}
			if b.GetMaxUnavailable() != "" && areReady < pods-2 || b.GetMinAvailable() != "" && areReady < 1 {
				f.Fatalf("revision %d took %s, and left %d of %d ready against %v", r.Number, t.Name, areReady, pods, b)
			}
		}
	}
	for _, t := range kept {
		f.checkSurge(r.Number, t)
	}
}

// otherMoving reports whether a task's move began while another of some pods had an outgoing task.
func (f *site) otherMoving(picks func(*placement.Pod) bool, t *placement.Task, revision uint64) bool {
	for _, other := range f.tasks {
		p := f.pods[other.Name]
		if other.HoldsRoom() && other.Revision < revision && !f.lost[other.Node] && other.Name != t.Name && p != nil && p.ID == other.PodID && p.Revision < revision && picks(p) {
			return !f.wasKept[t.ID]
		}
	}
	return false
}

func (f *site) checkSurge(revision uint64, t *placement.Task) {
	g, beside := f.stored[t.Group], 0
	if g == nil {
		return
	}
	for _, other := range f.tasks {
		if other.Kept() && other.Group == t.Group && !f.lost[other.Node] {
			beside++
		}
	}
	pods, r := len(f.membersOf(g)), g.Object.GetRollout()
	most := map[string]int{"": max(1, allowedDown(r.GetMaxUnavailable(), pods)), "0": 0, "1": 1, "50%": (pods + 1) / 2}[r.GetMaxSurge()]
	if beside > most {
		f.Fatalf("revision %d kept %s, and so %d where maxSurge is %q", revision, t.Name, beside, r.GetMaxSurge())
	}
}

func (f *site) membersOf(g *placement.Group) []*placement.Pod {
	return slices.DeleteFunc(slices.Collect(maps.Values(f.pods)), func(p *placement.Pod) bool { return p.Group != g.Name })
}

// allowedDown is for the values that newGroup uses.
func allowedDown(maxUnavailable string, pods int) int {
	return map[string]int{"": max(1, pods/10), "0": 0, "1": 1, "2": 2, "50%": max(1, pods/2)}[maxUnavailable]
}

func setOrDelete[K comparable, V any](m map[K]V, key K, value V, set bool) {
	if m[key] = value; !set {
		delete(m, key)
	}
}

// settle ticks until every pod has its group's spec and is ready, and nothing is on its way.
func (f *site) settle() {
	var unsettled string
	for range 400 {
		f.tick()
		unsettled = ""
		for _, g := range must[*v1.ListGroupsResponse](f.cluster, &v1.ListGroupsRequest{}).GetGroups() {
			if s := g.GetStatus(); s.GetRolling() || s.GetOutdated() > 0 || s.GetReady() != s.GetDesired() {
				unsettled += fmt.Sprintln(g)
			}
		}
		if unsettled == "" && !f.follower.Tasks.AnyOutgoing() && !f.follower.Members.AnyLeaving() {
			return
		}
	}
	f.Fatalf("the cluster does not settle: %d outgoing, %d leaving\n%s", len(f.follower.Tasks.Outgoing()), len(f.follower.Members.Leaving()), unsettled)
}

func TestTasksKeepTheRulesAndBudgetsAndRolloutsEnd(t *testing.T) {
	seen := map[storagev1.Cause]int{}
	for seed := range uint64(testrun.Size(60, 10)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newSite(t, seed, seen)
			for i := range 4 + f.IntN(4) {
				f.addNode(fmt.Sprint("z", i%3), 3+f.IntN(4))
			}
			for i := range 2 + f.IntN(3) {
				name := fmt.Sprint("g", i)
				f.groups[name] = f.newGroup(name)
				f.release(name, true, false)
			}
			f.unreliable, f.bad = true, "n3"
			for step := range 150 {
				if f.tick(); step > 8 && f.IntN(3) == 0 {
					f.disturb()
					f.checkRunning()
					f.check()
				}
			}

			// From here on there is a way: nothing fails but on the bad node, and there is room.
			f.unreliable, f.silent = false, ""
			must[*v1.UpdateNodesResponse](f.cluster, &v1.UpdateNodesRequest{Selector: "*", Cordoned: new(false)})
			must[*v1.ReleaseResponse](f.cluster, &v1.ReleaseRequest{Selector: "!.group"})
			for i := range 18 {
				f.addNode(fmt.Sprint("z", i%6), 12)
			}
			for _, name := range slices.Sorted(maps.Keys(f.groups)) {
				g := proto.CloneOf(f.groups[name]) // the state keeps parts of the one that was applied
				f.groups[name] = g
				g.Rollout.Deadline, g.Rollout.OnFailure = nil, v1.Rollout_Pause
				g.Spec.Budgets = slices.DeleteFunc(g.Spec.Budgets, func(b *v1.Budget) bool { return b.GetMinAvailable() != "" })
				f.release(name, true, false)
				must[*v1.SteerRolloutResponse](f.cluster, &v1.SteerRolloutRequest{Group: &v1.GroupRef{Name: name}, Action: v1.SteerRolloutRequest_ACTION_RESUME})
			}
			// The rollouts and a drain, which may have to wait for each other, all end.
			must[*v1.DrainResponse](f.cluster, &v1.DrainRequest{Nodes: []string{"n1", "n2"}, Force: true})
			f.settle()
			f.check()
			for _, p := range f.pods {
				if (p.Node == "n1" || p.Node == "n2") && f.groups[p.Group].GetEach() == nil {
					t.Errorf("%s is still on %s", p.Name, p.Node)
				}
			}
		})
	}
	for _, cause := range append(chosenCauses, storagev1.Cause_CAUSE_PREEMPTED, storagev1.Cause_CAUSE_NODE_LOST,
		storagev1.Cause_CAUSE_SUCCESSOR_READY, storagev1.Cause_CAUSE_DEADLINE, storagev1.Cause_CAUSE_REPLACED, storagev1.Cause_CAUSE_KEPT_FAILING) {
		if seen[cause] == 0 {
			t.Errorf("no run had a task or rollout with %v", cause)
		}
	}
}

// Starting first must not cost evenness, although a new task cannot have the room of its old one.
func TestARolloutEndsAsEvenlyAsAFreshPlacement(t *testing.T) {
	for seed := range uint64(testrun.Size(150, 15)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newSite(t, seed, map[storagev1.Cause]int{})
			nodes := 3 + f.IntN(6)
			for range nodes {
				f.addNode(fmt.Sprint("z", f.IntN(3)), 2+f.IntN(3))
			}
			g := &v1.Group{
				Name: "g0", Replicas: new(int32(2 + f.IntN(nodes-1))), Spec: &v1.PodSpec{Requests: map[string]string{"cpu": "1"}},
				Rollout: &v1.Rollout{MaxSurge: oneOf(f.Rand, "", "1", "50%"), MaxUnavailable: oneOf(f.Rand, "", "2")},
			}
			if f.IntN(2) == 0 {
				g.Spec.Labels, g.Spec.Conflicts = map[string]string{"app": "g0"}, []*v1.Conflict{{Pods: "same(app)"}}
			}
			shape := func() (counts [2][]int) {
				for i, per := range [][]string{{"zone"}, nil} {
					byDomain := map[string]int{}
					for _, p := range f.pods {
						byDomain[f.domainOf(p, per)]++
					}
					counts[i] = slices.Sorted(maps.Values(byDomain))
				}
				return counts
			}
			f.groups["g0"] = g
			f.release("g0", true, false)
			f.settle()
			fresh := shape()
			for range 2 {
				f.release("g0", true, false)
				f.settle()
			}
			if got := shape(); !slices.Equal(got[0], fresh[0]) || slices.Max(got[1]) > slices.Max(fresh[1]) {
				t.Errorf("the pods by zone and by node are %v, and were %v when fresh", got, fresh)
			}
		})
	}
}
