package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// handleHangups keeps SIGHUP from killing a member. Operators send it to make a
// daemon reload, and systemd takes death by it for a clean stop, with no restart.
// A throw-away member stops instead, so as not to outlive its terminal.
func handleHangups(ctx context.Context, dev bool, log *slog.Logger) (_ context.Context, release func()) {
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return ctx, func() {}
	}
	if dev {
		return signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	hangups, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		defer close(done)
		for range hangups {
			log.Info("ignored SIGHUP: TLS files reload by themselves, and other settings need a restart")
		}
	}()
	return ctx, func() {
		signal.Stop(hangups)
		close(hangups)
		<-done
	}
}
