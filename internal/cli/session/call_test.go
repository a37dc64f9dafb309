package session

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/output"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func noVariables(string) (string, bool) { return "", false }

func TestUnknownOutcomeSaysWhatToDo(t *testing.T) {
	f := New(output.New(io.Discard, io.Discard), noVariables, nil).Failure(fmt.Errorf("%w: the leader changed", client.ErrOutcomeUnknown), locate.None)
	said := strings.Join(append(f.Problems, f.Advice...), "\n")
	for _, want := range []string{"the leader changed", "may have been applied", "safe to run the command again"} {
		if f.Status != exit.Failed || !strings.Contains(said, want) {
			t.Errorf("status %d and %q, want status %d and %q", f.Status, said, exit.Failed, want)
		}
	}
}

func TestABusyDaemonIsNotTakenForNone(t *testing.T) {
	absent := func(context.Context, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }
	busy := func(context.Context, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }() // it accepts, and never answers
		return ours, nil
	}
	for name, c := range map[string]struct {
		dial          Dialer
		timeout, want time.Duration
	}{
		"absent":                     {absent, time.Minute, listenTimeout},
		"busy":                       {busy, time.Minute, connectTimeout},
		"busy, with a short timeout": {busy, 2 * listenTimeout, 2 * listenTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := New(output.New(io.Discard, io.Discard), noVariables, c.dial)
				defer s.Close()
				s.Timeout = c.timeout
				start := time.Now()
				_, err := Send(t.Context(), s, (*client.Client).ListPods, &v1.ListPodsRequest{}, locate.None)
				if f, waited := exit.From(err), time.Since(start); f.Status != exit.Failed || !strings.HasPrefix(f.Error(), "cannot connect") || waited != c.want {
					t.Errorf("status %d and %q after %v, want a failure to connect after %v", f.Status, f, waited, c.want)
				}
			})
		})
	}
}
