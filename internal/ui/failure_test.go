package ui

import (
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
		Pods: []*v1.Pod{{Name: "job"}},
	})
	r.apply(&v1.ApplyRequest{
		Nodes:  []*v1.Node{{Name: "spare", Labels: pairs{"gpu": "yes"}}},
		Groups: []*v1.Group{{Name: "stray", Replicas: one, Spec: &v1.PodSpec{Nodes: "gpu"}}, {Name: "well", Replicas: one, Spec: &v1.PodSpec{Nodes: "!disk"}}},
	})
	r.apply(&v1.ApplyRequest{Nodes: []*v1.Node{{Name: "spare"}}})

	f := must(r.simulateFailure(t.Context(), url.Values{"nodes": {".name=doomed"}}))
	var stranded []string
	for _, p := range f.Stranded.Pods {
		if stranded = append(stranded, p.Name); p.Reason == "" {
			t.Errorf("%s has no reason", p.Name)
		}
	}
	if diff := cmp.Diff([]string{"db-0", "job", "picky-0"}, stranded); diff != "" || f.NeedForce != 2 || f.Moved != 1 {
		t.Errorf("%d could be forced and %d move, want 2 and 1; stranded (-want +got):\n%s", f.NeedForce, f.Moved, diff)
	}
	want := []groupOutcome{
		{Namespace: "default", Name: "db", Before: 1, Lost: 1},
		{Namespace: "default", Name: "picky", Before: 1, Lost: 1},
		{Namespace: "default", Name: "web", Before: 1, After: 1},
		{Namespace: "default", Name: "stray", Before: 1, Survivors: 1, After: 1, Violating: 1},
	}
	if diff := cmp.Diff(want, f.Groups); diff != "" {
		t.Errorf("groups (-want +got):\n%s", diff)
	}
}
