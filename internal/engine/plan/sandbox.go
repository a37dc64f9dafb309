package plan

import (
	"context"
	"time"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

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
