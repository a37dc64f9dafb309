// Package sequencer decides the leader's calls in batches, and commits each as one log entry.
//
// One goroutine decides a batch under the state lock, and appends its facts. Nobody sees them, and no
// answer leaves, until the log has confirmed the batch. One entry is in flight at a time.
// docs/internals/write-path.md gives the argument that this is linearizable.
package sequencer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// A Log is the replicated log. A method that appends returns nil once the entry is committed
// and applied to the state, and outcome.ErrNotDone if it had no effect and never will.
type Log interface {
	Leads() bool
	Term() uint64
	// BeginTerm brings the state up to date with all that earlier leaders committed.
	BeginTerm(ctx context.Context, term uint64) error
	Append(ctx context.Context, data []byte) error
	// Barrier commits an empty entry in term.
	Barrier(ctx context.Context, term uint64) error
}

// Options are what a Sequencer works with.
type Options struct {
	Member string
	Log    Log
	FSM    *raftfsm.FSM
	// Deciding is called as each batch begins, under the state lock.
	Deciding func()
	// Holding, if set, is called as each request gets the state lock, so that a test can make one slow.
	Holding func(Request)
	// CallerOf says for the log and the history who made the call that has this context.
	CallerOf func(context.Context) telemetry.Caller
	// QueueLimit and RenewalInterval have defaults. The second is the least time
	// between batches that only renewals ask for.
	QueueLimit      Load
	RenewalInterval time.Duration
	Logger          *slog.Logger
	Metrics         *telemetry.Metrics
}

// A Sequencer runs on every member, and turns calls away unless that member leads.
type Sequencer struct {
	Options
	queue *queue

	decisionSeconds, commitSeconds, batchCalls prometheus.Histogram

	// inFlightSince is when the entry that is being committed was submitted, or nil.
	inFlightSince atomic.Pointer[time.Time]
	stall         stall
	holds         holds
	// slowCalls has a limit of its own, which refused callers cannot use up.
	slowCalls telemetry.Warnings
	// failures is nil unless the last batch failed.
	failures atomic.Pointer[failureStreak]
	// suspensions counts the transfers of leadership that are keeping entries out of the log.
	suspensions atomic.Int32

	// The rest belongs to Run.

	// waiting are calls that have not been decided, in the order of their turns.
	waiting []*call
	// term is one in which this member led and its state had caught up, or 0.
	term uint64
	// leaderState is what the engine remembers within that term; nil until first needed.
	leaderState *engine.LeaderState
	// decidedOn is the state that leaderState is about. A restore puts another in its place.
	decidedOn *placement.State
	// tick is when a batch must run with or without calls, or zero.
	tick time.Time
	// renewedAt is when the last batch with a renewal was decided.
	renewedAt time.Time
	// quickTurn says that slow calls filled the last batch.
	quickTurn bool
}

// New returns a Sequencer that queues calls until Run is called.
func New(o Options) *Sequencer {
	o.RenewalInterval = cmp.Or(o.RenewalInterval, 100*time.Millisecond)
	latencies := prometheus.ExponentialBuckets(0.0001, 2, 17) // from 100 µs to 6.5 s
	s := &Sequencer{
		Options:         o,
		queue:           &queue{limit: cmp.Or(o.QueueLimit, Load{Calls: 16384, Bytes: 64 << 20}), ready: wait.NewSignal(), renewing: wait.NewSignal()},
		decisionSeconds: o.Metrics.Histogram("decision_duration_seconds", "Time to decide a batch, on the leader.", latencies),
		commitSeconds:   o.Metrics.Histogram("commit_duration_seconds", "Time to commit and apply an entry, on the leader.", latencies),
		batchCalls:      o.Metrics.Histogram("batch_calls", "Calls in a batch, on the leader.", prometheus.ExponentialBuckets(1, 4, 7)),
	}
	telemetry.Gauge(o.Metrics, "commit_wait_seconds", "How long the entry in flight has waited.", func() float64 { return s.stalledFor().Seconds() })
	telemetry.Gauge(o.Metrics, "queued_calls", "Calls in the leader's queue.", func() int { return s.queue.current().Calls })
	telemetry.Gauge(o.Metrics, "queued_bytes", "Bytes of requests in the leader's queue.", func() int { return s.queue.current().Bytes })
	return s
}

// Submit runs an op. outcome.ErrNotDone means that it had no effect and never will.
func (s *Sequencer) Submit(ctx context.Context, op *engine.Op) (proto.Message, error) {
	return s.Enqueue(ctx, op).Await()
}

// A Pending is an op that has been queued, or refused.
type Pending struct {
	call    *call
	stalled chan struct{}
	refusal error
}

// Enqueue is the first half of Submit, so that one goroutine can have many ops in a batch.
func (s *Sequencer) Enqueue(ctx context.Context, op *engine.Op) Pending {
	stalled := s.stall.begun()
	select {
	case <-stalled:
		return Pending{refusal: errRefusedInStall}
	default:
	}
	c := &call{ctx: ctx, op: op, next: op, bytes: op.Bytes(), done: make(chan struct{})}
	if op.Writes() || op.Renewal() {
		c.caller = s.CallerOf(ctx).String()
	}
	return Pending{call: c, stalled: stalled, refusal: s.queue.push(c)}
}

// Await is the second half.
func (p Pending) Await() (proto.Message, error) {
	if p.refusal != nil {
		return nil, p.refusal
	}
	select {
	case <-p.call.done:
		return p.call.response, p.call.err
	case <-p.call.ctx.Done():
		return nil, outcome.CallerGone(p.call.ctx, p.call.op.Writes())
	case <-p.stalled:
		return nil, caughtInStall(p.call.op)
	}
}

// runCall looks at the deny list again, since whoever admitted the call may have been behind.
func (s *Sequencer) runCall(decision *engine.Batch, denials denylist.List, c *call) (proto.Message, error) {
	if len(denials) > 0 {
		if id := s.CallerOf(c.ctx).Certificate; denials.Has(id) {
			return nil, outcome.NewlyDenied(s.Member, id)
		}
	}
	return decision.RunFor(c.caller, c.next)
}

// Wake asks for a batch even if no call is waiting.
func (s *Sequencer) Wake() { s.queue.ready.Raise() }

// Drain makes Run return once it has answered the calls that it has.
func (s *Sequencer) Drain() { s.queue.close() }

// Stalled returns an error while the entry in flight has waited for over StallLimit.
func (s *Sequencer) Stalled() error {
	if s.stalledFor() > StallLimit {
		return errStalled
	}
	return nil
}

// stalledFor returns how long the entry in flight has been waiting to commit. It is no
// stall to wait for a backup to be loaded, which ends however long it takes.
func (s *Sequencer) stalledFor() time.Duration {
	if since := s.inFlightSince.Load(); since != nil && !s.FSM.LoadingBackup() {
		return time.Since(*since)
	}
	return 0
}

// Run works until drained, or until ctx ends. It leaves no call unanswered.
func (s *Sequencer) Run(ctx context.Context) {
	for again := false; ctx.Err() == nil; {
		if !again && len(s.waiting) == 0 {
			s.awaitWork(ctx)
		}
		var open bool
		if s.waiting, open = s.queue.take(s.waiting); !open && len(s.waiting) == 0 {
			return
		}
		again = s.round(ctx) || !open
	}
	s.queue.close()
	s.waiting, _ = s.queue.take(s.waiting)
	s.turnAway()
}

// awaitWork waits until a batch is due. Renewals ask for one only every
// RenewalInterval, so that many share a barrier. None is late because of that:
// nothing expires but in a batch, and every batch takes the renewals first.
func (s *Sequencer) awaitWork(ctx context.Context) {
	var tick, renew <-chan time.Time
	if !s.tick.IsZero() {
		tick = time.After(time.Until(s.tick))
	}
	for renewing := s.queue.renewing; ; {
		select {
		case <-renewing:
			renewing, renew = nil, time.After(s.RenewalInterval-time.Since(s.renewedAt))
			continue
		case <-renew:
		case <-tick:
		case <-s.queue.ready:
		case <-ctx.Done():
		}
		return
	}
}

// round serves one batch, and reports whether another is due with or without calls.
func (s *Sequencer) round(ctx context.Context) (again bool) {
	if !s.Log.Leads() || s.FSM.Fault() != nil {
		s.leaderState, s.decidedOn, s.tick = nil, nil, time.Time{} // or a follower would keep a state that it has replaced
		s.turnAway()
		return false
	}
	if f := s.failures.Load(); f.tooLong() && time.Now().Before(f.retryAt()) {
		s.queue.fail(outcome.NoLeader(s.Member, fmt.Sprintf("cannot lead, since %v", s.Failing())), s.waiting...)
		s.waiting, s.tick = nil, f.retryAt()
		return false
	}
	if term := s.Log.Term(); term != s.term {
		if err := s.commit(func() error { return s.Log.BeginTerm(ctx, term) }); err != nil {
			s.turnAway()
			return wait.Sleep(ctx, outcome.RetryPause)
		}
		s.term, s.leaderState = term, nil
	}

	start := time.Now()
	b, err := s.decide()
	if b.entry != nil || len(b.calls) > 0 {
		s.decisionSeconds.Observe(time.Since(start).Seconds())
		s.batchCalls.Observe(float64(len(b.calls)))
	}
	if err != nil {
		s.discard(b, err)
		return false
	}
	s.failures.Store(nil)
	switch {
	case b.entry != nil:
		data, encodeErr := s.FSM.Propose(b.entry, s.term)
		if encodeErr != nil {
			s.Logger.Error("cannot encode a batch", "error", encodeErr)
			s.discard(b, encodeErr)
			return false
		}
		err = s.commit(func() error { return s.Log.Append(ctx, data) })
	case len(b.calls) > 0:
		if !failpoint.Removed("read-barrier") {
			err = s.commit(func() error { return s.Log.Barrier(ctx, s.term) })
		}
	default:
		return b.workLeft
	}
	if err != nil {
		s.abandon(b, err)
		return wait.Sleep(ctx, outcome.RetryPause)
	}
	s.queue.answer(b.calls...)
	// A batch with an entry could not ask whether work is left.
	return b.entry != nil || b.workLeft
}

// discard fails a batch that never reached the log, and drops what the engine learnt from it.
func (s *Sequencer) discard(b batch, cause error) {
	s.leaderState, s.tick = nil, time.Now().Add(faultPause)
	if _, untrusted := errors.AsType[*raftfsm.Fault](cause); untrusted {
		s.queue.fail(outcome.ErrNotDone, b.calls...)
		return
	}
	if !b.blamed {
		f := s.failures.Load().extended(cause)
		s.failures.Store(f)
		s.tick = f.retryAt()
	}
	s.queue.fail(outcome.Internal(cause), b.calls...)
}

func (s *Sequencer) turnAway() {
	s.queue.fail(outcome.ErrNotDone, s.waiting...)
	s.waiting = nil
}

// A batch is calls with their results, and the facts those depend on.
type batch struct {
	calls    []*call
	entry    *storagev1.Entry
	workLeft bool
	// blamed says that the batch failed while its one call was being decided.
	blamed bool
}

// decide moves calls from s.waiting to a batch. After an error, the batch holds
// the calls that may be to blame, and the others are still waiting.
func (s *Sequencer) decide() (batch, error) {
	s.waiting = slices.DeleteFunc(s.waiting, func(c *call) bool {
		if c.ctx.Err() == nil {
			return false
		}
		s.queue.fail(outcome.ErrNotDone, c)
		return true
	})
	turn, quickOnly := s.order()

	var (
		b batch
		// These go to the back, or they could fill every batch.
		deferred, unfinished []*call
		taken                int
		running              *call
		slow                 bool
	)
	s.holds.beginBatch()
	defer s.holds.endBatch()
	err := s.FSM.With(func(state *placement.State) {
		defer s.endHold()
		s.holdFor(backgroundWork)
		s.Deciding()
		if s.leaderState == nil || s.decidedOn != state {
			s.holdFor(takeoverWork)
			s.leaderState, s.decidedOn = engine.NewLeaderState(state, time.Now()), state
			s.holdFor(backgroundWork)
		}
		begin := s.leaderState.Begin
		if quickOnly {
			begin = s.leaderState.BeginBrief
		}
		now := time.Now()
		decision := begin(state, now)
		for _, running = range s.waiting[:turn] {
			s.holdForCall(running)
			quick := running.quick()
			running.response, running.err = s.runCall(decision, state.Denials(), running)
			if later, ok := errors.AsType[*engine.Unfinished](running.err); ok {
				running.next, unfinished = later.Op, append(unfinished, running)
			} else if errors.Is(running.err, engine.ErrBacklog) {
				deferred = append(deferred, running)
			} else {
				b.calls = append(b.calls, running)
			}
			slow = slow || !quick
			// A renewal that is left for the next batch could see its lease expire in this one.
			if taken++; decision.Full() && (taken == len(s.waiting) || !s.waiting[taken].op.Renewal()) {
				break
			}
		}
		running, s.quickTurn = nil, slow && (decision.Full() || len(unfinished) > 0)
		s.holdFor(backgroundWork)
		if b.entry = decision.Finish(); b.entry != nil {
			b.entry.Time = now.UnixMilli()
		}
		// A state with a proposal may not be asked, so an entry is always followed by another batch.
		b.workLeft = b.entry == nil && s.leaderState.HasWork(state)
		s.tick, _ = s.leaderState.NextTick()
	})
	switch {
	case err == nil:
		s.waiting = slices.Concat(s.waiting[taken:], deferred, unfinished)
	case running != nil:
		b.calls, b.blamed = []*call{running}, true
		s.waiting = slices.DeleteFunc(s.waiting, func(c *call) bool { return c == running })
	default:
		b.calls, s.waiting = s.waiting, nil
	}
	return b, err
}

// abandon releases the calls of a batch that was not confirmed.
func (s *Sequencer) abandon(b batch, cause error) {
	s.term = 0
	mayCommit := b.entry != nil && !errors.Is(cause, outcome.ErrNotDone)
	for _, c := range b.calls {
		// Reads and refusals left no facts, so they can be decided again anywhere.
		if mayCommit && c.op.Writes() && c.err == nil {
			s.queue.fail(outcome.Unknown(cause.Error()), c)
		} else {
			s.queue.fail(outcome.ErrNotDone, c)
		}
	}
}

// commit runs an append to the log, unless appends are suspended. The entry counts as in
// flight before that check, so a transfer that then finds the sequencer idle can rely on it.
func (s *Sequencer) commit(submit func() error) error {
	now := time.Now()
	s.inFlightSince.Store(&now)
	defer s.inFlightSince.Store(nil)
	if s.suspensions.Load() > 0 {
		return outcome.ErrNotDone
	}
	defer s.stall.after(StallLimit, s.FSM.LoadingBackup)()
	defer func() { s.commitSeconds.Observe(time.Since(now).Seconds()) }()
	return submit()
}

// Suspend keeps out every entry but the one that is in flight, if one is.
func (s *Sequencer) Suspend() (resume func()) {
	s.suspensions.Add(1)
	return func() { s.suspensions.Add(-1) }
}

// Idle reports whether no entry is in flight.
func (s *Sequencer) Idle() bool { return s.inFlightSince.Load() == nil }
