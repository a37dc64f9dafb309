package client

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
)

const (
	firstPause = 10 * time.Millisecond
	lastPause  = 500 * time.Millisecond
)

// A pause is the wait between rounds of attempts. From zero, it doubles each time
// it is taken, between firstPause and lastPause.
type pause time.Duration

// take waits for a random half to whole of the pause, or until ctx ends.
func (p *pause) take(ctx context.Context) {
	d := min(max(2*time.Duration(*p), firstPause), lastPause)
	*p = pause(d)
	wait.Sleep(ctx, d/2+rand.N(d/2))
}

// expired reports whether ctx has ended or is past its deadline.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
