package watch

import (
	"sync"
	"time"
)

// Waking a watcher costs about as much as a write. Beyond this rate watchers take
// turns, and each then finds more to put in one message.
const (
	wakeInterval = time.Second / 2000
	wakeBurst    = 1000
	maxWakeDelay = 250 * time.Millisecond
)

// A pace gives turns to a member's watchers. It delays none while they are few or
// changes are rare.
type pace struct {
	mu   sync.Mutex
	last time.Time // the latest turn given
}

// turn returns how long a watcher that has been woken should wait.
func (p *pace) turn(now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	delay := min(max(p.last.Sub(now), -wakeBurst*wakeInterval)+wakeInterval, maxWakeDelay)
	p.last = now.Add(delay)
	return max(delay, 0)
}
