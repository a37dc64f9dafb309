package wait

import "context"

// A Signal wakes one goroutine. Raising it again before that has no effect.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits until s is raised or ctx ends, and reports whether ctx is still alive.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
