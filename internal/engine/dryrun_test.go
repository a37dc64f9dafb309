package engine

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestADryRunStoresNothingAndLeavesItsIDUnused(t *testing.T) {
	c := newCluster(t)
	c.leader.SetFeatureLevel(2)
	for i, request := range everyWrite("x") {
		withID(request, i)
		dry := proto.Clone(request)
		if field := dry.ProtoReflect().Descriptor().Fields().ByName("dry_run"); field != nil {
			dry.ProtoReflect().Set(field, protoreflect.ValueOfBool(true))
			before := dump(c.leader)
			must[proto.Message](c, dry)
			c.expectEqual(fmt.Sprintf("the state after the dry run of write %d", i), dump(c.leader), before)
		}
		must[proto.Message](c, request) // it is refused if the dry run has taken the id
	}
}

func TestADryRunOfScaleGivesTheAnswerOfTheCall(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{
		Nodes:  []*v1.Node{{Name: "n1", Capacity: map[string]string{"cpu": "3"}}},
		Groups: []*v1.Group{{Name: "web", Replicas: proto.Int32(2), Spec: &v1.PodSpec{Requests: map[string]string{"cpu": "1"}}}},
	})
	for _, replicas := range []int32{5, 1} {
		request := &v1.ScaleRequest{Group: &v1.GroupRef{Name: "web"}, Replicas: &replicas, DryRun: true}
		before := dump(c.leader)
		dry := must[*v1.ScaleResponse](c, request)
		c.expectEqual("the state after a dry run", dump(c.leader), before)

		request.DryRun = false
		done := must[*v1.ScaleResponse](c, request)
		dry.Revision = done.Revision
		c.expectEqual(fmt.Sprintf("the dry run of scaling to %d", replicas), dry, done)
	}
}
