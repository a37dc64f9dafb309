package workload

import (
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestDiffPodsOverlooksOnlyTheVerdictOfASet(t *testing.T) {
	const searched, unsearched = "together: impossible for a set of 4", "together: it waits for a way to place its whole set"
	leader := []*v1.Pod{{Name: "a", Status: &v1.PodStatus{Uid: "1", Reason: searched}}}
	for _, c := range []struct {
		member *v1.PodStatus
		same   bool
	}{
		{&v1.PodStatus{Uid: "1", Reason: unsearched}, true},
		{&v1.PodStatus{Uid: "2", Reason: unsearched}, false},
		{&v1.PodStatus{Uid: "1", Reason: "0/3 nodes: 3 are lost"}, false},
		{&v1.PodStatus{Uid: "1", Node: "n1"}, false},
	} {
		if diff := DiffPods(leader, []*v1.Pod{{Name: "a", Status: c.member}}); (diff == "") != c.same {
			t.Errorf("against %v, the difference is %q", c.member, diff)
		}
	}
}
