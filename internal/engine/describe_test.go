package engine

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestDescribe(t *testing.T) {
	pods, refs := []*v1.Pod{{Namespace: "shop", Name: "web"}, {Name: "db"}}, []*v1.PodRef{{Name: "web"}}
	long := strings.Repeat("x", maxDescribedBytes)
	for _, test := range []struct {
		request proto.Message
		want    Description
	}{
		{&v1.PlaceRequest{RequestId: "r1", DryRun: true, Pods: pods}, Description{"Place", "r1", true, "2 objects, first pod shop/web"}},
		{&v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}, Groups: []*v1.Group{{Name: "g"}}}, Description{Call: "Apply", Summary: "2 objects, first group g"}},
		{&v1.SimulateRequest{Pods: pods[1:]}, Description{Call: "Simulate", Summary: "pod db"}},
		{&v1.ExplainRequest{Stored: refs, Pods: pods}, Description{Call: "Explain", Summary: "3 objects, first pod web"}},
		{&v1.DeleteRequest{Profiles: []string{"p"}, Namespaces: []string{"shop"}}, Description{Call: "Delete", Summary: "2 objects, first profile p"}},
		{&v1.UpdatePodsRequest{Updates: []*v1.UpdatePodsRequest_Update{{Pod: refs[0]}, nil}}, Description{Call: "UpdatePods", Summary: "2 objects, first pod web"}},
		{&v1.DrainRequest{Nodes: []string{"n1"}}, Description{Call: "Drain", Summary: "node n1"}},
		{&v1.ReleaseRequest{Namespace: "shop", Selector: "app=web"}, Description{Call: "Release", Summary: "namespace shop, selector app=web"}},
		{&v1.GetPodRequest{Namespace: "shop", Name: "web"}, Description{Call: "GetPod", Summary: "pod shop/web"}},
		{&v1.WatchRequest{Node: "n1"}, Description{Call: "Watch", Summary: "node n1"}},
		{&v1.ScaleRequest{}, Description{Call: "Scale", Summary: "group "}},
		{&v1.PauseRequest{}, Description{Call: "Pause"}},
		{&v1.ReleaseRequest{RequestId: "a\n\x1b[2J", Selector: long + "y"}, Description{Call: "Release", ID: `a\n\x1b[2J`, Summary: "selector " + long + "..."}},
	} {
		if got := Describe(test.request); got != test.want {
			t.Errorf("got %+v, want %+v", got, test.want)
		}
	}
}
