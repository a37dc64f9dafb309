package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/wait"
)

// A gate is a sync.RWMutex whose waiters let the clock of a bubble go on. Callers
// enter it for a turn, and whoever needs them quiet shuts it.
type gate struct{ room *semaphore.Weighted }

func newGate() gate { return gate{semaphore.NewWeighted(math.MaxInt32)} }

func (g gate) enter(ctx context.Context) bool { return g.room.Acquire(ctx, 1) == nil }
func (g gate) leave()                         { g.room.Release(1) }
func (g gate) shut(ctx context.Context) error { return g.room.Acquire(ctx, math.MaxInt32) }
func (g gate) open()                          { g.room.Release(math.MaxInt32) }

// errNotYet marks what is worth another try.
var errNotYet = errors.New("not yet")

// await repeats try for as long as it fails with errNotYet.
func (w *Workload) await(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !errors.Is(err, errNotYet) {
			return err
		}
		if !wait.Sleep(ctx, w.options.ThinkTime) {
			return fmt.Errorf("%w: %s", ctx.Err(), err.Error())
		}
	}
}

// attemptTimeout ends an attempt, so that the next has the present client.
const attemptTimeout = 10 * time.Second

// callUntilAnswered makes a call until it is answered, or fails in a way that no fault excuses.
// A write needs a request id, and then happens exactly once.
func callUntilAnswered[Request proto.Message, Response any](
	ctx context.Context, w *Workload,
	method func(*client.Client, context.Context, Request, ...grpc.CallOption) (Response, error), req Request,
) (resp Response, err error) {
	err = w.await(ctx, func() (err error) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		resp, err = method(w.client(), attempt, req)
		return markRetryable(string(proto.MessageName(req).Name()), err)
	})
	return resp, err
}

// markRetryable marks an error that a fault excuses with errNotYet.
func markRetryable(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case excused(err):
		return fmt.Errorf("%w: %s: %w", errNotYet, what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

func newRequestID() string { return rand.Text() }
