package telemetry

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// RepeatInterval is how often the same warning about the same subject is logged.
	RepeatInterval = 30 * time.Second
	// maxWarnings is how many different warnings are logged in a RepeatInterval.
	maxWarnings = 100
)

// Warnings logs what callers do wrong, without letting them flood the log.
type Warnings struct {
	Log *slog.Logger

	mu     sync.Mutex
	since  time.Time
	recent map[[2]string]bool
}

// Warn logs a warning, unless the same was lately said of the same subject.
func (w *Warnings) Warn(msg, subject string, args ...any) {
	if w.Due(msg, subject) {
		for i, arg := range args {
			args[i] = fmt.Sprint(arg)
		}
		w.Log.Warn(msg, args...)
	}
}

// Due reports whether a warning is to be logged now, and if so counts it as logged.
func (w *Warnings) Due(msg, subject string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.since) >= RepeatInterval {
		w.since, w.recent = time.Now(), map[[2]string]bool{}
	}
	key := [2]string{msg, subject}
	fresh := !w.recent[key] && len(w.recent) < maxWarnings
	if fresh {
		w.recent[key] = true
	}
	return fresh
}
