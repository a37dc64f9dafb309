package sequencer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
)

// takeoverLimit replaces StallLimit while a new leader goes through every pod. That takes
// longer the larger the state is, and a probe that restarted the member for it would do
// the same to each successor.
const takeoverLimit = time.Minute

// A Request is one for which the state lock is held. Describe is called only once it has
// proved slow, and from any goroutine.
type Request interface{ Describe() engine.Description }

// A work is something that the state lock is held for.
type work string

const (
	// otherWork is that of those who do not say that they hold the lock.
	otherWork      work = ""
	callWork       work = "call"
	readWork       work = "read"
	backgroundWork work = "background"
	takeoverWork   work = "takeover"
)

// A hold is one stretch of work under the state lock.
type hold struct {
	work  work
	since time.Time
	// ctx and request are set for callWork and readWork.
	ctx     context.Context
	request Request
}

// String names the kind of call and nothing in it, since any role may read an alarm.
func (h hold) String() string {
	switch h.work {
	case callWork:
		return "deciding a call of " + h.request.Describe().Call
	case readWork:
		return "reading the state for a call of " + h.request.Describe().Call
	case backgroundWork:
		return "running the scheduler's own background work"
	case takeoverWork:
		return "going through the state as a new leader"
	default:
		return "waiting for the state, which is being updated or reloaded"
	}
}

// A progress is how far the work under the state lock has got.
type progress struct {
	// batchSince is when the batch that is being decided asked for the lock, or zero.
	batchSince time.Time
	hold       hold
}

// batchAge is 0 if no batch is being decided.
func (p progress) batchAge() time.Duration {
	if p.batchSince.IsZero() {
		return 0
	}
	return time.Since(p.batchSince)
}

func (p progress) limit() time.Duration {
	if p.hold.work == takeoverWork {
		return takeoverLimit
	}
	return StallLimit
}

func (p progress) batchStalled() bool { return p.batchAge() > p.limit() }

// holds lets others see the progress without waiting for the state lock. Its own lock is
// held only to copy a few words.
type holds struct {
	mu      sync.Mutex
	current progress
}

func (h *holds) progress() progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

func (h *holds) beginBatch() { h.setBatchSince(time.Now()) }
func (h *holds) endBatch()   { h.setBatchSince(time.Time{}) }

func (h *holds) setBatchSince(since time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current.batchSince = since
}

// swap starts the next hold, and returns the one that it ends.
func (h *holds) swap(next hold) (ended hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ended, h.current.hold = h.current.hold, next
	if ended.work == takeoverWork {
		// Or the rest of the batch would be late from its start.
		h.current.batchSince = next.since
	}
	return ended
}

// beginHold ends the hold before it, and needs the state lock. It runs for every call, so it
// reads the clock once and allocates nothing.
func (s *Sequencer) beginHold(next hold) {
	next.since = time.Now()
	ended := s.holds.swap(next)
	if held := next.since.Sub(ended.since); ended.request != nil && held > slowCallLimit {
		s.logSlowCall(ended, held)
	}
	if next.request != nil && s.Holding != nil {
		s.Holding(next.request)
	}
}

func (s *Sequencer) holdForCall(c *call) {
	s.beginHold(hold{work: callWork, ctx: c.ctx, request: c.op})
}

func (s *Sequencer) holdFor(w work) { s.beginHold(hold{work: w}) }

// endHold must be deferred, or a panic would leave its call named as the holder.
func (s *Sequencer) endHold() { s.holdFor(otherWork) }

// ReadState is FSM.With for a call that reads this member's state outside any batch, so that
// the call is named if it keeps the lock for long.
func (s *Sequencer) ReadState(ctx context.Context, request Request, read func(*placement.State)) error {
	return s.FSM.With(func(state *placement.State) {
		defer s.endHold()
		s.beginHold(hold{work: readWork, ctx: ctx, request: request})
		read(state)
	})
}

// DecisionStalled returns an error while a batch has been deciding, or waiting for the state
// lock, for too long. It does not wait for that lock, and any caller may read the error.
func (s *Sequencer) DecisionStalled() error {
	if p := s.holds.progress(); p.batchStalled() {
		return fmt.Errorf("a decision has taken over %v, and the member is %v", p.limit(), p.hold)
	}
	return nil
}
