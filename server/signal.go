package server

import (
	"context"
)

// A signal wakes one goroutine. Raising it again before that has no effect.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports false once ctx has ended.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

