package engine

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// ErrBacklog says that an op has changed nothing, because waiting pods that could want the
// same room go before its own, and the batch cannot try them all. Run it in the next batch.
var ErrBacklog = reconcile.ErrBacklog

// An Unfinished error says that an op has changed nothing, because it needs more work than
// others should wait for at once. Let them go first, and then run Op in its place. That gets
// further, since the caches that the op has filled are still there.
type Unfinished struct{ Op *Op }

func (*Unfinished) Error() string { return "the request needs another turn" }

// Quick reports whether the op may go before others that have waited longer, since it is
// either soon done or soon stopped.
func (o *Op) Quick() bool { return o.turns.Quick }

// A quick op names no more objects than this, or reads no more than a usual page.
const maxQuickObjects, maxQuickRead = 100, 1_000

// isQuick is for a request that has not been run yet. It leaves out whatever can take long
// in one step, such as storing a profile, and whatever is likely to be stopped.
func isQuick(o *Op) bool {
	switch r := o.request.(type) {
	case *v1.PlaceRequest:
		return len(o.write.Pods) <= maxQuickObjects && !r.GetTogether()
	case *v1.ReleaseRequest:
		return len(r.GetPods()) > 0 && len(r.GetPods()) <= maxQuickObjects
	case *v1.ReportRequest:
		return len(r.GetReports()) <= maxQuickObjects
	case *v1.ApplyRequest:
		return len(r.GetNodes())+len(o.write.Pods) <= maxQuickObjects && len(r.GetNamespaces())+len(r.GetProfiles())+len(r.GetGroups()) == 0 && !r.GetSet().GetPrune()
	default:
		return o.query.Run != nil && o.query.Cost <= maxQuickRead
	}
}

// takeTurn runs the op's work within its limits. If that is stopped it returns why, and the
// caller must undo what was changed.
func (o *Op) takeTurn(w *placement.Work, run func()) error {
	next, again, err := o.turns.Take(w, run)
	if again {
		later := *o
		later.turns = next
		return &Unfinished{&later}
	}
	return err
}

// InTurns runs an op again for as long as it is Unfinished.
func InTurns(ctx context.Context, op *Op, run func(*Op) (proto.Message, error)) (proto.Message, error) {
	for {
		response, err := run(op)
		later, unfinished := errors.AsType[*Unfinished](err)
		if !unfinished {
			return response, err
		}
		if op = later.Op; ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}
