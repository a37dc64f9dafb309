package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/shallow"
	"github.com/schedd-project/schedd/internal/testing/naive"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A referee follows a leader's changes one by one, and holds each against the reference in the world as
// it was just then. A revision would not do, since it has lost the order of its placements.
//
// It knows the rules that more pods can only break, so no affinity or spread.
type referee struct {
	testing.TB
	now time.Time
	// late is by how much a time limit may be overrun. A new leader knows only the second in which a pod was placed.
	late time.Duration
	// objects has what is stored by id, and pods the pods and outgoing tasks among that as messages.
	objects map[uint64]placement.Object
	pods    map[uint64]*v1.Pod
	world   *naive.World
	holds   []hold
	// rank has, by uid, the id of the hold that a pod has.
	rank map[string]uint64
	// promised has, by uid, the start times that were shown and that nothing has since excused.
	promised map[string]hold
	// placing is the set of which some pods have just been placed.
	placing uint64
	// seen counts what has happened, to show that the games reach it.
	seen map[string]int
}

type hold struct {
	id    uint64
	pods  []*v1.Pod
	nodes []string // of each pod
	start time.Time
	// small says that it waits for the end of a single pod, and needs at most half of its node.
	small bool
}

func uidOf(p *v1.Pod) string { return p.GetStatus().GetUid() }

func nameOf(p *v1.Pod) string { return view.Qualified(p.GetNamespace(), p.GetName()) }

func isOutgoing(p *v1.Pod) bool { return uidOf(p) == "" }

func (r *referee) follow(c placement.Change) {
	before, _ := c.Before.(*placement.Pod)
	after, _ := c.After.(*placement.Pod)
	switch {
	case after != nil && after.Node != "" && (before == nil || before.Node == ""):
		r.judgePlacement(before, after)
	case c.Cause == storagev1.Cause_CAUSE_TIME_LIMIT && before != nil:
		if end, limited := naive.End(r.pods[before.ID]); !limited || r.now.Before(end) || r.now.After(end.Add(r.late)) {
			r.Fatalf("time limit: %s is released at %v, and its limit ends at %v", before.Name, r.now, end)
		}
		r.seen["limits enforced"]++
	}
	r.store(c)
	// A pod that waits for quota holds no room, whoever has used that up.
	r.excuse(func(h hold) bool { return !r.world.WithinQuota(h.pods...) })
	if h, ok := c.After.(*placement.Hold); ok {
		r.noteHold(r.holds[slices.IndexFunc(r.holds, func(o hold) bool { return o.id == h.ID })])
	}
}

func (r *referee) store(c placement.Change) {
	var id uint64
	switch o := c.Subject().(type) {
	case *placement.Pod:
		id = o.ID
		was, p := r.pods[id], view.StoredPod(o, nil)
		// The times are the referee's own.
		p.Status.CreateTime, p.Status.PlaceTime = cmp.Or(was.GetStatus().GetCreateTime(), timestamppb.New(r.now)), timestamppb.New(r.now)
		if was.GetStatus().GetNode() == o.Node {
			p.Status.PlaceTime = was.GetStatus().GetPlaceTime()
		}
		setOrDelete(r.pods, id, p, c.After != nil)
	case *placement.Task:
		id = o.ID
		// It has no time limit of its own to go by, and has been told to stop.
		spec := shallow.Copy(o.Spec.Object)
		spec.TimeLimit = nil
		p := &v1.Pod{Namespace: o.Namespace, Name: fmt.Sprint(o.Name, "-task-", id), Spec: spec, Status: &v1.PodStatus{Node: o.Node}}
		if setOrDelete(r.pods, id, p, c.After != nil && o.HoldsRoom()); o.HoldsRoom() {
			r.excuse(func(h hold) bool { return slices.Contains(h.nodes, o.Node) })
		}
	case *placement.Hold:
		id = o.ID
	case *placement.Group:
		id = o.ID
	case *placement.Node:
		id = o.ID
		clear(r.promised)
	case *placement.Namespace:
		id = o.ID
		clear(r.promised)
	case *placement.Profile:
		id = o.ID
		clear(r.promised)
	default:
		return
	}
	setOrDelete(r.objects, id, c.After, c.After != nil)
	maps.DeleteFunc(r.rank, func(_ string, id uint64) bool { return r.objects[id] == nil })
	r.rebuild()
}

func (r *referee) rebuild() {
	w := naive.NewWorld()
	var holds []*placement.Hold
	for _, id := range slices.Sorted(maps.Keys(r.objects)) {
		switch o := r.objects[id].(type) {
		case *placement.Node:
			w.Nodes = append(w.Nodes, o.Object)
		case *placement.Group:
			w.Groups = append(w.Groups, view.StoredGroup(o))
		case *placement.Namespace:
			w.Namespaces = append(w.Namespaces, o.Object)
		case *placement.Profile:
			w.Profiles = append(w.Profiles, o.Object)
		case *placement.Hold:
			holds = append(holds, o)
		}
		if p := r.pods[id]; p != nil {
			w.Pods = append(w.Pods, p)
		}
	}
	r.world, r.holds = w, nil
	for _, stored := range holds {
		h := hold{id: stored.ID}
		if start := stored.Object.GetStart(); start != 0 {
			h.start = time.Unix(int64(start), 0)
		}
		for _, claim := range stored.Object.GetClaims() {
			h.pods, h.nodes = append(h.pods, w.Pod(claim.GetNamespace(), claim.GetName())), append(h.nodes, claim.GetNode())
		}
		// A hold outlasts its pods' waiting by a few changes.
		if !slices.ContainsFunc(h.pods, func(p *v1.Pod) bool { return p == nil || !isPending(p) }) {
			h.small = stored.Object.GetYields() && !naive.NeedsMostOf(w.Node(h.nodes[0]), h.pods[0])
			r.holds = append(r.holds, h)
		}
	}
}

func (r *referee) noteHold(h hold) {
	for _, p := range h.pods {
		r.rank[uidOf(p)] = h.id
	}
	if promise, made := r.promised[uidOf(h.pods[0])]; made {
		promise.nodes = slices.Concat(promise.nodes, h.nodes)
		r.promised[uidOf(h.pods[0])] = promise
	}
	r.excuse(func(o hold) bool {
		taken := !r.holding(o.pods[0]) && slices.ContainsFunc(h.nodes, func(node string) bool { return slices.Contains(o.nodes, node) })
		own, its := h.pods[0].GetSpec().GetPriority(), o.pods[0].GetSpec().GetPriority()
		ahead := o.small && !h.small && r.world.CompareWaiting(h.pods[0], o.pods[0]) < 0
		return own > its || own == its && taken && (ahead || naive.CompareAge(h.pods[0], o.pods[0]) < 0)
	})
}

func (r *referee) excuse(excused func(hold) bool) {
	maps.DeleteFunc(r.promised, func(_ string, h hold) bool { return excused(h) })
}

// waiting returns the single pods and the sets that wait, the oldest first.
func (r *referee) waiting() (units [][]*v1.Pod) {
	sets := map[uint64]int{}
	for _, id := range slices.Sorted(maps.Keys(r.pods)) {
		p, ok := r.objects[id].(*placement.Pod)
		if !ok || p.Node != "" {
			continue
		}
		if at, known := sets[p.Gang]; known && p.Gang != 0 {
			units[at] = append(units[at], r.pods[id])
		} else {
			sets[p.Gang], units = len(units), append(units, []*v1.Pod{r.pods[id]})
		}
	}
	return units
}

func (r *referee) judgePlacement(before, after *placement.Pod) {
	w, p := r.world, view.StoredPod(after, nil)
	p.Status.Node = ""
	if before != nil {
		p = r.pods[before.ID]
	}
	if !w.WithinQuota(p) {
		r.Fatalf("quota: %s is placed beyond that of its namespace", nameOf(p))
	}
	if !w.Admits(w.Node(after.Node), p) {
		r.Fatalf("%s is placed on %s, which does not admit it", nameOf(p), after.Node)
	}
	for _, h := range r.holds {
		if slices.Contains(h.nodes, after.Node) && r.binds(h, p) {
			if r.delays(w, h, p, after.Node) {
				r.Fatalf("backfill: %s is placed on %s, and delays %s", nameOf(p), after.Node, nameOf(h.pods[0]))
			}
			r.seen["placements on held nodes"]++
		}
	}
	if _, kept := r.promised[uidOf(p)]; kept {
		r.seen["start times kept"]++
	}
	r.excuse(func(h hold) bool {
		return uidOf(h.pods[0]) == uidOf(p) || (!r.binds(h, p) || w.CompareWaiting(p, h.pods[0]) < 0 && !r.holding(h.pods[0])) && slices.Contains(h.nodes, after.Node)
	})
	// A set goes in one turn. The room that a preemptor makes is its own.
	laterOfSet := before != nil && before.Gang != 0 && before.Gang == r.placing
	if r.placing = 0; before != nil {
		r.placing = before.Gang
	}
	if before != nil && !laterOfSet && !p.GetSpec().GetPreempt() {
		r.judgeTurn(p)
	}
}

func (r *referee) holding(p *v1.Pod) bool {
	return slices.ContainsFunc(r.holds, func(h hold) bool { return uidOf(h.pods[0]) == uidOf(p) })
}

// judgeTurn fails if something that fits should have gone before a waiting pod.
func (r *referee) judgeTurn(p *v1.Pod) {
	for _, unit := range r.waiting() {
		if slices.Contains(unit, p) {
			continue
		}
		switch order := r.world.CompareWaiting(unit[0], p); {
		case order < 0 && r.canStart(unit):
			r.Fatalf("order: %s is placed, and %s goes before it and fits", nameOf(p), nameOf(unit[0]))
		case order > 0 && naive.CompareAge(unit[0], p) < 0 && unit[0].GetSpec().GetPriority() == p.GetSpec().GetPriority():
			r.seen["turns given by share"]++
		}
	}
}

// binds reports whether a pod must leave a hold what it needs.
func (r *referee) binds(h hold, p *v1.Pod) bool {
	holder := h.pods[0]
	if own, its := p.GetSpec().GetPriority(), holder.GetSpec().GetPriority(); own != its {
		return own < its
	}
	_, firm := r.world.HoldsRoom(holder)
	rank, holds := r.rank[uidOf(p)]
	ahead := holds && rank <= h.id || naive.CompareAge(p, holder) < 0 && r.world.SameLine(p, holder)
	return !ahead && (!h.start.IsZero() || !r.now.Before(firm))
}

// then returns a world as it will be when a hold is to start.
func (h hold) then(w *naive.World) *naive.World {
	if h.start.IsZero() {
		return w.Eventually()
	}
	return withoutPods(w.At(h.start), slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return !isOutgoing(p) }))
}

func (h hold) admitted(w *naive.World) bool {
	for i, p := range h.pods {
		if !w.Admits(w.Node(h.nodes[i]), p) {
			return false
		}
		w = withPlaced(w, p, h.nodes[i])
	}
	return true
}

// delays reports whether a pod that got a node now would be in a holder's way when that is to start.
func (r *referee) delays(w *naive.World, h hold, p *v1.Pod, node string) bool {
	then := h.then(w)
	return !r.endsInTime(h, p) && h.admitted(then) && !h.admitted(withPlaced(then, p, node))
}

func (r *referee) endsInTime(h hold, p *v1.Pod) bool {
	limit := p.GetSpec().GetTimeLimit()
	return limit != nil && !r.now.Add(limit.AsDuration()).After(h.start)
}

func hasRules(p *v1.Pod) bool {
	return len(p.GetSpec().GetConflicts())+len(p.GetSpec().GetLimits()) > 0
}

// canStart reports whether a pod or set surely may be placed now. How much a hold leaves to others is
// certain only if it has a start time, waits for no outgoing task, and no rule counts the pods that are about to end.
func (r *referee) canStart(unit []*v1.Pod) bool {
	return r.world.WithinQuota(unit...) && r.fitAll(r.world, unit, func(w *naive.World, p *v1.Pod, node string) bool {
		return !slices.ContainsFunc(r.holds, func(h hold) bool {
			if !slices.Contains(h.nodes, node) || !r.binds(h, p) || r.endsInTime(h, p) {
				return false
			}
			uncertain := h.start.IsZero() || hasRules(p) || hasRules(h.pods[0]) || slices.ContainsFunc(w.Pods, func(o *v1.Pod) bool {
				return slices.Contains(h.nodes, o.GetStatus().GetNode()) && (isOutgoing(o) || hasRules(o))
			})
			return uncertain || !h.admitted(h.then(w)) || r.delays(w, h, p, node)
		})
	})
}

// fitAll tries every open node for each of some pods that are alike.
func (r *referee) fitAll(w *naive.World, pods []*v1.Pod, open func(w *naive.World, p *v1.Pod, node string) bool) bool {
	if len(pods) == 0 {
		return true
	}
	return slices.ContainsFunc(w.Rank(pods[0]), func(v naive.Verdict) bool {
		if open != nil && !open(w, pods[0], v.Node) {
			return false
		}
		next := withPlaced(w, pods[0], v.Node)
		next.Pods[len(next.Pods)-1].Status.PlaceTime = timestamppb.New(r.now)
		return r.fitAll(next, pods[1:], open)
	})
}

// judgeRest checks what must hold once the leader has nothing to do. The pods are those that wait, as a caller sees them.
func (r *referee) judgeRest(shown []*v1.Pod) {
	w := r.world
	for _, p := range w.Pods {
		if end, limited := naive.End(p); limited && !end.Add(r.late).After(r.now) {
			r.Fatalf("time limit: that of %s ended at %v, and it is still there at %v", nameOf(p), end, r.now)
		}
	}
	for _, unit := range r.waiting() {
		holds, _ := w.HoldsRoom(unit[0])
		switch {
		case r.canStart(unit):
			r.Fatalf("%s waits, and could start", nameOf(unit[0]))
		case !w.WithinQuota(unit...):
			r.seen["waits for quota"]++
		case !r.fitAll(w.Eventually(), unit, nil):
			r.seen["waits for what will not end"]++
		case holds && len(r.holds) == 0:
			r.Fatalf("%s would fit once other work has ended, and nothing holds room", nameOf(unit[0]))
		}
	}
	r.judgeHolds()
	r.judgeShown(shown)
}

func (r *referee) judgeHolds() {
	held := map[string]uint64{}
	for _, h := range r.holds {
		name := nameOf(h.pods[0])
		switch holds, _ := r.world.HoldsRoom(h.pods[0]); {
		case !holds || len(r.holds) > 4:
			r.Fatalf("%s holds room against its profile, or as one of %d", name, len(r.holds))
		case !r.world.WithinQuota(h.pods...):
			r.Fatalf("quota: %s waits for it, and holds room", name)
		case !h.admitted(r.world.Eventually()):
			r.Fatalf("service: %s holds %v, where it will never fit", name, h.nodes)
		case !h.admitted(h.then(r.world)):
			r.Fatalf("%s holds %v, and will not fit there at %v", name, h.nodes, h.start)
		}
		for _, node := range h.nodes {
			if other, taken := held[node]; taken && other != h.id {
				r.Fatalf("%s is held twice", node)
			}
			held[node] = h.id
		}
		r.seen[fmt.Sprintf("holds (of a set: %t, with a start time: %t)", len(h.pods) > 1, !h.start.IsZero())]++
	}
}

// misplaced reports whether two pods are shown in the wrong order. Lines with equal shares are shown one after the other.
func (r *referee) misplaced(first, second *v1.Pod) bool {
	if r.world.SameLine(first, second) {
		return r.world.CompareWaiting(first, second) > 0
	}
	return r.world.CompareClaims(first, second) > 0
}

func (r *referee) judgeShown(shown []*v1.Pod) {
	slices.SortFunc(shown, func(a, b *v1.Pod) int {
		return cmp.Compare(a.GetStatus().GetQueue().GetPosition(), b.GetStatus().GetQueue().GetPosition())
	})
	for i, p := range shown {
		queue := p.GetStatus().GetQueue()
		if queue.GetPosition() != int32(i+1) || i > 0 && r.misplaced(shown[i-1], p) {
			r.Fatalf("order: %s is shown in place %d, after %s", nameOf(p), queue.GetPosition(), nameOf(shown[max(0, i-1)]))
		}
		start := queue.GetStartTime()
		if promise, made := r.promised[uidOf(p)]; made && (start == nil || start.AsTime().After(promise.start) || !r.now.Before(promise.start.Add(r.late))) {
			r.Fatalf("backfill: %s was to start by %v. It is %v, and it shows %v", nameOf(p), promise.start, r.now, queue)
		}
		at := slices.IndexFunc(r.holds, func(h hold) bool { return uidOf(h.pods[0]) == uidOf(p) })
		// Nothing makes a task stop in time.
		stopping := slices.ContainsFunc(r.world.Pods, func(t *v1.Pod) bool {
			return isOutgoing(t) && slices.Contains(queue.GetHeldNodes(), t.GetStatus().GetNode())
		})
		if start != nil && at >= 0 && !stopping {
			r.promised[uidOf(p)] = hold{id: r.holds[at].id, pods: r.holds[at].pods, nodes: queue.GetHeldNodes(), start: start.AsTime(), small: r.holds[at].small}
		}
	}
}
