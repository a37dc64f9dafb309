package workload

import (
	"strings"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DiffPods compares the pods that two members list at one revision, and returns ""
// if they are the same. Of a waiting set's reason only the start counts: the rest is
// the outcome of the last search, which only the leader that ran it knows.
func DiffPods(want, got []*v1.Pod) string {
	return cmp.Diff(withoutVerdicts(want), withoutVerdicts(got), protocmp.Transform())
}

func withoutVerdicts(pods []*v1.Pod) []*v1.Pod {
	const ofSet = "together:"
	plain := make([]*v1.Pod, len(pods))
	for i, pod := range pods {
		if plain[i] = pod; strings.HasPrefix(pod.GetStatus().GetReason(), ofSet) {
			plain[i] = proto.CloneOf(pod)
			plain[i].Status.Reason = ofSet
		}
	}
	return plain
}
