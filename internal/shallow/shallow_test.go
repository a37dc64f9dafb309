package shallow

import (
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestACopyIsEqualAndHasFieldsOfItsOwn(t *testing.T) {
	original := &v1.Node{Name: "n", Labels: map[string]string{"a": "b"}, Cordoned: new(false), Taints: []*v1.Taint{{Key: "k"}}, Status: &v1.NodeStatus{}}
	want, size := proto.CloneOf(original), proto.Size(original)
	copied := Copy(original)
	if !proto.Equal(copied, original) || copied.GetStatus() != original.GetStatus() {
		t.Fatalf("the copy is %v", copied)
	}
	copied.Name, copied.Cordoned, copied.Status = "other", new(true), nil
	if !proto.Equal(original, want) || proto.Size(copied) == size {
		t.Errorf("the original is now %v, and the copy %v", original, copied)
	}
	if empty := Copy((*v1.Node)(nil)); !proto.Equal(empty, &v1.Node{}) {
		t.Errorf("the copy of nil is %v", empty)
	}
}
