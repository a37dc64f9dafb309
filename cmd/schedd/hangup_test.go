//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestHangup(t *testing.T) {
	// Catching the signal once undoes a nohup that the test may run under.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	defer signal.Stop(caught)

	for _, test := range []struct {
		args []string
		want string
	}{
		{[]string{"--data-dir", t.TempDir()}, "ignored SIGHUP"},
		{[]string{"--dev"}, "msg=stopped"},
	} {
		t.Run(test.args[0], func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			defer stop()
			logs, stderr := io.Pipe()
			status := -1
			go func() {
				defer stderr.Close()
				status = run(ctx, append(test.args, "--listen", "127.0.0.1:0"), environment(nil), io.Discard, stderr)
			}()
			seen := false
			for lines := bufio.NewScanner(logs); lines.Scan(); {
				switch line := lines.Text(); {
				case strings.Contains(line, "msg=listening"):
					if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
						t.Error(err)
					}
				case strings.Contains(line, test.want):
					seen = ctx.Err() == nil
					stop()
				}
			}
			if !seen || status != 0 {
				t.Errorf("status %d; logged %q before being told to stop: %v", status, test.want, seen)
			}
		})
	}
}
