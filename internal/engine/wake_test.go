package engine

import (
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestAPinnedPodWakesWhenItsRivalsNamespaceIsRelabeled(t *testing.T) {
	c := newCluster(t)
	team := func(name string) []*v1.Namespace {
		return []*v1.Namespace{{Name: "other", Labels: map[string]string{"team": name}}}
	}
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{
		Nodes: []*v1.Node{{Name: "n1"}, {Name: "n2"}}, Namespaces: team("red"), Pods: []*v1.Pod{{Namespace: "other", Name: "rival", Node: "n1"}},
	})
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "p", Node: "n1", Spec: &v1.PodSpec{Conflicts: []*v1.Conflict{{Pods: ".namespace/team=red"}}}}}})
	before := c.nodeOf("p")
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Namespaces: team("blue")})
	if before != "" || c.nodeOf("p") != "n1" {
		t.Errorf("it was on %q, and is on %q", before, c.nodeOf("p"))
	}
}

func TestAGangWakesWithACopyOfItsMember(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, nodeWith("n1", "5"))
	must[*v1.PlaceResponse](c, placing("hog", needing("4")))
	gang := placing("s", &v1.PodSpec{Labels: map[string]string{"app": "s"}, Requests: map[string]string{"cpu": "2"}})
	gang.Together = true
	must[*v1.PlaceResponse](c, gang)
	copied := placing("copy", &v1.PodSpec{Requests: map[string]string{"cpu": "1"}, Conflicts: []*v1.Conflict{{Pods: "app=s"}}})
	copied.Replaces, copied.Keep = &v1.PodRef{Name: "s"}, true
	must[*v1.PlaceResponse](c, copied)
	must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "hog"}}})
	if c.wait(time.Minute); c.nodeOf("s") == "" {
		t.Error("the gang still waits")
	}
}
