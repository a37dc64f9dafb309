// Package reconcile does whatever follows from a change.
//
// A request changes only what it names. A Loop then reads the transaction's own list of
// changes, so no request can forget to set anything off, and runs ten controllers:
//
//	expiry    releases pods and marks nodes as lost when their leases run out
//	evictor   takes pods off nodes that are lost, tainted or no longer selected
//	groups    makes, updates and removes the pods of groups
//	queue     places waiting pods: singly, as gangs, or by preemption
//	arranger  finds pods that are tied by affinities, or made by one apply, a way to fit together
//	holder    holds room for the first waiting pods, where it will be free soonest
//	enforcer  moves the pods of groups with enforce that break a rule
//	mover     makes the moves that a budget or an outgoing task has held back
//	rescuer   moves the pods of groups whose tasks keep failing
//	tasks     follows tasks' nodes and timers, and removes those that have ended
//
// Expiry also enforces time limits, ends timed tolerations, and puts the brake on when many nodes fall silent at once.
//
// Each stops when its share of the batch's meter is spent, and goes on in the next batch.
// How far it has got is in the leader's Memory, which is not replicated: what is left to
// do always follows from the state, so a new leader starts afresh.
package reconcile

import (
	"math"
	"time"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// AnyPriority makes Run act for pods of all priorities.
const AnyPriority = math.MinInt32

// A Mode says what a loop is for.
type Mode int

const (
	// Live is a leader's batch.
	Live Mode = iota
	// Simulated makes no facts, lets no time run out and never postpones a search.
	Simulated
	// Loading stores what it is given, and runs no controller.
	Loading
)

// A Loop runs the controllers in one transaction. It must not be copied once started.
type Loop struct {
	Tx     *placement.Tx
	Meter  meter.Meter
	Gate   disrupt.Gate
	Memory *Memory
	// Brief leaves to the next batch what earlier ones have left.
	Brief bool

	Expiry   Expiry
	evictor  evictor
	Groups   Groups
	Queue    Queue
	Searcher Searcher
	arranger arranger
	holder   holder
	enforcer enforcer
	mover    mover
	rescuer  rescuer
	tasks    taskKeeper

	now  time.Time
	mode Mode
	// sealed is how many of the transaction's changes are in revisions.
	sealed int
	// changes is those that the evictor and the groups have yet to hear of.
	changes feed
}

// A feed hands out a transaction's changes, each once.
type feed struct {
	tx   *placement.Tx
	seen int
}

func (f *feed) unseen() []placement.Change { return f.tx.Changes()[f.seen:] }

func (f *feed) markSeen() { f.seen = len(f.tx.Changes()) }

// Start begins a transaction on a state.
func (l *Loop) Start(s *placement.State, m *Memory, now time.Time, mode Mode) {
	// With no time of its own, a loop stands still at the state's.
	stamp := now
	if now.IsZero() {
		stamp = time.Unix(int64(s.Clock()), 0)
	}
	s.SetClock(uint32(stamp.Unix()))
	tx := s.Begin()
	*l = Loop{Tx: tx, Meter: meter.New(), Gate: disrupt.NewGate(tx, stamp), Memory: m, now: now, mode: mode}
	l.Expiry = Expiry{tx: tx, gate: &l.Gate, memory: m, now: now}
	l.evictor = evictor{state: s, gate: &l.Gate}
	l.Groups = Groups{tx: tx, state: s, gate: &l.Gate, meter: &l.Meter, memory: m, queue: &l.Queue, now: now}
	l.Queue = Queue{state: s, gate: &l.Gate, meter: &l.Meter, searcher: &l.Searcher, holder: &l.holder, now: now, mode: mode}
	l.Searcher = Searcher{tx: tx, state: s, gate: &l.Gate, meter: &l.Meter, throttle: &m.Throttle, queue: &l.Queue, now: now, mode: mode}
	l.holder = holder{tx: tx, state: s, throttle: &m.HoldThrottle, now: stamp}
	l.arranger = arranger{loop: l, state: s, hasTurn: m.Throttle.Open(now)}
	l.enforcer = enforcer{tx: tx, state: s, gate: &l.Gate, share: &l.Meter.Enforce, memory: m}
	l.mover = mover{tx: tx, state: s, gate: &l.Gate, memory: m, moves: &m.moves}
	l.rescuer = rescuer{state: s, gate: &l.Gate, rescues: &m.rescues}
	l.tasks = taskKeeper{state: s, gate: &l.Gate, memory: m, now: now}
	l.startRevision()
}

func (l *Loop) startRevision() {
	l.changes = feed{l.Tx, l.sealed}
	l.enforcer.changes = l.changes
	l.arranger.startRevision(l.changes)
	l.holder.changes, l.holder.holding, l.holder.suspended = l.changes, l.Memory.holding, false
	l.evictor.evictions, l.evictor.postponed = l.Memory.evictions, true
	l.Groups.changed, l.Groups.changedNodes, l.Groups.victimsSeen = nil, nil, 0
	l.Groups.reactions, l.Groups.leftForLater = 0, nil
	l.Searcher.Preemptions, l.Searcher.newcomers, l.Queue.mayWaitABatch, l.Queue.behind = nil, nil, false, false
	l.Meter.Groups, l.Meter.Reasons = meter.MaxObjects, meter.Advice{}
}

// CatchUp goes on with what earlier batches or an earlier leader left waiting, so that it
// comes before the batch's requests.
func (l *Loop) CatchUp() {
	l.Memory.Leases.Tick(l.now, l.Tx.State.Control().GetPaused())
	if l.Brief {
		l.Meter.Queue, l.Meter.Enforce = 0, 0
	} else {
		l.Searcher.resumeSearch()
		l.startRevision()
		l.Meter.Groups, l.evictor.postponed = meter.Chunk, false
		l.unasked(func() {})
	}
	// The share was for the backlog. If that is gone, the requests get one of their own.
	if !l.Queue.anyWaiting(AnyPriority) {
		l.Meter.Queue = meter.Chunk
	}
}

// unasked makes a revision of changes that no request asked for, and of all that follows from
// them. If that has too many caches to fill, it is undone and left to a later batch.
func (l *Loop) unasked(change func()) {
	mark, run := l.Tx.Mark(), func() {
		change()
		l.Run(AnyPriority)
	}
	if l.mode != Live {
		run()
	} else if !meter.InBackground(l.Tx.State.Work, run) {
		l.Undo(mark)
		// The mover and the rescuer keep no undo log.
		l.Meter.Queue, l.Meter.Enforce, l.Memory.moves, l.Memory.rescues = 0, 0, moves{}, rescues{}
	}
	l.Seal()
}

// Run lets the controllers react to the changes so far, for pods of at least a priority.
func (l *Loop) Run(minPriority int32) {
	for again := l.mode != Loading; again; {
		changes := l.changes.unseen()
		l.evictor.notice(changes)
		l.Groups.notice(changes)
		l.changes.markSeen()
		if l.evictor.reconcile() {
			continue // for the groups to hear of the evictions
		}
		preemptions := len(l.Searcher.Preemptions)
		l.Groups.reconcile(minPriority)
		if !l.Queue.placeWaiting(minPriority) && minPriority == AnyPriority {
			l.Searcher.searchAhead()
		}
		// What groups have just done to their own pods calls for nothing more, and neither
		// does a placement. Only the groups of victims must look again.
		l.changes.markSeen()
		// The enforcer is the very last, when pods of every priority have had their turn.
		again = len(l.Searcher.Preemptions) > preemptions || minPriority == AnyPriority && (l.arranger.reconcile() || l.enforcer.reconcile())
	}
}

// CheckWaiting refuses a request that has added to the waiting pods, if they are now more than most.
func (l *Loop) CheckWaiting(pendingBefore, most int) error {
	pending := l.Tx.State.Pods.PendingCount()
	if pending-pendingBefore+l.Groups.NewlyToMake() <= 0 {
		return nil
	}
	if waiting := pending + l.Groups.ToMake(); waiting > most {
		return apierror.New(v1.ErrorReason_ERROR_REASON_QUEUE_FULL,
			"%d pods would be waiting, and the most is %d; release or place some first, or ask for fewer", waiting, most)
	}
	return nil
}

// HoldNothing keeps any pod from getting a hold until the revision ends. It is for a request whose pods are not to wait.
func (l *Loop) HoldNothing() { l.holder.suspended = true }

// Unsealed returns the changes since the last revision.
func (l *Loop) Unsealed() []placement.Change { return l.Tx.Changes()[l.sealed:] }

// Seal makes those changes a revision. They can then no longer be undone on their own.
func (l *Loop) Seal() {
	l.holder.notice()
	if l.mode != Simulated {
		l.Tx.Seal()
	} else if len(l.Unsealed()) > 0 {
		l.Tx.SealWithoutFacts()
	}
	l.Memory.observe(l.Tx.State, l.Unsealed(), l.now)
	l.Memory.evictions, l.Memory.holding = l.evictor.evictions, l.holder.holding
	l.Memory.commit()
	l.sealed = len(l.Tx.Changes())
	l.startRevision()
}

// Undo takes the state back to a mark that was made just after a Seal, and the memory too.
func (l *Loop) Undo(mark placement.Mark) {
	l.Tx.RollbackTo(mark)
	l.Memory.undo()
	l.startRevision()
}

// Checkpoint returns a way to come back to the present, any number of times and across
// revisions. Call it on a Simulated loop, with nothing unsealed.
func (l *Loop) Checkpoint() (restore func()) {
	mark, sealed, memory := l.Tx.Mark(), l.sealed, l.Memory.clone()
	return func() {
		l.sealed, *l.Memory = sealed, memory.clone()
		l.Undo(mark)
	}
}

// Finish does what is due with no request: what has run out of time, and one more chunk
// of the unfinished work of tasks, moves and groups.
func (l *Loop) Finish() {
	// Expiry comes after the batch's requests, so that a renewal among them is in time.
	l.Memory.paused = l.Tx.State.Control().GetPaused()
	l.unasked(func() {
		if !l.Memory.paused && l.mode == Live {
			l.Expiry.expireLeases()
			l.Expiry.expireTimeLimits()
			l.Expiry.expireTolerations()
		}
	})
	if !l.Brief {
		if deadline, found := l.Memory.Tasks.Next(); found && !l.now.Before(deadline) && l.mode == Live {
			l.unasked(l.tasks.expire)
		}
		if l.Tx.State.Tasks.AnyUntidy() {
			l.unasked(l.tasks.tidy)
		}
		if l.mover.due(l.Tx.State, l.Memory.changes) {
			l.unasked(l.mover.reconcile)
		}
		if l.Memory.rescues.due(l.Tx.State) {
			l.unasked(l.rescuer.reconcile)
		}
		l.unasked(func() {
			l.Groups.continueUnfinished()
			l.changes.markSeen()
		})
	}
	l.Memory.searchPostponed, l.Memory.holdsPostponed = l.Tx.State.Queue.AnyPostponed() || l.Memory.deadlocksDue, l.holder.hasWork()
}
