package reconcile

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
)

// maxHolds keeps most of a cluster open, and a decision quick.
const maxHolds = 4

// The holder is the controller that holds room for the first waiting pods and gangs that will fit once other work has
// ended. This file says who gets a hold and when, and holdroom.go where it is.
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
	// yielded has the holds that have left their room to the order, until the queue has been through it.
	yielded []*placement.Hold
	holding
}

// holding is what the holder has yet to do.
type holding struct {
	// review says that the holds may be better elsewhere.
	review bool
	// ripe says that one has its room, and is to be looked at again if its pod still waits after its turn.
	ripe bool
	// sawRoom says that a pod got no hold since it had room, and so is due another pass if any pod is placed.
	sawRoom bool
	// due says that the waiting pods up to the highest priority are due a pass.
	due     bool
	highest int32
	pass
}

// A pass offers holds to waiting pods, one priority after the other. The zero value is none.
type pass struct {
	going bool
	// priority is the one that it has got to, and lowest the one where it ends.
	priority, lowest    int32
	inTurn, oldestLarge placement.Shortlist
}

func (h *holder) hasWork() bool {
	return h.state.Pods.PendingCount() > 0 && !h.state.AtFirstLevel() && (h.review || h.due || h.going)
}

// notice follows the changes so far, and drops the holds that are over.
func (h *holder) notice() {
	changes, holds := h.changes.unseen(), h.state.Holds
	if len(changes) == 0 {
		return
	}
	// charged says that less may be left of some quota. Releases must not set it, since a look at a gang's costs its size.
	freed, charged := false, false
	for _, c := range changes {
		switch o := c.Subject().(type) {
		case *placement.Request, *placement.Hold:
		case *placement.Task:
			before, _ := c.Before.(*placement.Task)
			freed = freed || o.Outgoing || before != nil && before.Outgoing
		case *placement.Pod:
			before, _ := c.Before.(*placement.Pod)
			// A job that has its lost pod back is expected to end again.
			if freed = freed || before != nil && (before.Node != "" || before.Generation > 0 && h.state.Rejoins(before)); c.After != nil && o.Node == "" {
				h.noticeWaiting(o)
			} else if c.After != nil {
				h.noticePlaced(o)
				charged = charged || holds.Len() > 0 && h.state.Accounts.Of(o.Namespace).HasQuota()
			}
		default:
			freed, charged = true, true
		}
	}
	for _, hold := range holds.All() {
		if h.void(hold) || charged && h.lacksQuota(hold) {
			h.drop(hold)
		} else if freed && h.yields(hold) {
			h.drop(hold)
			h.yielded = append(h.yielded, hold)
		}
	}
	if h.changes.markSeen(); freed {
		h.review, h.due, h.highest = true, true, math.MaxInt32
	}
}

func (h *holder) noticeWaiting(p *placement.Pod) {
	if h.going && p.Spec.Priority() > h.priority {
		h.startOver(p.Spec.Priority())
	} else {
		h.markDue(p.Spec.Priority())
	}
	h.review = h.review || h.state.Holds.Of(p) != nil
}

func (h *holder) noticePlaced(p *placement.Pod) {
	h.review = h.review || h.state.Holds.On(p.Node) != nil
	if h.sawRoom {
		h.sawRoom = false
		h.markDue(math.MaxInt32)
	}
}

// markDue asks for a pass from a priority down, after the present one. If each change cut that short, pods
// that can hold nothing would keep it from ever reaching those behind them.
func (h *holder) markDue(priority int32) {
	if !h.due || priority > h.highest {
		h.due, h.highest = true, priority
	}
}

// startOver is markDue in place of the present pass.
func (h *holder) startOver(priority int32) {
	if h.going {
		priority = max(priority, h.priority)
	}
	h.pass = pass{}
	h.markDue(priority)
}

// void reports whether a hold's pods no longer wait as they did, or are no longer to hold room.
func (h *holder) void(hold *placement.Hold) bool {
	p := h.state.Holds.InForceFor(hold)
	return p == nil || p.Spec.Priority() != hold.Priority() || !h.state.WantsHold(p)
}

// lacksQuota reports whether a hold's pods have come to wait for a quota, and so would keep room from others for nothing.
func (h *holder) lacksQuota(hold *placement.Hold) bool {
	p := h.state.Holds.InForceFor(hold)
	if p.Gang == 0 && !h.state.Accounts.Of(p.Namespace).HasQuota() {
		return false
	}
	overrun, _ := h.state.Accounts.OverrunBy(h.podsOf(p))
	return overrun != nil
}

func (h *holder) drop(hold *placement.Hold) {
	h.tx.DeleteHold(hold)
	h.startOver(math.MaxInt32)
}

// reconcile finds room for the waiting pods of at least a priority, all of which have been tried. Before that it moves
// any hold that room which was just freed would serve sooner, before a later pod takes that. It reports
// whether it has changed a hold, after which the queue may have more to do.
func (h *holder) reconcile(minPriority int32) (changed bool) {
	if (h.ripe || h.yielded != nil) && minPriority == AnyPriority {
		h.ripe, h.yielded, h.review = false, nil, true
	}
	if h.notice(); h.suspended || !h.hasWork() || !h.throttle.Open(h.now) || !h.review && !h.state.Queue.AnyFrom(minPriority) {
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
	s := h.state
	switch {
	case h.review:
		for _, hold := range slices.SortedFunc(slices.Values(s.Holds.All()), func(a, b *placement.Hold) int {
			return placement.CompareWaiting(s.Queue.TurnOf(s.Holds.HolderOf(a)), s.Queue.TurnOf(s.Holds.HolderOf(b)))
		}) {
			h.reconsider(hold)
		}
		h.review = false
	case h.going:
		return h.goOn(minPriority)
	case h.due && h.highest >= minPriority:
		if lowest, found := h.lowestToHold(); found {
			h.startPass(max(lowest, minPriority), h.highest)
		}
		h.due, h.highest = minPriority > math.MinInt32, minPriority-1
	default:
		return false
	}
	return true
}

func (h *holder) startPass(lowest, highest int32) {
	h.pass = pass{lowest: lowest, inTurn: h.state.Queue.InTurn(lowest, highest)}
	if first := h.inTurn.Peek(); first != nil {
		h.reach(first.Spec.Priority())
	}
}

func (h *holder) reach(priority int32) {
	h.going, h.priority, h.oldestLarge = true, priority, h.state.Queue.OldestLarge(priority)
}

// goOn offers a hold to the next pod of the pass, unless that is below a priority.
//
// With weights, one hold of each priority goes by turn, so that no flood keeps another team's pod from holding. The
// others go to the oldest large pods, since a team whose pods are all large always has a high share.
func (h *holder) goOn(minPriority int32) bool {
	s := h.state
	byTurn := !s.Accounts.Weighted() ||
		!slices.ContainsFunc(s.Holds.All(), func(hold *placement.Hold) bool { return hold.Priority() == h.priority && hold.Object.GetByTurn() })
	switch lowest, found := h.lowestToHold(); {
	case h.priority < minPriority:
		return false
	case !found || h.priority < lowest:
		h.pass = pass{}
	case !byTurn && h.oldestLarge.Peek() != nil:
		h.offer(h.oldestLarge.Next(), false)
	case !byTurn && h.priority > h.lowest:
		h.startPass(h.lowest, h.priority-1)
	case !byTurn || h.inTurn.Peek() == nil:
		h.pass = pass{}
	case h.inTurn.Peek().Spec.Priority() < h.priority:
		h.reach(h.inTurn.Peek().Spec.Priority())
	default:
		h.offer(h.inTurn.Next(), s.Accounts.Weighted())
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
