package engine

import (
	"context"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxPretendChanges bounds the memory of a sandbox.
const maxPretendChanges = 1_200_000

// A capture stands in for the response of a study until Complete.
type capture struct {
	proto.Message
	state *placement.Frozen
}

// studying makes an Op that only captures the state while it holds the lock.
func studying[R proto.Message](study func(*sandbox) (R, error)) *Op {
	return &Op{
		read: func(e explain.Explainer, _ *LeaderState) (proto.Message, error) {
			return capture{state: e.State.Freeze()}, nil
		},
		study: func(x *sandbox) (proto.Message, error) { return study(x) },
	}
}

// CopiesState reports whether Complete builds a copy of the whole state for the op.
func (o *Op) CopiesState() bool { return o.study != nil }

// Complete turns what Run or Read returned into the response. It needs no lock,
// and may take seconds. If ctx ends first, it returns ctx's error.
func (o *Op) Complete(ctx context.Context, response proto.Message) (proto.Message, error) {
	captured, ok := response.(capture)
	if !ok {
		return response, nil
	}
	x := newSandbox(ctx, captured.state.Thaw())
	x.explainer.Audience = o.audience
	response, err := o.study(x)
	if err != nil {
		return nil, err
	}
	return response, nil
}

// A sandbox runs batches as a leader would, on a state of its own, where time
// stands still and everything can be undone.
type sandbox struct {
	*Batch
	// stopped returns an error once the caller has gone.
	stopped func() error
	// revision is that of the state that it copied.
	revision uint64
}

func newSandbox(ctx context.Context, s *placement.State) *sandbox {
	x := &sandbox{
		Batch:   newBatch(s, termWithoutLeases(s, time.Time{}), pretending),
		stopped: ctx.Err, revision: s.Revision(),
	}
	x.startReaction()
	return x
}

// do makes a change as a request would, and lets everything follow from it.
func (x *sandbox) do(change func() error) error {
	x.nextBatch()
	if err := change(); err != nil {
		return err
	}
	x.advance(anyPriority)
	x.seal()
	for x.windUp(); x.term.HasWork(x.state); x.windUp() {
		if err := x.stopped(); err != nil {
			return err
		}
		if len(x.tx.Changes()) > maxPretendChanges {
			return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the simulation takes more than %d changes; try a part of it", maxPretendChanges)
		}
		x.nextBatch()
	}
	return x.stopped()
}

// finishWork does what the leader had yet to do.
func (x *sandbox) finishWork() error { return x.do(func() error { return nil }) }

func (x *sandbox) nextBatch() {
	x.work, x.queueWork, x.patrolWork = 0, 0, 0
	x.catchUp()
}

// checkpoint returns a way to come back to the present, any number of times. It
// must be called between one do and the next.
func (x *sandbox) checkpoint() (restore func()) {
	mark, sealed, term := x.tx.Mark(), x.sealed, x.term.clone()
	return func() {
		x.tx.RollbackTo(mark)
		x.sealed, x.term = sealed, term.clone()
		x.startReaction()
	}
}

// clone leaves out the timers, which never run out in a sandbox.
func (t *LeaderState) clone() *LeaderState {
	clone := *t
	clone.stays, clone.sendings = newTimers(), maps.Clone(t.sendings)
	clone.leases, clone.patrols, clone.groups = newLeases(t.lastBatch), maps.Clone(t.patrols), maps.Clone(t.groups)
	for name, p := range clone.groups {
		own := *p
		clone.groups[name] = &own
	}
	return &clone
}
