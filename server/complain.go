package server

import (
	"log/slog"
	"sync"
	"time"
)

// maxComplaints is how many different complaints are logged in a repeatInterval.
const maxComplaints = 100

// complaints logs what callers do wrong, without letting them flood the log.
type complaints struct {
	log *slog.Logger

	mu     sync.Mutex
	since  time.Time
	recent map[[2]string]bool
}

// complain logs a warning, unless the same was lately said of the same subject.
func (c *complaints) complain(msg, subject string, args ...any) {
	c.mu.Lock()
	if time.Since(c.since) >= repeatInterval {
		c.since, c.recent = time.Now(), map[[2]string]bool{}
	}
	key := [2]string{msg, subject}
	fresh := !c.recent[key] && len(c.recent) < maxComplaints
	if fresh {
		c.recent[key] = true
	}
	c.mu.Unlock()
	if fresh {
		for i, arg := range args {
			args[i] = toText(arg)
		}
		c.log.Warn(msg, args...)
	}
}
