package reconcile

import (
	"cmp"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// maxHolds keeps most of a cluster open, and a decision quick.
const maxHolds = 4

// The holder is the controller that holds room for the first waiting pods and gangs that will fit once other work has
// ended. A hold lasts until its pod starts, whatever the shares do meanwhile, or the room would never add up. Only a
// higher priority takes it away.
//
// The queue calls it between tries. Dropping a hold is cheap and never put off. Finding room looks at the whole
// cluster, so that is throttled.
type holder struct {
	tx       *placement.Tx
	state    *placement.State
	throttle *meter.Throttle
	now      time.Time
	changes  feed
	// suspended says that no hold is to be made in this revision.
	suspended bool
	holding
}

// holding is what the holder has yet to do.
type holding struct {
	// review says that the holds may be better elsewhere.
	review bool
	// due says that the waiting pods up to the highest priority are due a pass.
	due     bool
	highest int32
	// These are what is left of a pass, in the order of the queue, and by age if that differs.
	byTurn, byAge placement.Agenda
}

func (h *holder) hasWork() bool {
	return h.state.Pods.PendingCount() > 0 && !h.state.AtFirstLevel() && (h.review || h.due || h.byTurn.Len() > 0)
}

// notice follows the changes so far, and drops the holds that are over.
func (h *holder) notice() {
	changes, holds := h.changes.unseen(), h.state.Holds
	if len(changes) == 0 {
		return
	}
	freed, charged := false, false
	for _, c := range changes {
		before, _ := c.Before.(*placement.Pod)
		switch o := c.Subject().(type) {
		case *placement.Request, *placement.Hold:
		case *placement.Task:
			was, _ := c.Before.(*placement.Task)
			freed = freed || o.Outgoing || was != nil && was.Outgoing
		case *placement.Pod:
			charged = charged || c.After != nil && o.Node != "" && holds.Len() > 0 && h.state.Accounts.Of(o.Namespace).HasQuota()
			if freed = freed || before != nil && before.Node != ""; c.After != nil && o.Node == "" {
				h.noticeWaiting(o)
			} else if c.After != nil && holds.On(o.Node) != nil {
				h.review = true
			}
		default:
			freed = true
		}
	}
	for _, hold := range holds.All() {
		if !holds.InForce(hold) || holds.HolderOf(hold).Spec.Priority() != hold.Priority() || freed && h.over(hold) || charged && h.lacksQuota(hold) {
			h.drop(hold)
		}
	}
	if h.changes.markSeen(); freed {
		h.review, h.due, h.highest = true, true, math.MaxInt32
	}
}

func (h *holder) noticeWaiting(p *placement.Pod) {
	priority := p.Spec.Priority()
	if h.byTurn.Len() > 0 && priority > h.byTurn.Peek().Spec.Priority() {
		h.byTurn, h.byAge = placement.Agenda{}, placement.Agenda{}
	}
	if !h.due || priority > h.highest {
		h.due, h.highest = true, priority
	}
	h.review = h.review || h.state.Holds.Of(p) != nil
}

// lacksQuota reports whether a hold's pods have come to wait for a quota, and so would keep room from others for nothing.
func (h *holder) lacksQuota(hold *placement.Hold) bool {
	overrun, _ := h.state.Accounts.OverrunBy(h.podsOf(h.state.Holds.HolderOf(hold)))
	return overrun != nil
}

// over reports whether a hold in force is to go at once: its pod is no longer to hold room, or it yields and the room has come.
func (h *holder) over(hold *placement.Hold) bool {
	s, p := h.state, h.state.Holds.HolderOf(hold)
	if overrun, _ := s.Accounts.OverrunBy([]*placement.Pod{p}); overrun != nil || !s.WantsHold(p) {
		return true
	}
	return hold.Object.GetYields() && s.Scheduler.ChooseAmong(s.Nodes.Only(slices.Values(hold.Nodes())), p, nil) != ""
}

func (h *holder) drop(hold *placement.Hold) {
	h.tx.DeleteHold(hold)
	h.due, h.highest = true, math.MaxInt32
}

// reconcile finds room for the waiting pods of at least a priority, all of which have been tried. It reports
// whether it has changed a hold, after which the queue may have more to do.
func (h *holder) reconcile(minPriority int32) (changed bool) {
	if h.notice(); h.suspended || !h.hasWork() || !h.throttle.Open(h.now) || !h.state.Queue.AnyFrom(minPriority) {
		return false
	}
	before := len(h.tx.Changes())
	meter.InBackground(h.state.Work, func() {
		for more := true; more && h.throttle.Open(h.now); {
			start := meter.Read(h.state.Work)
			more = h.step(minPriority)
			h.throttle.ChargeForHolds(start.Visits(), h.now)
		}
	})
	return len(h.tx.Changes()) > before
}

// step does the next thing, and reports whether there was any.
func (h *holder) step(minPriority int32) bool {
	switch {
	case h.review:
		for _, hold := range h.state.Holds.All() {
			h.reconsider(hold)
		}
		h.review = false
	case h.byTurn.Len() > 0:
		priority := h.byTurn.Peek().Spec.Priority()
		if priority < minPriority {
			return false
		}
		if lowest, found := h.lowestToHold(); !found || priority < lowest {
			h.byTurn, h.byAge = placement.Agenda{}, placement.Agenda{}
		} else {
			h.offer(h.nextCandidate(priority))
		}
	case h.due && h.highest >= minPriority:
		h.startPass(minPriority)
	default:
		return false
	}
	return true
}

// lowestToHold returns the lowest priority that can get a hold now, if any can.
func (h *holder) lowestToHold() (priority int32, found bool) {
	if h.state.Holds.Len() < maxHolds {
		return math.MinInt32, true
	}
	priority = h.weakest().Priority()
	return priority + 1, priority < math.MaxInt32
}

// weakest returns the youngest hold of the lowest priority.
func (h *holder) weakest() *placement.Hold {
	return slices.MinFunc(h.state.Holds.All(), func(a, b *placement.Hold) int {
		return cmp.Or(cmp.Compare(a.Priority(), b.Priority()), cmp.Compare(b.ID, a.ID))
	})
}

func (h *holder) startPass(minPriority int32) {
	s := h.state
	lowest, found := h.lowestToHold()
	if lowest = max(lowest, minPriority); found && lowest <= h.highest && s.Queue.AnyFrom(lowest) {
		h.byTurn, h.byAge = s.Queue.MayHold(lowest, h.highest)
	}
	h.due, h.highest = minPriority > math.MinInt32, minPriority-1
}

// nextCandidate returns the next pod of a priority by turn, unless one has waited longer than all the holders of that
// priority. Otherwise a large pod of a team that always has a high share would never come to hold.
func (h *holder) nextCandidate(priority int32) *placement.Pod {
	for h.byAge.Len() > 0 && h.byAge.Peek().Spec.Priority() > priority {
		h.byAge.Next()
	}
	peers := slices.DeleteFunc(h.state.Holds.All(), func(hold *placement.Hold) bool { return hold.Priority() != priority })
	if h.byAge.Len() > 0 && len(peers) > 0 && h.byAge.Peek().Spec.Priority() == priority &&
		!slices.ContainsFunc(peers, func(hold *placement.Hold) bool { return hold.Object.GetPodId() <= h.byAge.Peek().ID }) {
		return h.byAge.Next()
	}
	return h.byTurn.Next()
}

// offer gives a listed pod a hold, if it still waits and there is room to wait for.
func (h *holder) offer(listed *placement.Pod) {
	s := h.state
	p := s.Pod(listed.Namespace, listed.Name)
	if p == nil || p.Node != "" || s.Holds.Of(p) != nil || !s.WantsHold(p) {
		return
	}
	pods := h.podsOf(p)
	if pods == nil {
		return
	}
	room := search.Soonest(h.tx, pods, s.Holds.OpenTo(pods[0]))
	if room == nil || !room.Any() {
		return
	}
	if s.Holds.Len() >= maxHolds {
		h.tx.DeleteHold(h.weakest())
	}
	h.put(nil, pods, room)
	// The next of its class has not been listed.
	h.byTurn, h.byAge = placement.Agenda{}, placement.Agenda{}
	h.noticeWaiting(pods[0])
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
	if room != nil && !room.Any() {
		return // It fits, and its turn is yet to come.
	}
	if best := search.Soonest(h.tx, pods, among); best != nil && (room == nil || best.Any() && best.Compare(room.Wait) < 0) {
		room = best
	}
	if room == nil || !room.Any() {
		h.drop(hold)
	} else {
		h.put(hold, pods, room)
	}
}

// put stores a hold, if it differs from an earlier version, and drops those of lower priority on its nodes.
func (h *holder) put(before *placement.Hold, pods []*placement.Pod, room *search.Room) {
	s, first := h.state, pods[0]
	hold := &storagev1.Hold{PodId: first.ID, Set: first.Gang, Priority: first.Spec.Priority(), Start: room.Start(), Yields: len(pods) == 1 && !room.Gathers}
	hold.Firm = first.Created + model.Seconds(s.Profile(first.Spec.Profile()).HoldAfter())
	for i, p := range pods {
		hold.Claims = append(hold.Claims, &storagev1.Hold_Claim{Namespace: p.Namespace, Name: p.Name, Node: room.Nodes[i]})
	}
	if before != nil {
		// What has gathered room does not give it up when only one pod is left in its way.
		if hold.Yields = hold.GetYields() && before.Object.GetYields(); proto.Equal(hold, before.Object) {
			return
		}
	}
	for _, node := range room.Nodes {
		if other := s.Holds.On(node); other != nil && other != before {
			h.drop(other)
		}
	}
	h.tx.PutHold(before, hold)
}
