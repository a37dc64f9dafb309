package sequencer

import (
	"fmt"
	"sync"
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

// batchFailures counts the batches in a row that failed with no call to blame, as when
// a controller panics.
type batchFailures struct {
	mu    sync.Mutex
	count int
	cause error
	last  time.Time
	pause time.Duration
}

// add returns when to try again.
func (f *batchFailures) add(cause error) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count++; f.count <= failureLimit {
		f.pause = faultPause
	} else {
		f.pause = min(2*f.pause, longestFaultPause)
	}
	f.cause, f.last = cause, time.Now()
	return f.last.Add(f.pause)
}

func (f *batchFailures) clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count = 0
}

// pausedUntil returns the time before which not even a call gets a batch, or zero.
func (f *batchFailures) pausedUntil() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count < failureLimit {
		return time.Time{}
	}
	return f.last.Add(f.pause)
}

// err returns nil unless too many have failed, lately.
func (f *batchFailures) err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count < failureLimit || time.Since(f.last) > failureMemory {
		return nil
	}
	return fmt.Errorf("its scheduler keeps failing (%w)", f.cause)
}
