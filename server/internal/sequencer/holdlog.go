package sequencer

import (
	"context"
	"log/slog"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const (
	// slowCallLimit is how long one call may hold the state lock without a warning.
	slowCallLimit = time.Second
	// stuckCheckInterval is how often LogStuckWork looks. Looking spares each call a timer.
	stuckCheckInterval = 500 * time.Millisecond

	slowCallMessage = "a call held the state for long"
	stuckMessage    = "the scheduler is stuck"
)

// LogStuckWork says what holds the state lock while that goes on for too long, until ctx
// ends. The holder cannot say so itself, and may never finish.
func (s *Sequencer) LogStuckWork(ctx context.Context) {
	var loggedHold, loggedAt time.Time
	for wait.Sleep(ctx, stuckCheckInterval) {
		p := s.holds.progress()
		held := time.Since(p.hold.since)
		// A read may hold up a follower, or a commit, with no batch waiting.
		stuck := p.batchStalled() || p.hold.work == readWork && held > StallLimit
		if !stuck || p.hold.since.Equal(loggedHold) && time.Since(loggedAt) < telemetry.RepeatInterval {
			continue
		}
		loggedHold, loggedAt = p.hold.since, time.Now()

		attrs := append([]slog.Attr{slog.String("doing", p.hold.String())}, s.callAttrs(p.hold)...)
		if p.hold.work != otherWork {
			attrs = append(attrs, durationAttr("held", held))
		}
		if age := p.batchAge(); age > 0 {
			attrs = append(attrs, durationAttr("batch_age", age))
		}
		s.Logger.LogAttrs(ctx, slog.LevelError, stuckMessage, attrs...)
	}
}

// logSlowCall limits each caller and kind of call apart, so that one does not hide another.
func (s *Sequencer) logSlowCall(h hold, held time.Duration) {
	if s.slowCalls.Due(slowCallMessage, h.request.Describe().Call+" "+s.CallerOf(h.ctx).Name) {
		s.Logger.LogAttrs(h.ctx, slog.LevelWarn, slowCallMessage, append(s.callAttrs(h), durationAttr("held", held))...)
	}
}

// callAttrs returns what is known of the call that a hold is for, if it is for one.
func (s *Sequencer) callAttrs(h hold) []slog.Attr {
	if h.request == nil {
		return nil
	}
	request, caller := h.request.Describe(), s.CallerOf(h.ctx)
	attrs := []slog.Attr{slog.String("call", request.Call), slog.Bool("dry_run", request.DryRun)}
	for _, attr := range []slog.Attr{
		slog.String("request_id", request.ID), slog.String("summary", request.Summary),
		slog.String("caller", caller.Name), slog.String("from", caller.Address), slog.String("via", caller.Via),
	} {
		if attr.Value.String() != "" {
			attrs = append(attrs, attr)
		}
	}
	return attrs
}

// durationAttr is text in either format of the log. JSON would otherwise have nanoseconds.
func durationAttr(key string, d time.Duration) slog.Attr {
	return slog.String(key, d.Round(time.Millisecond).String())
}
