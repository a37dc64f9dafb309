package grpcapi

import (
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestCountParts(t *testing.T) {
	request := &v1.DeleteRequest{RequestId: "x", Nodes: []string{"a", "b"}, Pods: []*v1.PodRef{{Name: "p"}}}
	apply := &v1.ApplyRequest{Pods: []*v1.Pod{{Spec: &v1.PodSpec{Labels: map[string]string{"a": "1", "b": "2"}}}}}
	ruled := &v1.Pod{Spec: &v1.PodSpec{Conflicts: []*v1.Conflict{{}, {}}}}
	replicas := &v1.PlaceRequest{Pods: []*v1.Pod{ruled, ruled, {Spec: &v1.PodSpec{}}, ruled}}
	for message, want := range map[proto.Message]int{request: 3, apply: 4, replicas: 14} {
		wire, err := proto.Marshal(message)
		if err != nil {
			t.Fatal(err)
		}
		if got := new(partCounter).count(wire, message.ProtoReflect().Descriptor()); got != want {
			t.Errorf("%v has %d parts, want %d", message, got, want)
		}
	}
}
