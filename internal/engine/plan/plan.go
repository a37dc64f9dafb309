// Package plan answers the questions that take a look at the whole cluster: Audit,
// Rebalance and Simulate.
//
// They may take seconds, so they work on a copy of the state, outside its lock. The copy
// runs the leader's own writes and controllers, which is why a prediction comes true.
package plan

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Op is a valid, compiled question. It answers from a state of its own, which it may
// change at will. If ctx ends first, it returns ctx's error.
type Op func(ctx context.Context, own explain.Explainer) (proto.Message, error)

// Prepare compiles a request, if it is one of this package's.
func Prepare(c *request.Compiler, message proto.Message) (op Op, ok bool) {
	switch r := message.(type) {
	case *v1.AuditRequest:
		return audit(c, r), true
	case *v1.RebalanceRequest:
		return rebalance(c, r), true
	case *v1.SimulateRequest:
		return simulate(c, r), true
	default:
		return nil, false
	}
}

// newOp makes an Op of a function with a typed response.
func newOp[R proto.Message](run func(*sandbox) (R, error)) Op {
	return func(ctx context.Context, own explain.Explainer) (proto.Message, error) {
		return run(newSandbox(ctx, own))
	}
}

// maxChanges bounds the memory of a sandbox.
const maxChanges = 1_200_000

// A sandbox runs batches as a leader would, on a state of its own, where time
// stands still and everything can be undone.
type sandbox struct {
	state     *placement.State
	explainer explain.Explainer
	memory    *reconcile.Memory
	loop      *reconcile.Loop
	// stopped returns an error once the caller has gone.
	stopped func() error
	// revision is that of the state that was copied.
	revision uint64
}

func newSandbox(ctx context.Context, e explain.Explainer) *sandbox {
	x := &sandbox{
		state: e.State, explainer: e, memory: reconcile.NewMemory(e.State, time.Time{}), loop: new(reconcile.Loop),
		stopped: ctx.Err, revision: e.State.Revision(),
	}
	x.loop.Start(x.state, x.memory, time.Time{}, reconcile.Simulated)
	return x
}

// do makes a change as a request would, and lets everything follow from it.
func (x *sandbox) do(change func() error) error {
	x.nextBatch()
	if err := change(); err != nil {
		return err
	}
	x.loop.Run(reconcile.AnyPriority)
	x.loop.Seal()
	for x.loop.Finish(); x.memory.HasWork(x.state); x.loop.Finish() {
		if err := x.stopped(); err != nil {
			return err
		}
		if len(x.loop.Tx.Changes()) > maxChanges {
			return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the simulation takes more than %d changes; try a part of it", maxChanges)
		}
		x.nextBatch()
	}
	return x.stopped()
}

// finishWork does what the leader had yet to do.
func (x *sandbox) finishWork() error { return x.do(func() error { return nil }) }

func (x *sandbox) nextBatch() {
	x.loop.Meter = meter.New()
	x.loop.CatchUp()
}
