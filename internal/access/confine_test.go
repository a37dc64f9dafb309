package access

import (
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestAWritersPodsPreemptInTheirOwnNamespace(t *testing.T) {
	writer := Identity{Role: Writer, Name: "ci", Namespaces: []string{"a"}}
	shared, named := &v1.PodSpec{Preempt: true}, &v1.PodSpec{Preempt: true, Victims: "tier=low"}
	place := &v1.PlaceRequest{Pods: []*v1.Pod{{Spec: shared}, {Spec: named}, {}}}
	apply := &v1.ApplyRequest{Pods: []*v1.Pod{{Spec: shared}}, Groups: []*v1.Group{{Spec: shared}}}
	update := &v1.UpdatePodsRequest{Updates: []*v1.UpdatePodsRequest_Update{{Spec: shared}}}
	writer.ConfinePreemption(place)
	writer.ConfinePreemption(apply)
	writer.ConfinePreemption(update)
	for i, spec := range []*v1.PodSpec{place.Pods[0].Spec, apply.Pods[0].Spec, apply.Groups[0].Spec, update.Updates[0].Spec} {
		if !spec.GetPreemptWithinNamespace() {
			t.Errorf("spec %d may evict in every namespace", i)
		}
	}
	if place.Pods[1].Spec != named || place.Pods[2].Spec != nil || shared.GetPreemptWithinNamespace() {
		t.Errorf("it changed a spec that names victims, has no preempt or is shared: %v, %v", place, shared)
	}

	admins := &v1.PlaceRequest{Pods: []*v1.Pod{{Spec: shared}}}
	if (Identity{Role: Admin}).ConfinePreemption(admins); admins.Pods[0].Spec != shared {
		t.Errorf("an admin's pod was confined: %v", admins)
	}
}
