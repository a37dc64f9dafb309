// Package plan answers the questions that take a look at the whole cluster: Audit,
// Rebalance and Simulate.
//
// They may take seconds, so they work on a copy of the state, outside its lock. The copy
// runs the leader's own writes and controllers, which is why a prediction comes true.
package plan

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/request"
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
