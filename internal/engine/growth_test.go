package engine

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// visitsToGrow has the work of the `growth` rows of integration/bench, on a cluster like theirs.
func visitsToGrow(t *testing.T, nodes int) map[string]int {
	r, groups, drain := newRig(t, nodes), &v1.ApplyRequest{}, &v1.DrainRequest{}
	big := &v1.Group{Name: "big", Replicas: new(int32(10 * nodes)), Spec: appSpec("basic", 0)}
	big.Spec.Labels["app"] = "big"
	r.commit(&v1.ApplyRequest{Groups: []*v1.Group{big}})
	for app := range 10 * nodes / appSize {
		groups.Groups = append(groups.Groups, &v1.Group{Name: fmt.Sprint("app-", app), Replicas: new(int32(appSize)), Spec: appSpec("mixed", app)})
	}
	r.commit(groups)
	for i := 0; i < nodes; i += 100 {
		drain.Nodes = append(drain.Nodes, benchNode(i).GetName())
	}
	plan := func(request proto.Message) int {
		own := r.Freeze().Thaw()
		if _, err := mustPrepare(t, request).plan(t.Context(), explain.Explainer{State: own}); err != nil {
			t.Fatal(err)
		}
		return own.Work.Visits()
	}
	visits := map[string]int{
		"audit": plan(&v1.AuditRequest{}), "rebalance": plan(&v1.RebalanceRequest{}), "simulate": plan(&v1.SimulateRequest{Fail: "zone=0"}),
	}
	visits["drain"] = r.cost(func() { r.commit(drain) })
	visits["scale down"] = r.cost(func() { r.commit(&v1.ScaleRequest{Group: &v1.GroupRef{Name: "big"}, Replicas: new(int32(5 * nodes))}) })
	return visits
}

func TestWorkGrowsInStepWithTheCluster(t *testing.T) {
	longTest(t)
	small, large := visitsToGrow(t, 500), visitsToGrow(t, 5000)
	for name := range small {
		if t.Logf("%s: %.1f times", name, float64(large[name])/float64(small[name])); large[name] > 15*small[name] {
			t.Errorf("%s costs %d visits, and %d on a tenth of the cluster", name, large[name], small[name])
		}
	}
}
