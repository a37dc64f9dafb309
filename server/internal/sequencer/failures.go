package sequencer

import (
	"fmt"
	"time"
)

const (
	// failureLimit is how many batches in a row may fail by themselves before the
	// member takes itself for a bad leader.
	failureLimit = 3
	// faultPause is when a leader goes on, with no caller, after a fault of its own.
	// Beyond failureLimit it doubles up to longestFaultPause, as each costs a reload
	// of the whole state.
	faultPause        = time.Second
	longestFaultPause = 30 * time.Second
	// failureMemory is how long the failures count against a member that no longer leads.
	failureMemory = time.Minute
)

// A failureStreak is the batches in a row that failed with no call to blame, as when a
// controller panics. It is immutable, and nil stands for none.
type failureStreak struct {
	count int
	cause error
	last  time.Time
	pause time.Duration
}

// extended returns the streak with one more failure.
func (f *failureStreak) extended(cause error) *failureStreak {
	next := &failureStreak{count: 1, cause: cause, last: time.Now(), pause: faultPause}
	if f != nil {
		next.count += f.count
	}
	if f.tooLong() {
		next.pause = min(2*f.pause, longestFaultPause)
	}
	return next
}

// tooLong reports whether not even a call gets a batch before retryAt.
func (f *failureStreak) tooLong() bool { return f != nil && f.count >= failureLimit }

func (f *failureStreak) retryAt() time.Time { return f.last.Add(f.pause) }

// Failing returns an error while batches keep failing with no call to blame.
func (s *Sequencer) Failing() error {
	if f := s.failures.Load(); f.tooLong() && time.Since(f.last) <= failureMemory {
		return fmt.Errorf("its scheduler keeps failing (%w)", f.cause)
	}
	return nil
}
