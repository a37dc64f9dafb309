// Package plan answers the questions that take a look at the whole cluster: Audit,
// Rebalance, Simulate and Diff.
//
// They may take seconds, so they work on a copy of the state, outside its lock. The copy
// runs the leader's own writes and controllers, which is why a prediction comes true.
package plan

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/write"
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
	case *v1.DiffRequest:
		return diff(c, r), true
	default:
		return nil, false
	}
}

// newOp makes an Op of a function that works in a sandbox. Its response counts only if the
// sandbox has not stopped.
func newOp[R proto.Message](run func(*sandbox) R) Op {
	return func(ctx context.Context, own explain.Explainer) (proto.Message, error) {
		x := &sandbox{ctx: ctx, state: own.State, explainer: own, loop: new(reconcile.Loop), revision: own.State.Revision()}
		x.loop.Start(x.state, reconcile.NewMemory(x.state, time.Time{}), time.Time{}, reconcile.Simulated)
		response := run(x)
		return response, x.err
	}
}

// maxChanges bounds the memory of a sandbox.
const maxChanges = 1_200_000

// A sandbox runs batches as a leader would, on a state of its own, where time
// stands still and everything can be undone.
type sandbox struct {
	state     *placement.State
	explainer explain.Explainer
	loop      *reconcile.Loop
	// revision is that of the state that was copied.
	revision uint64

	ctx context.Context
	// err is the first failure. From then on do does nothing, so a series of steps needs
	// to ask only before it relies on their outcome.
	err error
}

// stopped reports whether something has failed, or the caller has gone.
func (x *sandbox) stopped() bool {
	x.err = cmp.Or(x.err, x.ctx.Err())
	return x.err != nil
}

// do makes a change as a request would, and lets everything follow from it. A change
// fails by setting x.err.
func (x *sandbox) do(change func()) {
	if x.stopped() {
		return
	}
	x.nextBatch()
	if change(); x.stopped() {
		return
	}
	x.loop.Run(reconcile.AnyPriority)
	x.loop.Seal()
	for x.loop.Finish(); !x.stopped() && x.loop.Memory.HasWork(x.state); x.loop.Finish() {
		if len(x.loop.Tx.Changes()) > maxChanges {
			x.err = apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the simulation takes more than %d changes; try a part of it", maxChanges)
			return
		}
		x.nextBatch()
	}
}

// apply is the change that an Apply makes. It returns nil if that fails.
func (x *sandbox) apply(job write.ApplyJob) (applied *v1.ApplyResponse) {
	w := write.NewWriter(x.loop, x.explainer.Audience)
	x.loop.Queue.StartRequest(job.Pods())
	x.loop.Meter.Request = meter.Turns{}.Effort(x.state.Work)
	stopped := meter.AtOnce(x.state.Work, func() { applied, x.err = w.Apply(job) })
	x.loop.Meter.Request, x.err = meter.Allowance{}, cmp.Or(stopped, x.err)
	return applied
}

// finishWork does what the leader had yet to do.
func (x *sandbox) finishWork() { x.do(func() {}) }

func (x *sandbox) nextBatch() {
	x.loop.Meter = meter.New()
	x.loop.CatchUp()
}
