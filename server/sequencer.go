package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

// retryPause keeps a refusal that repeats, as during a handover, from spinning.
const retryPause = 10 * time.Millisecond

// A sequencer decides the leader's calls in batches, one batch at a time, and
// answers each batch once the log has confirmed it. docs/write-path.md gives
// the argument that this is linearizable.
type sequencer struct {
	raft *raft.Raft
	fsm  *raftfsm.FSM
	// founding returns the entry that a new cluster begins with, or nil.
	founding func() *storagev1.Entry
	// deciding is the machine's Decide.
	deciding        func()
	name            string
	log             *slog.Logger
	queue           *queue
	metrics         *metrics
	renewalInterval time.Duration
	// inFlightSince is when the entry that is being committed was submitted, or nil.
	inFlightSince atomic.Pointer[time.Time]
	stall         stall
	failures      batchFailures

	// holds counts the transfers of leadership that are keeping entries out of the log.
	holds atomic.Int32

	// The rest belongs to run.

	// waiting are calls that have not been decided, oldest first.
	waiting []*call
	// term is one in which this member led and its state had caught up, or 0.
	term uint64
	// lead is what the engine remembers within that term; nil until first needed.
	lead *engine.LeaderState
	// led is the state that lead is about. A restore puts another in its place.
	led *placement.State
	// tick is when a batch must run with or without calls, or zero.
	tick time.Time
	// renewedAt is when the last batch with a renewal was decided.
	renewedAt time.Time
}

func newSequencer(r *raft.Raft, data *dataDir, cfg Config, m *metrics) *sequencer {
	return &sequencer{
		raft: r, fsm: data.fsm, founding: data.foundingEntry, deciding: cfg.machine.Decide,
		name: cfg.Name, log: cfg.Logger, metrics: m, renewalInterval: cfg.renewalInterval,
		queue: &queue{limit: cfg.queueLimit, ready: newSignal(), renewing: newSignal()},
	}
}

// submit runs an op. errNotDone means that it had no effect and never will.
func (s *sequencer) submit(ctx context.Context, op *engine.Op, bytes int) (proto.Message, error) {
	stalled := s.stall.signal()
	select {
	case <-stalled:
		return nil, errRefusedInStall
	default:
	}
	c := &call{ctx: ctx, op: op, bytes: bytes, done: make(chan struct{})}
	if err := s.queue.push(c); err != nil {
		return nil, err
	}
	select {
	case <-c.done:
		return c.response, c.err
	case <-ctx.Done():
		return nil, callerGone(ctx, op.Writes())
	case <-stalled:
		return nil, caughtInStall(op)
	}
}

// wake asks for a batch even if no call is waiting.
func (s *sequencer) wake() { s.queue.ready.raise() }

// drain makes run return once it has answered the calls that it has.
func (s *sequencer) drain() { s.queue.close() }

// stalledFor returns how long the entry in flight has been waiting to commit. It is no
// stall to wait for a backup to be loaded, which ends however long it takes.
func (s *sequencer) stalledFor() time.Duration {
	if since := s.inFlightSince.Load(); since != nil && !s.fsm.LoadingBackup() {
		return time.Since(*since)
	}
	return 0
}

// run works until drained, or until ctx ends. It leaves no call unanswered.
func (s *sequencer) run(ctx context.Context) {
	for again := false; ctx.Err() == nil; {
		if !again && len(s.waiting) == 0 {
			s.idle(ctx)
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

// idle waits until a batch is due. Renewals ask for one only every
// renewalInterval, so that many share a barrier. None is late because of that:
// nothing expires but in a batch, and every batch takes the renewals first.
func (s *sequencer) idle(ctx context.Context) {
	var tick, renew <-chan time.Time
	if !s.tick.IsZero() {
		tick = time.After(time.Until(s.tick))
	}
	for renewing := s.queue.renewing; ; {
		select {
		case <-renewing:
			renewing, renew = nil, time.After(s.renewalInterval-time.Since(s.renewedAt))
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
func (s *sequencer) round(ctx context.Context) (again bool) {
	if s.raft.State() != raft.Leader || s.fsm.Fault() != nil {
		s.lead, s.tick = nil, time.Time{}
		s.turnAway()
		return false
	}
	if until := s.failures.pausedUntil(); time.Now().Before(until) {
		s.queue.fail(noLeader(s.name, fmt.Sprintf("cannot lead, since %v", s.failures.err())), s.waiting...)
		s.waiting, s.tick = nil, until
		return false
	}
	if term := s.raft.CurrentTerm(); term != s.term {
		if err := s.beginTerm(ctx, term); err != nil {
			s.turnAway()
			return wait.Sleep(ctx, retryPause)
		}
		s.term, s.lead = term, nil
	}

	start := time.Now()
	b, err := s.decide()
	if b.entry != nil || len(b.calls) > 0 {
		s.metrics.decisionSeconds.Observe(time.Since(start).Seconds())
		s.metrics.batchCalls.Observe(float64(len(b.calls)))
	}
	if err != nil {
		s.discard(b, err)
		return false
	}
	s.failures.clear()
	switch {
	case b.entry != nil:
		data, encodeErr := raftfsm.Encode(b.entry, s.term)
		if encodeErr != nil {
			s.log.Error("cannot encode a batch", "error", encodeErr)
			s.discard(b, encodeErr)
			return false
		}
		err = s.apply(ctx, data)
	case len(b.calls) > 0:
		if !failpoint.Removed("read-barrier") {
			err = s.barrier(ctx, s.term)
		}
	default:
		return b.workLeft
	}
	if err != nil {
		s.abandon(b, err)
		return wait.Sleep(ctx, retryPause)
	}
	s.queue.answer(b.calls...)
	// Applying the entry may itself have made waiting pods worth a retry.
	return b.entry != nil || b.workLeft
}

func (s *sequencer) beginTerm(ctx context.Context, term uint64) error {
	// A new leader has the earlier entries in its log, but not yet in its state.
	if !failpoint.Removed("election-barrier") {
		if err := s.barrier(ctx, term); err != nil {
			return err
		}
	}
	entry := s.founding()
	if entry == nil {
		return nil
	}
	data, err := raftfsm.Encode(entry, term)
	if err != nil {
		return err
	}
	return s.apply(ctx, data)
}

// discard fails a batch that never reached Raft, with what the engine learnt from it.
func (s *sequencer) discard(b batch, cause error) {
	s.lead, s.tick = nil, time.Now().Add(faultPause)
	if _, untrusted := errors.AsType[*raftfsm.Fault](cause); untrusted {
		s.queue.fail(errNotDone, b.calls...)
		return
	}
	if !b.blamed {
		s.tick = s.failures.add(cause)
	}
	s.queue.fail(internalError(cause), b.calls...)
}

func (s *sequencer) turnAway() {
	s.queue.fail(errNotDone, s.waiting...)
	s.waiting = nil
}

// A batch is calls that hold their results, and the facts those depend on.
type batch struct {
	calls    []*call
	entry    *storagev1.Entry
	workLeft bool
	// blamed says that the batch failed while its one call was being decided.
	blamed bool
}

// decide moves calls from s.waiting to a batch. After an error, the batch holds
// the calls that may be to blame, and the others are still waiting.
func (s *sequencer) decide() (batch, error) {
	s.waiting = slices.DeleteFunc(s.waiting, func(c *call) bool {
		if c.ctx.Err() == nil {
			return false
		}
		s.queue.fail(errNotDone, c)
		return true
	})
	// A lease must not run out while its renewal waits behind a full batch.
	if renewalsFirst(s.waiting) {
		s.renewedAt = time.Now()
	}
	var (
		b        batch
		deferred []*call
		taken    int
		running  *call
	)
	err := s.fsm.With(func(state *placement.State) {
		s.deciding()
		if s.lead == nil || s.led != state {
			s.lead, s.led = engine.NewLeaderState(state, time.Now()), state
		}
		decision := s.lead.Begin(state, time.Now())
		for _, running = range s.waiting {
			running.response, running.err = decision.Run(running.op)
			if errors.Is(running.err, engine.ErrBacklog) {
				deferred = append(deferred, running)
			} else {
				b.calls = append(b.calls, running)
			}
			// A renewal that is left for the next batch could see its lease expire in this one.
			if taken++; decision.Full() && (taken == len(s.waiting) || !s.waiting[taken].op.Renewal()) {
				break
			}
		}
		running = nil
		b.entry = decision.Finish()
		b.workLeft = s.lead.HasWork(state)
		s.tick, _ = s.lead.NextTick()
	})
	switch {
	case err == nil:
		s.waiting = append(deferred, s.waiting[taken:]...)
	case running != nil:
		b.calls, b.blamed = []*call{running}, true
		s.waiting = slices.DeleteFunc(s.waiting, func(c *call) bool { return c == running })
	default:
		b.calls, s.waiting = s.waiting, nil
	}
	return b, err
}

// renewalsFirst moves renewals to the front, keeps the order otherwise, and
// reports whether there are any.
func renewalsFirst(calls []*call) bool {
	var others []*call
	renewals := calls[:0]
	for _, c := range calls {
		if c.op.Renewal() {
			renewals = append(renewals, c)
		} else {
			others = append(others, c)
		}
	}
	copy(calls[len(renewals):], others)
	return len(renewals) > 0
}

// abandon releases the calls of a batch that was not confirmed.
func (s *sequencer) abandon(b batch, cause error) {
	s.term = 0
	mayCommit := b.entry != nil && !errors.Is(cause, raftfsm.ErrFenced) &&
		!errors.Is(cause, raft.ErrNotLeader) && !errors.Is(cause, errHandingOver)
	for _, c := range b.calls {
		// Reads and refusals left no facts, so they can be decided again anywhere.
		if mayCommit && c.op.Writes() && c.err == nil {
			s.queue.fail(outcomeUnknown(cause.Error()), c)
		} else {
			s.queue.fail(errNotDone, c)
		}
	}
}

// apply returns nil once the entry is committed and has passed the fence.
func (s *sequencer) apply(ctx context.Context, data []byte) error {
	return s.commit(ctx, func() error {
		future := s.raft.Apply(data, 0)
		if err := future.Error(); err != nil {
			return err
		}
		err, _ := future.Response().(error)
		return err
	})
}

var errNewTerm = errors.New("the term has changed")

// barrier returns nil once an empty entry has been committed and applied in
// term, which the caller must have read from Raft beforehand. Terms only grow,
// so if it is the same afterwards, it was the barrier's.
func (s *sequencer) barrier(ctx context.Context, term uint64) error {
	err := s.commit(ctx, func() error { return s.raft.Barrier(0).Error() })
	if err == nil && s.raft.CurrentTerm() != term {
		return errNewTerm
	}
	return err
}

func (s *sequencer) commit(ctx context.Context, submit func() error) error {
	now := time.Now()
	s.inFlightSince.Store(&now)
	defer s.inFlightSince.Store(nil)
	if s.holds.Load() > 0 {
		return errHandingOver
	}
	defer s.stall.after(stallLimit, s.fsm.LoadingBackup)()
	defer func() { s.metrics.commitSeconds.Observe(time.Since(now).Seconds()) }()
	return await(ctx, submit)
}

// hold keeps out every entry but the one that is in flight, if one is.
func (s *sequencer) hold() (release func()) {
	s.holds.Add(1)
	return func() { s.holds.Add(-1) }
}
