package sequencer

import (
	"errors"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

// StallLimit is how long an entry may take to commit before its callers are let go, and
// how long a batch may take to decide before the member is unhealthy.
const StallLimit = 5 * time.Second

var errStalled = errors.New("entries are not committing; check the other members' disks")

var errRefusedInStall = apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED,
	"the leader did not run the request: %v", errStalled)

// caughtInStall is the answer to an op that was queued or in flight.
func caughtInStall(op *engine.Op) error {
	if op.Writes() {
		return outcome.Unknown(errStalled.Error())
	}
	return errRefusedInStall
}

// A stall lets callers go while an entry does not commit. Raft waits for one as
// long as a majority answers heartbeats, which full disks do not prevent.
type stall struct {
	mu      sync.Mutex
	stalled chan struct{} // made when first needed
}

// begun returns a channel that is closed if there is a stall, or at the next.
func (s *stall) begun() chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stalled == nil {
		s.stalled = make(chan struct{})
	}
	return s.stalled
}

// after starts a stall once limit has passed, unless end is called first. If excused
// returns true then, it waits as long again.
func (s *stall) after(limit time.Duration, excused func() bool) (end func()) {
	stalled := s.begun()
	s.mu.Lock()
	defer s.mu.Unlock()
	var timer *time.Timer
	var begun, ended bool
	timer = time.AfterFunc(limit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case ended:
		case excused():
			timer.Reset(limit)
		default:
			begun = true
			close(stalled)
		}
	})
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		timer.Stop()
		if ended = true; begun {
			s.stalled = nil
		}
	}
}
