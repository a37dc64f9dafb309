package bulk

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestAGroupIsSentWithItsPods(t *testing.T) {
	b := &manifest.Bundle{
		Groups: []*v1.Group{{Name: "empty"}, {Name: "web"}},
		Pods:   []*v1.Pod{{Name: "low"}, {Name: "web-0", Group: "web"}, {Name: "high", Spec: &v1.PodSpec{Priority: 1}}, {Name: "web-1", Group: "web"}},
	}
	// These leave room for the group and one of its pods.
	for i := range engine.MaxObjects - 2 {
		b.Nodes = append(b.Nodes, &v1.Node{Name: fmt.Sprint("n", i)})
	}
	pieces := ApplyPieces(b)
	if len(pieces) != 2 {
		t.Fatalf("got %d pieces, want 2", len(pieces))
	}
	if diff := cmp.Diff(Piece{object.Groups: {1, 0}, object.Pods: {1, 3, 2, 0}}, pieces[1]); diff != "" {
		t.Errorf("the second piece (-want +got):\n%s", diff)
	}
	if got := pieces[1].inInput("pods[1].spec.nodes"); got != "pods[3].spec.nodes" {
		t.Errorf("the request's second pod is the input's %s", got)
	}
}

func TestPodsThatShareASpecAreMeasuredWhole(t *testing.T) {
	spec := &v1.PodSpec{Labels: map[string]string{"app": "web"}}
	pods := []*v1.Pod{{Name: "bare"}, {Name: "a", Spec: spec}, {Name: "long", Node: "n", Spec: spec}, {Spec: &v1.PodSpec{}}, {}}
	if diff := cmp.Diff(Items(object.Pods, pods), podItems(pods), cmp.AllowUnexported(Item{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSplitRepeatsWhatAnItemNeeds(t *testing.T) {
	group := Item{list: object.Groups, followers: 3}
	input := []Item{group}
	for i := range 3 {
		input = append(input, Item{list: object.Pods, index: i, needs: &group})
	}
	want := []Piece{{object.Groups: {0}, object.Pods: {0, 1}}, {object.Groups: {0}, object.Pods: {2}}}
	if diff := cmp.Diff(want, Split(input, 3)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
