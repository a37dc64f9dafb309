package plan

import (
	"context"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/testing/fixture"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A countdown is a context that ends once it has been asked some number of times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

// ask answers a request about a cluster with an overfull node and a group that waits.
func ask(ctx context.Context, t *testing.T, message proto.Message) error {
	t.Helper()
	c := fixture.New(t, "n1", "n2")
	c.Pod("a", "n1", fixture.CPU("2"))
	c.Pod("b", "n1", fixture.CPU("2"))
	c.Pod("large", "", fixture.CPU("9"))
	c.Group(&v1.Group{Name: "g", Replicas: new(int32(2))})
	compiler := &request.Compiler{Cache: new(request.SpecCache)}
	op, _ := Prepare(compiler, message)
	if err := compiler.Err(); err != nil {
		t.Fatal(err)
	}
	_, err := op(ctx, explain.Explainer{State: c.Commit()})
	return err
}

var templates = []*v1.Node{{Name: "new", Capacity: map[string]string{"cpu": "4"}}}

func TestAPlanCanBeCancelledAtAnyPoint(t *testing.T) {
	for _, message := range []proto.Message{
		&v1.AuditRequest{},
		&v1.RebalanceRequest{Force: true},
		&v1.SimulateRequest{Fail: ".name=n1"},
		&v1.SimulateRequest{Fail: ".name=n1", NodeTemplates: templates},
	} {
		for allowed := 0; ; allowed++ {
			ctx := &countdown{t.Context(), allowed}
			err := ask(ctx, t, message)
			if ctx.left >= 0 && err == nil && allowed > 0 {
				break
			}
			if !errors.Is(err, context.Canceled) {
				t.Fatalf("%T cancelled after %d looks at its context: got %v", message, allowed, err)
			}
		}
	}
}

func TestASimulationReturnsItsFirstFault(t *testing.T) {
	misplaced := []*v1.Pod{{Name: "p", Node: "n9", Adopt: true}}
	for _, tc := range []struct {
		request *v1.SimulateRequest
		want    string
	}{
		{&v1.SimulateRequest{Fail: "nothing"}, "no node matches"},
		{&v1.SimulateRequest{Fail: "nothing", NodeTemplates: templates}, "no node matches"},
		{&v1.SimulateRequest{Fail: "nothing", Pods: misplaced, Force: true}, "cannot adopt"},
		{&v1.SimulateRequest{Fail: "nothing", Pods: misplaced, NodeTemplates: templates}, "cannot adopt"},
	} {
		if err := ask(t.Context(), t, tc.request); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%v: got %v, want %q", tc.request, err, tc.want)
		}
	}
}
