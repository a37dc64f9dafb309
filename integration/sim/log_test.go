//go:build linux

package sim

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// A runLog has the members' logs and the faults in one file, on one clock. It is
// written as the run goes, so that a panic leaves it behind too.
type runLog struct {
	began time.Time
	level slog.Level
	// watch sees every line of a member's.
	watch func(line string)

	mu     sync.Mutex
	file   io.Writer
	counts map[string]int // by message
}

func (l *runLog) printf(format string, args ...any) string {
	line := fmt.Sprintf("%9.3f ", time.Since(l.began).Seconds()) + fmt.Sprintf(format, args...)
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintln(l.file, line)
	return line
}

// count returns how often members have logged a message.
func (l *runLog) count(message string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[message]
}

// of returns the logger of a process, which falls silent when that is killed.
func (l *runLog) of(alive context.Context, member string) *slog.Logger {
	return slog.New(&memberLog{run: l, alive: alive, member: member})
}

type memberLog struct {
	slog.Handler // schedd uses neither groups nor With
	run          *runLog
	alive        context.Context
	member       string
}

func (h *memberLog) Enabled(context.Context, slog.Level) bool { return h.alive.Err() == nil }

func (h *memberLog) Handle(_ context.Context, r slog.Record) error {
	h.run.mu.Lock()
	h.run.counts[r.Message]++
	h.run.mu.Unlock()
	if r.Level < h.run.level {
		return nil
	}
	var attrs strings.Builder
	r.Attrs(func(a slog.Attr) bool {
		attrs.WriteString(" " + a.String())
		return true
	})
	h.run.watch(h.run.printf("%s: %s%s", h.member, r.Message, attrs.String()))
	return nil
}
