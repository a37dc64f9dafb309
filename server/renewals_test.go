package server

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

// callsOf counts the calls of a method that a member has answered.
func (m *member) callsOf(method string) (calls int) {
	families, err := m.metrics.Registry.Gather()
	must(m.t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if family.GetName() == "schedd_calls_total" && label.GetValue() == method {
					calls += int(metric.GetCounter().GetValue())
				}
			}
		}
	}
	return calls
}

// gathered makes the calls just after a heartbeat through m, so that they all wait for company.
func (m *member) gathered(calls ...func()) {
	var calling sync.WaitGroup
	time.Sleep(time.Second)
	calling.Go(func() { _, _ = m.Heartbeat(m.t.Context(), &v1.HeartbeatRequest{Nodes: []string{"n1"}}) })
	for _, call := range calls {
		time.Sleep(time.Microsecond) // simulated, so it ends once all else is blocked
		calling.Go(call)
	}
	calling.Wait()
}

func TestAFollowerForwardsManyRenewalsInOneCall(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		m, nodes := followers[0], names("node", 1200)
		m.addNodesWithTTL(time.Hour, nodes[:600]...)
		m.placePods(leased("kept", time.Hour))
		revision := m.revision()

		impatient, leave := context.WithTimeout(t.Context(), time.Second+10*time.Millisecond)
		defer leave()
		calls := []func(){
			// The others do not depend on the first.
			func() { _, _ = m.Heartbeat(impatient, &v1.HeartbeatRequest{Nodes: []string{"n1"}}) },
			func() {
				answer, err := m.Renew(t.Context(), &v1.RenewRequest{Pods: []*v1.PodRef{{Name: "kept"}, {Name: "gone"}}})
				if gone := answer.GetGone(); err != nil || len(gone) != 1 || gone[0].Name != "gone" {
					t.Errorf("the renewal got %v, %v", answer, err)
				}
			},
			func() {
				if _, err := m.Heartbeat(t.Context(), &v1.HeartbeatRequest{}); reasonOf(err) != v1.ErrorReason_ERROR_REASON_INVALID {
					t.Errorf("an empty heartbeat got %v", err)
				}
			},
		}
		for i, name := range nodes {
			calls = append(calls, func() {
				answer, err := m.Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{name}})
				if unknown := []string{name}[:i/600]; err != nil || !slices.Equal(answer.Unknown, unknown) || answer.Revision != revision {
					t.Errorf("%s got %v, %v", name, answer, err)
				}
			})
		}
		m.gathered(calls...)
		if alone, together := leader.callsOf("Heartbeat")+leader.callsOf("Renew"), leader.callsOf("ForwardRenewals"); alone != 1 || together != 2 {
			t.Errorf("the leader got %d renewals by themselves, and %d calls with many", alone, together)
		}
	})
}

func TestAGatheredRenewalStaysItsCallers(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{})
		leader, followers := c.roles()
		m := followers[0]
		good, stolen := c.credential(access.Node, "good"), c.credential(access.Node, "stolen")
		for _, name := range []string{"good", "stolen"} {
			leader.addNodesWithTTL(10*time.Second, name)
			eventually(t, name+" is lost", func() bool { return strings.Contains(leader.logs.String(), `msg="node lost" name=`+name) })
		}
		release := m.lockState() // it does not learn of the denial, and goes on forwarding
		leader.retry(leader.tryDeny(c.ops, stolen.ID))
		beat := func(by credential, node string, want v1.ErrorReason) func() {
			return func() {
				_, err := v1.NewSchedulerServiceClient(m.as(by.files)).Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{node}})
				if reasonOf(err) != want || (err == nil) != (want == 0) {
					t.Errorf("a heartbeat of %s got %v, want %v", node, err, want)
				}
			}
		}
		m.gathered(beat(stolen, "stolen", v1.ErrorReason_ERROR_REASON_NO_LEADER), beat(good, "good", 0),
			beat(good, "stolen", v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED))
		release()
		if leader.callsOf("ForwardRenewals") == 0 {
			t.Error("nothing was gathered")
		}
		by := " by member " + leader.config.Name
		expectHistory(t, leader, &v1.HistoryRequest{Kind: "Node", Name: "good"}, "Node good created (requested)"+by, "Node good lost (ttl ran out)", "Node good returned (heard from) by node good")
		expectHistory(t, leader, &v1.HistoryRequest{Kind: "Node", Name: "stolen"}, "Node stolen created (requested)"+by, "Node stolen lost (ttl ran out)")
	})
}

func TestTheLeaderAuthorisesEachGatheredRenewal(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{TLS: newPKI(t).issue(access.Member, "a")})
		request := &v1.ForwardRenewalsRequest{}
		for _, caller := range []string{"schedd://node/n1", "schedd://node/n2", "schedd://reader/ann", "nonsense"} {
			request.Renewals = append(request.Renewals, &v1.ForwardRenewalsRequest_Renewal{
				Caller: caller, Request: &v1.ForwardRenewalsRequest_Renewal_Heartbeat{Heartbeat: &v1.HeartbeatRequest{Nodes: []string{"n1"}}},
			})
		}
		request.Renewals = append(request.Renewals, nil)
		response, err := v1.NewMemberServiceClient(m.conn).ForwardRenewals(t.Context(), request)
		must(t, err)
		var served []bool
		for _, answer := range response.Answers {
			served = append(served, answer.Response != nil)
		}
		if !slices.Equal(served, []bool{true, false, false, false, false}) {
			t.Errorf("served: %v", served)
		}
		request.Renewals = slices.Repeat(request.Renewals, 201)
		_, err = v1.NewMemberServiceClient(m.conn).ForwardRenewals(t.Context(), request)
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_TOO_LARGE)
	})
}

func TestGatheredRenewalsNeedALeaderThatStillLeads(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		m := followers[0]
		beat := func() error {
			_, err := m.Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{"n1"}})
			return err
		}
		outlast := func() {
			if err := beat(); err != nil {
				t.Error(err)
			}
		}
		m.gathered(outlast, outlast, leader.shutDown)

		followers[1].shutDown()
		refused := func() {
			if err := beat(); reasonOf(err) != v1.ErrorReason_ERROR_REASON_NO_LEADER {
				t.Errorf("with no majority, a heartbeat got %v", err)
			}
		}
		m.gathered(refused, refused)
	})
}

func TestAnOverloadedLeaderGetsNoGatheredRenewalAgain(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{})
		for _, m := range c.members {
			m.tuning.queueLimit = sequencer.Load{Calls: 5, Bytes: 1 << 20}
		}
		c.start()
		leader, followers := c.roles()
		beat := func() {
			if _, err := followers[0].Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{"n1"}}); reasonOf(err) != v1.ErrorReason_ERROR_REASON_OVERLOADED {
				t.Errorf("a heartbeat got %v", err)
			}
		}
		followers[0].gathered(slices.Repeat([]func(){beat}, 20)...)
		if alone := leader.callsOf("Heartbeat"); alone != 1 {
			t.Errorf("the leader got %d heartbeats by themselves", alone)
		}
	})
}

func TestAFollowerHearsOfACommitWithNoEntryAfterIt(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		leader.place("p")
		time.Sleep(10 * time.Millisecond) // Raft itself waits for at least 100
		for _, m := range followers {
			if got := m.pods(true); len(got) != 1 {
				t.Errorf("%s has the pods %v", m.config.Name, got)
			}
		}
	})
}
