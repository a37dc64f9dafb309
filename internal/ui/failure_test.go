package ui

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestAFailureStrandsWhatNothingWouldMove(t *testing.T) {
	r := newRig(t)
	one := proto.Int32(1)
	r.apply(&v1.ApplyRequest{
		Nodes: []*v1.Node{{Name: "doomed", Labels: pairs{"disk": "ssd"}}},
		Groups: []*v1.Group{
			{Name: "db", Replicas: one, Sticky: true},
			{Name: "picky", Replicas: one, Sticky: true, Spec: &v1.PodSpec{Nodes: "disk=ssd"}},
			{Name: "web", Replicas: one},
		},
		Pods: []*v1.Pod{{Name: "job"}, {Name: "pending-already", Spec: &v1.PodSpec{Nodes: "nowhere"}}},
	})
	r.apply(&v1.ApplyRequest{
		Nodes:  []*v1.Node{{Name: "spare", Labels: pairs{"gpu": "yes"}}},
		Groups: []*v1.Group{{Name: "stray", Replicas: one, Spec: &v1.PodSpec{Nodes: "gpu"}}, {Name: "well", Replicas: one, Spec: &v1.PodSpec{Nodes: "!disk"}}},
	})
	r.apply(&v1.ApplyRequest{Nodes: []*v1.Node{{Name: "spare"}}})

	f := must(r.simulateFailure(t.Context(), url.Values{"nodes": {".name=doomed"}}))
	fates := map[string]string{}
	for _, o := range f.outcomes {
		if fates[o.Name] = fmt.Sprint(o.Fate, " from ", o.From, " to ", o.To); o.Reason == "" {
			t.Errorf("%s has no reason", o.Name)
		}
	}
	wantFates := map[string]string{
		"db-0": "needsHand from doomed to spare", "job": "needsHand from doomed to spare",
		"picky-0": "stranded from doomed to ", "web-0": "moved from doomed to spare",
	}
	if diff := cmp.Diff(wantFates, fates); diff != "" || len(f.outcomes) != len(fates) {
		t.Errorf("%d outcomes (-want +got):\n%s", len(f.outcomes), diff)
	}
	want := []groupOutcome{
		{objectName: objectName{"default", "db"}, Before: 1, Lost: 1},
		{objectName: objectName{"default", "picky"}, Before: 1, Lost: 1},
		{objectName: objectName{"default", "web"}, Before: 1, After: 1},
		{objectName: objectName{"default", "stray"}, Before: 1, Survivors: 1, After: 1, Violating: 1},
	}
	if diff := cmp.Diff(want, f.Groups.Rows, cmp.AllowUnexported(groupOutcome{})); diff != "" {
		t.Errorf("groups (-want +got):\n%s", diff)
	}
}
