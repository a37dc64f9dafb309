package reconcile

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// This is the holder's part in where a hold is. A hold that has gathered room keeps it until its pod starts, whatever
// the shares do meanwhile, or the room would never add up. Only a higher priority takes it away, or an older
// pod that has nowhere else to wait; see mayTake.

// offer gives a listed pod a hold, if it still waits and there is room to wait for.
func (h *holder) offer(listed *placement.Pod, byTurn bool) {
	s := h.state
	p := s.Pod(listed.Namespace, listed.Name)
	if p == nil || p.Node != "" || p.Spec.Priority() != h.priority || s.Holds.Of(p) != nil || !s.WantsHold(p) {
		return
	}
	pods := h.podsOf(p)
	if pods == nil {
		return
	}
	room := search.Soonest(h.tx, pods, s.Holds.OpenTo(pods[0]))
	if room == nil {
		room = h.roomOfAnother(pods)
	}
	h.sawRoom = h.sawRoom || room != nil && !room.Any()
	if room == nil || !room.Any() || s.Accounts.Weighted() && !byTurn && !s.Nodes.LargeFor(room.Nodes[0], p) {
		return
	}
	if s.Holds.Len() >= maxHolds {
		h.tx.DeleteHold(h.weakest())
	}
	hold := h.holdOf(pods, room)
	hold.ByTurn = byTurn
	h.put(nil, hold)
	// The next of its class has not been listed.
	h.startOver(h.priority)
}

// roomOfAnother is for pods that have nowhere to wait but on nodes that others of their priority hold.
func (h *holder) roomOfAnother(pods []*placement.Pod) *search.Room {
	s, p := h.state, pods[0]
	soonest := func(small bool) *search.Room {
		others := slices.DeleteFunc(s.Holds.All(), func(other *placement.Hold) bool { return !h.mayTake(p, small, other) })
		if len(others) == 0 {
			return nil
		}
		return search.Soonest(h.tx, pods, s.Holds.OpenTo(p, others...))
	}
	// Whether its hold would be a small one depends on the room.
	room := soonest(false)
	if room != nil && s.Accounts.Weighted() && h.small(h.holdOf(pods, room), p, room.Nodes[0]) {
		return soonest(true)
	}
	return room
}

// mayTake reports whether a pod with nowhere else to wait may take the nodes of a hold, for a small one of its own or not.
//
// The older may, or a set that needs most nodes would never hold while younger pods take turns to hold one of them. With
// weights, a small hold is also lost to a larger one whose pod is ahead in line. It then never replaces a
// larger one, or three pods could take each other's nodes for ever.
func (h *holder) mayTake(p *placement.Pod, small bool, hold *placement.Hold) bool {
	s := h.state
	other := s.Holds.InForceFor(hold)
	if other == nil || hold.Priority() != p.Spec.Priority() {
		return false
	}
	if s.Accounts.Weighted() && small != h.small(hold.Object, other, hold.Nodes()[0]) {
		return !small && (p.ID < other.ID || placement.CompareWaiting(s.Queue.TurnOf(p), s.Queue.TurnOf(other)) < 0)
	}
	return p.ID < other.ID
}

// small reports whether a hold has nothing to gather, and its pod needs no more than half of a node.
func (h *holder) small(hold *storagev1.Hold, p *placement.Pod, node string) bool {
	return hold.GetYields() && !h.state.Nodes.LargeFor(node, p)
}

// podsOf returns a waiting pod, with the others of its gang. It returns nil if a group has yet to make them all.
func (h *holder) podsOf(p *placement.Pod) []*placement.Pod {
	if p.Gang == 0 {
		return []*placement.Pod{p}
	}
	pods := h.state.Queue.GangOf(p)
	if g := h.state.Group(p.Namespace, p.Group); g != nil && (g.Deleting || len(pods) != g.Desired()) {
		return nil
	}
	return pods
}

// reconsider moves a hold to where the wait is shorter, or drops it if there is no room to wait for any more.
func (h *holder) reconsider(hold *placement.Hold) {
	s := h.state
	if !slices.Contains(s.Holds.All(), hold) { // A higher priority has just taken its nodes.
		return
	}
	if s.Scheduler.BeingCleared(hold) {
		return
	}
	pods, claims := h.podsOf(s.Holds.HolderOf(hold)), hold.Object.GetClaims()
	if len(pods) != len(claims) {
		h.drop(hold)
		return
	}
	nodes, among := make([]string, len(claims)), s.Holds.OpenTo(pods[0])
	for i, c := range claims {
		nodes[i] = c.GetNode()
	}
	room := search.At(h.tx, pods, nodes, among)
	if room == nil || room.Any() {
		// Moving to room that was just yielded would put this pod before one whose start time has come.
		for _, other := range h.yielded {
			if other.Priority() >= hold.Priority() {
				among = among.Without(s.Nodes.Only(slices.Values(other.Nodes())))
			}
		}
		best := search.Soonest(h.tx, pods, among)
		if best != nil && (room == nil || best.Compare(room.Wait) < 0) && (best.Any() || !h.givesWay(hold, pods[0], best.Nodes)) {
			room = best
		}
	}
	// A forecast does not ask all that a gang's search does, so the room may have come in vain.
	if room == nil || !room.Any() && s.Queue.Failed(pods[0]) {
		h.drop(hold)
		return
	}
	next := h.holdOf(pods, room)
	// What has gathered room does not give it up when only one pod is left in its way.
	next.ByTurn, next.Yields = hold.Object.GetByTurn(), next.GetYields() && hold.Object.GetYields()
	if !room.Any() {
		// The room has come, and is to be there when the pod's turn does.
		next.Start, h.ripe = min(hold.Object.GetStart(), s.Clock()), true
	}
	if !proto.Equal(next, hold.Object) {
		h.put(hold, next)
	}
}

func (h *holder) holdOf(pods []*placement.Pod, room *search.Room) *storagev1.Hold {
	first := pods[0]
	hold := &storagev1.Hold{
		PodId: first.ID, Set: first.Gang, Priority: first.Spec.Priority(), Start: room.Start(), Yields: len(pods) == 1 && !room.Gathers,
		Firm: first.Created + model.Seconds(h.state.Profile(first.Spec.Profile()).HoldAfter()),
	}
	for i, p := range pods {
		hold.Claims = append(hold.Claims, &storagev1.Hold_Claim{Namespace: p.Namespace, Name: p.Name, Node: room.Nodes[i]})
	}
	return hold
}

// put stores a hold in place of an earlier version, which may be nil, and drops any others on its nodes.
func (h *holder) put(before *placement.Hold, hold *storagev1.Hold) {
	for _, c := range hold.GetClaims() {
		if other := h.state.Holds.On(c.GetNode()); other != nil && other != before {
			h.drop(other)
		}
	}
	h.tx.PutHold(before, hold)
}

// yields reports whether the one pod that a hold has waited for has gone, and its room is to go by the fair order.
func (h *holder) yields(hold *placement.Hold) bool {
	s := h.state
	if !hold.Object.GetYields() || !s.Accounts.Weighted() {
		return false
	}
	p := s.Holds.HolderOf(hold)
	return s.Scheduler.ChooseAmong(s.Nodes.Only(slices.Values(hold.Nodes())), p, nil) != "" && h.givesWay(hold, p, hold.Nodes())
}

// givesWay reports whether a holder is to leave to the fair order some room that has come all at once. A free node is
// rare, and one small pod would spoil it. So a large pod gives way only to a pod that needs as much or, if it has
// gathered nothing, to the first of a line that has no pod placed.
func (h *holder) givesWay(hold *placement.Hold, p *placement.Pod, nodes []string) bool {
	s := h.state
	if !s.Accounts.Weighted() || h.small(hold.Object, p, nodes[0]) {
		return true
	}
	defer h.tx.RollbackTo(h.tx.Mark())
	h.tx.DeleteHold(hold)
	next, node := s.Scheduler.NextToPlace(hold.Priority(), meter.ForWork(s.Work, meter.Chunk).Until())
	if next == nil || s.Accounts.SameLine(next.Namespace, p.Namespace) || node != "" && !slices.Contains(nodes, node) {
		return false
	}
	return hold.Object.GetYields() && s.Queue.TurnOf(next).Share == 0 ||
		p.Gang == 0 && !slices.ContainsFunc(p.Spec.Requests, func(r model.Resource) bool { return model.AmountOf(next.Spec.Requests, r.Name) < r.Amount })
}
