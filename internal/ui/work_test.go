package ui

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestReadinessFollowsThePresentTask(t *testing.T) {
	r, nodes := newRig(t), []*v1.Node{{Name: "n1"}}
	version := func(v string) []*v1.Group {
		return []*v1.Group{{Name: "web", Replicas: proto.Int32(1), Spec: &v1.PodSpec{Annotations: pairs{"version": v}}}}
	}
	report := func(state v1.Task_State) {
		must(r.client.Report(t.Context(), &v1.ReportRequest{Reports: []*v1.Report{{Name: "web-0", State: state}}}))
	}
	expect := func(when string, want podState, ready, unready, outgoing int) {
		t.Helper()
		r.apply(&v1.ApplyRequest{Nodes: nodes})
		c := r.draw("selector=web-0")
		got := fmt.Sprint(c.Found.Pods.Rows[0].State, c.Totals.Ready, c.Totals.Unready, c.Root.Tiles[0].Outgoing)
		if want := fmt.Sprint(want, ready, unready, outgoing); got != want {
			t.Errorf("%s: the state and the ready, unready and outgoing are %s, want %s", when, got, want)
		}
	}
	r.apply(&v1.ApplyRequest{Nodes: nodes, Groups: version("1")})
	expect("with no report", podPlaced, 0, 0, 0)
	report(v1.Task_STATE_STARTING)
	expect("starting", "starting", 0, 1, 0)
	report(v1.Task_STATE_READY)
	expect("ready", podReady, 1, 0, 0)
	r.apply(&v1.ApplyRequest{Nodes: nodes, Groups: version("2")})
	expect("updated", podNotStarted, 0, 1, 1)
	report(v1.Task_STATE_STARTING)
	expect("behind the old task", podWaiting, 0, 1, 1)
	report(v1.Task_STATE_STOPPED)
	report(v1.Task_STATE_READY)
	expect("ready again", podReady, 1, 0, 0)
	report(v1.Task_STATE_STOPPED)
	expect("stopped", podPlaced, 0, 0, 0)
}

func TestAPodIsReadyWhileItsOldTaskServes(t *testing.T) {
	r, nodes := newRig(t), []*v1.Node{{Name: "n1"}}
	update := func(version string) {
		r.apply(&v1.ApplyRequest{Nodes: nodes, Groups: []*v1.Group{{
			Name: "web", Replicas: proto.Int32(1), Rollout: &v1.Rollout{MaxSurge: "1"}, Spec: &v1.PodSpec{Annotations: pairs{"version": version}},
		}}})
	}
	expect := func(reported v1.Task_State, state, newTask podState) {
		t.Helper()
		must(r.client.Report(t.Context(), &v1.ReportRequest{Reports: []*v1.Report{{Name: "web-0", State: reported}}}))
		r.apply(&v1.ApplyRequest{Nodes: nodes})
		c, ready := r.draw("selector=web-0"), int(must(r.client.GetGroup(t.Context(), &v1.GetGroupRequest{Name: "web"})).GetGroup().GetStatus().GetReady())
		if row := c.Found.Pods.Rows[0]; row.State != state || row.NewTask != newTask || c.Totals.Ready != ready || c.Totals.Unready != 1-ready {
			t.Errorf("after %v the group has %d ready, the totals are %+v and the pod is %+v", reported, ready, c.Totals, row)
		}
	}
	update("1")
	expect(v1.Task_STATE_READY, podReady, "")
	update("2")
	expect(v1.Task_STATE_UNREADY, podReady, podUnready)
	expect(v1.Task_STATE_READY, podReady, "")
	expect(v1.Task_STATE_UNREADY, podUnready, "")
}

func TestALongQueueHidesNoOtherReasonOrTeam(t *testing.T) {
	r := newRig(t)
	r.apply(&v1.ApplyRequest{
		Nodes:  []*v1.Node{{Name: "n1"}},
		Groups: []*v1.Group{{Namespace: "a", Name: "many", Replicas: proto.Int32(1100), Spec: &v1.PodSpec{Nodes: "gpu"}}},
		Pods: []*v1.Pod{
			{Namespace: "a", Name: "unlike", Spec: &v1.PodSpec{Nodes: "ssd", Priority: 1}},
			{Namespace: "b", Name: "urgent", Spec: &v1.PodSpec{Nodes: "gpu", Priority: 2}},
			{Namespace: "c", Name: "placed"},
		},
	})
	q := must(r.readQueue(t.Context(), nil))
	var got []string
	for _, team := range q.Teams.Rows {
		got = append(got, fmt.Sprintf("team %s: %d read of %d", team.Name, team.Read, team.Pending))
		for _, alike := range team.Reasons.Rows {
			got = append(got, fmt.Sprintf("%d from number %d", alike.Pods.Total, alike.Pods.Rows[0].Position))
		}
	}
	want := []string{"team b: 1 read of 1", "1 from number 1", "team a: 1101 read of 1101", "1 from number 2", "1100 from number 3", "team c: 0 read of 0"}
	if diff := cmp.Diff(want, got); diff != "" || q.Pending != 1102 {
		t.Errorf("%d are pending, want 1102; (-want +got):\n%s", q.Pending, diff)
	}
}

func TestHistoryHasTheLatestEntriesFirst(t *testing.T) {
	r, nodes := newRig(t), []*v1.Node{{Name: "n1"}}
	read := func() *history { return must(r.readHistory(t.Context(), url.Values{"kind": {"Node"}, "name": {"n1"}})) }
	r.apply(&v1.ApplyRequest{Nodes: nodes})
	if h := read(); len(h.Entries) != 1 || h.Earlier || h.Gaps {
		t.Errorf("a new node has the history %+v", h)
	}
	r.apply(&v1.ApplyRequest{Nodes: nodes, Groups: []*v1.Group{{Name: "many", Replicas: proto.Int32(2 * maxRows)}}})
	must(r.client.Place(t.Context(), &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "last"}}}))
	if h := read(); len(h.Entries) != maxRows || !h.Earlier || h.Entries[0].Message.(*v1.HistoryEntry).GetName() != "last" {
		t.Errorf("got %d entries from %v, with earlier ones: %t", len(h.Entries), h.Entries[0], h.Earlier)
	}
}
