// Package write has the calls that change the cluster.
//
// Each call is a function that checks its request without a state and returns an Op. The
// Op changes only what the request names, and leaves what follows from that to package
// reconcile. It runs the controllers itself only where its answer depends on what they do.
//
// An Op may fail halfway. It need not clean up, and need not know of dry runs or retries:
// the batch that runs it undoes its changes, and remembers its answer.
package write

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/retry"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Op is a valid, compiled write.
type Op struct {
	retry.Call
	// AddsPods says that it asks for more pods, and so is refused if too many wait.
	AddsPods bool
	// Renewal says that it is a Renew or a Heartbeat.
	Renewal bool
	// Repeatable says that running it a second time does no harm, even with no request id.
	Repeatable bool
	// Run makes the changes. After an error the caller must undo them.
	Run func(*Writer) (proto.Message, error)
}

// Prepare compiles a request, if it is a write.
func Prepare(c *request.Compiler, message proto.Message) (op Op, ok bool) {
	switch r := message.(type) {
	case *v1.PlaceRequest:
		return place(c, r), true
	case *v1.ReleaseRequest:
		return release(c, r), true
	case *v1.ApplyRequest:
		return apply(c, r), true
	case *v1.DeleteRequest:
		return deleteCall(c, r), true
	case *v1.UpdateNodesRequest:
		return updateNodes(c, r), true
	case *v1.UpdatePodsRequest:
		return updatePods(c, r), true
	case *v1.ScaleRequest:
		return scale(c, r), true
	case *v1.MovePodsRequest:
		return movePods(c, r), true
	case *v1.DrainRequest:
		return drainCall(c, r), true
	case *v1.ReportRequest:
		return report(c, r), true
	case *v1.SteerRolloutRequest:
		return steerRollout(c, r), true
	case *v1.RenewRequest:
		return renew(c, r), true
	case *v1.HeartbeatRequest:
		return heartbeat(c, r), true
	case *v1.PauseRequest:
		return newOp(pause), true
	case *v1.ResumeRequest:
		return newOp(resume), true
	case *v1.DenyCertificateRequest:
		return denyCertificate(c, r), true
	case *v1.AllowCertificateRequest:
		return allowCertificate(c, r), true
	default:
		return Op{}, false
	}
}

// newOp makes an Op of a function with a typed response.
func newOp[R proto.Message](run func(*Writer) (R, error)) Op {
	return Op{
		Run: func(w *Writer) (proto.Message, error) { return run(w) },
		Call: retry.Call{NewResponse: func() proto.Message {
			var none R
			return none.ProtoReflect().New().Interface()
		}},
	}
}

// A Writer makes the changes of one caller's request.
type Writer struct {
	tx    *placement.Tx
	state *placement.State
	// explainer words the state for the caller.
	explainer explain.Explainer
	gate      *disrupt.Gate
	meter     *meter.Meter
	loop      *reconcile.Loop
}

// NewWriter returns one that works in a loop's transaction.
func NewWriter(l *reconcile.Loop, audience explain.Audience) Writer {
	s := l.Tx.State
	return Writer{tx: l.Tx, state: s, explainer: explain.Explainer{State: s, Audience: audience, Allowance: &l.Meter.Reasons}, gate: &l.Gate, meter: &l.Meter, loop: l}
}

// conditions gathers the objects of a request that were read at one revision, and would
// overwrite a later one.
type conditions struct {
	// waived says that the request is forced.
	waived bool
	stale  validate.Report
}

// check is for an object that exists and would change. given is 0 for no condition. stored
// is 0 for the built-in profile, which nobody has written.
func (c *conditions) check(field string, given, stored uint64) {
	if given != 0 && stored != 0 && given != stored && !c.waived && c.stale.Faults() < view.MaxWarnings {
		c.stale.Field(field).Fail(
			"this is a copy of revision %d, and the object has changed since, to %d; read it again and repeat the edit, or force it", given, stored)
	}
}

func (c *conditions) err() error { return c.stale.ErrAs(v1.ErrorReason_ERROR_REASON_STALE_REVISION) }

// revisionField is where an item of a request's list has the revision that it was read at.
func revisionField(list string, i int) string { return fmt.Sprintf("%s[%d].status.revision", list, i) }

// checkRevision is for a condition that stands alone.
func checkRevision(field string, given, stored uint64) error {
	var c conditions
	c.check(field, given, stored)
	return c.err()
}
