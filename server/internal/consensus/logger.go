package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// A Logger sends Raft's logs to slog. Its errors become warnings, and the
// rest, which describes every election at length, is for debugging.
type Logger struct {
	hclog.Logger
	log     *slog.Logger
	quieted atomic.Bool

	mu     sync.Mutex
	recent map[string]time.Time
}

// NewLogger returns one that repeats a warning about a peer only now and then.
func NewLogger(log *slog.Logger) *Logger {
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l := &Logger{Logger: intercept, log: log, recent: map[string]time.Time{}}
	intercept.RegisterSink(l)
	return l
}

// quiet demotes everything from now on, since shutting down breaks connections.
func (l *Logger) quiet() { l.quieted.Store(true) }

// Accept makes l an hclog.SinkAdapter.
func (l *Logger) Accept(_ string, from hclog.Level, msg string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Error && !l.quieted.Load() && !slices.ContainsFunc(args, routine) {
		level = slog.LevelWarn
	}
	ctx := context.Background()
	if !l.log.Enabled(ctx, level) || from >= hclog.Warn && l.repeats(fmt.Sprint(level, msg, peerIn(args))) {
		return
	}
	plain := make([]any, len(args))
	for i, arg := range args {
		plain[i] = toText(arg)
	}
	l.log.Log(ctx, level, "raft: "+msg, plain...)
}

func (l *Logger) repeats(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, ok := l.recent[key]; ok && time.Since(last) < telemetry.RepeatInterval {
		return true
	}
	l.recent[key] = time.Now()
	return false
}

func routine(arg any) bool {
	err, _ := arg.(error)
	return errors.Is(err, raft.ErrNothingNewToSnapshot)
}

func peerIn(args []any) string {
	for i := 0; i+1 < len(args); i += 2 {
		if args[i] == "peer" || args[i] == "target" || args[i] == "server-id" {
			return toText(args[i+1])
		}
	}
	return ""
}

// toText keeps a log handler from looking inside Raft's live structures.
func toText(arg any) string {
	switch v := arg.(type) {
	case raft.Server:
		return string(v.ID)
	case hclog.Format:
		return fmt.Sprintf(fmt.Sprint(v[0]), v[1:]...)
	}
	return fmt.Sprint(arg)
}
