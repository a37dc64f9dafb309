package server

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
)

// steady is for tests that a spurious election would spoil.
var steady = Config{ElectionTimeout: time.Second}

func TestForwarding(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		follower := followers[0]

		var trailer metadata.MD
		response, err := follower.Place(t.Context(), placeRequest("p"), grpc.Trailer(&trailer))
		must(t, err)
		if response.Pods[0].Status.Node != "n1" || !slices.Equal(trailer.Get("schedd-leader"), []string{leader.Addr()}) {
			t.Errorf("got %v with trailer %v", response, trailer)
		}
		followers[1].expectPods("p")

		_, err = leader.GetPod(t.Context(), &v1.GetPodRequest{Name: "p"}, grpc.Trailer(&trailer))
		if must(t, err); len(trailer.Get("schedd-leader")) > 0 {
			t.Errorf("the leader's own answer has the trailer %v", trailer)
		}
		_, err = follower.GetPod(t.Context(), &v1.GetPodRequest{Name: "absent"})
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NOT_FOUND)

		t.Log("a call is forwarded only once")
		forwarded := metadata.AppendToOutgoingContext(t.Context(), admission.ForwardedHeader, leader.dir.Roster.Cluster.String())
		_, err = follower.Place(forwarded, placeRequest("second-hop"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)

		t.Log("requests and answers may be larger than gRPC's default limit")
		big := &v1.PlaceRequest{DryRun: true}
		for _, name := range names("big", 500) {
			big.Pods = append(big.Pods, &v1.Pod{Name: name, Spec: &v1.PodSpec{Annotations: map[string]string{"a": strings.Repeat("x", 10_000)}}})
		}
		response, err = follower.Place(t.Context(), big)
		if must(t, err); len(response.Pods) != 500 || len(response.Pods[499].Spec.Annotations["a"]) != 10_000 {
			t.Errorf("%d pods came back", len(response.Pods))
		}
		leader.expectPods("p")
	})
}

func TestIsolatedLeaderAnswersNoRead(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{ElectionTimeout: 500 * time.Millisecond})
		c.members[0].place("p")
		leader, _ := c.roles()
		eventually(t, "the leader has the pod", func() bool { return len(leader.pods(true)) == 1 })
		c.isolate(leader)

		// It takes itself for the leader for a while yet, and has all three answers.
		errs := make(chan error)
		ask := func(_ any, err error) { errs <- err }
		go func() { ask(leader.GetPod(t.Context(), &v1.GetPodRequest{Name: "p"})) }()
		go func() { ask(leader.GetPod(t.Context(), &v1.GetPodRequest{Name: "absent"})) }()
		go func() {
			ask(leader.Place(t.Context(), &v1.PlaceRequest{DryRun: true, Pods: placeRequest("q").Pods}))
		}()
		for range 3 {
			expectReason(t, <-errs, v1.ErrorReason_ERROR_REASON_NO_LEADER)
		}
		if got := leader.pods(true); !slices.Equal(got, []string{"p"}) {
			t.Errorf("a stale read gave %v", got)
		}
	})
}

func TestWritesDuringAPartition(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		followers[0].place("before")
		c.isolate(leader)

		direct := leader.placeAll(t.Context(), "direct")
		viaFollower := followers[0].placeAll(t.Context(), "forwarded")
		expectReason(t, direct(), v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN)
		expectReason(t, viaFollower(), v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN)
		leader.awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING)
		if got := leader.pods(true); !slices.Equal(got, []string{"before"}) {
			t.Errorf("a stale read shows %v, which is not all committed", got)
		}

		// The forwarded call may still arrive once the links are back, so settle it.
		followers[1].place("forwarded", "during")
		c.heal()
		want := []string{"before", "during", "forwarded"}
		leader.expectPods(want...)
		eventually(t, "the old leader has caught up", func() bool { return slices.Equal(leader.pods(true), want) })
	})
}

func TestCloseHandsLeadershipOver(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{ElectionTimeout: time.Minute})
		for _, m := range c.members {
			m.start()
		}
		first := c.members[0]
		first.addNode()

		// The clock is simulated, and no election starts by itself within its timeout.
		noElection := time.AfterFunc(time.Minute, func() { t.Error("it waited for an election") })
		defer noElection.Stop()
		for _, name := range names("p", 3) {
			leader, followers := c.roles()
			leader.shutDown()
			_, err := followers[0].Place(t.Context(), placeRequest(name))
			must(t, err)
			leader.start()
			eventually(t, "it has caught up", func() bool { return slices.Contains(leader.pods(true), name) })
		}
		first.expectPods(names("p", 3)...)
	})
}

func TestCallRidesOutAnElection(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		c.isolate(leader)
		_, err := followers[0].GetNode(t.Context(), &v1.GetNodeRequest{Name: "n1"})
		must(t, err)
		if now := followers[0].status(true).Leader; now == leader.config.Name {
			t.Errorf("%s still leads", now)
		}
	})
}

func TestMemberCatchesUpFromASnapshot(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{SnapshotEntries: 10, TrailingEntries: consensus.MinTrailingEntries})
		leader, followers := c.roles()
		laggard := followers[0]
		leader.place("released")
		eventually(t, "the laggard has a pod to forget", func() bool { return len(laggard.pods(true)) == 1 })
		behind := laggard.lastIndex()
		laggard.shutDown()

		leader.retry(func() error {
			_, err := leader.Release(t.Context(), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "released"}}})
			return err
		})
		want := names("p", 50+consensus.MinTrailingEntries)
		leader.place(want...)
		for _, m := range []*member{leader, followers[1]} {
			eventually(t, "the entries it needs are gone", func() bool { return m.logStartsAfter(behind + 10) })
		}
		laggard.start()
		eventually(t, "it has caught up", func() bool { return slices.Equal(laggard.pods(true), want) })

		for _, m := range c.members {
			m.shutDown()
		}
		laggard.start()
		if got := laggard.pods(true); !slices.Equal(got, want) {
			t.Errorf("after a restart it has %v", got)
		}
	})
}

func TestStatusOfAFollowerShowsAPauseOrResumeAtOnce(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		release := followers[0].lockState() // so that it applies nothing
		_, err := v1.NewClusterServiceClient(leader.conn).Pause(t.Context(), &v1.PauseRequest{})
		must(t, err)
		paused := followers[0].status(false).Paused
		release()
		eventually(t, "the follower applies the pause", func() bool { return followers[0].status(true).Paused })

		defer followers[0].lockState()()
		_, err = v1.NewClusterServiceClient(leader.conn).Resume(t.Context(), &v1.ResumeRequest{})
		must(t, err)
		if stillPaused := followers[0].status(false).Paused; !paused || stillPaused {
			t.Errorf("paused is %v after a pause, and %v after a resume", paused, stillPaused)
		}
	})
}

func TestStatusAndHealthWithAndWithoutALeader(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{})
		a, b := c.members[0], c.members[1]
		reachable := func(s *v1.StatusResponse) (list string) {
			for _, m := range s.Members {
				if m.Address != a.config.Peers[m.Name] || m.Leader != (m.Name == s.Leader) {
					t.Errorf("%v in %v", m, s)
				}
				if m.Reachable {
					list += m.Name
				}
			}
			return list
		}

		a.start()
		a.awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING)
		_, err := a.Place(t.Context(), placeRequest("p"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)
		if s := a.status(false); s.Leader != "" || s.AnsweredBy != "a" || len(s.Members) != 3 || reachable(s) != "a" {
			t.Errorf("alone, the status is %v", s)
		}
		if n := strings.Count(a.logs.String(), "failed to make requestVote"); n != 2 {
			t.Errorf("two absent members were reported %d times", n)
		}

		b.start()
		a.awaitHealth(healthv1.HealthCheckResponse_SERVING)
		a.addNode()
		eventually(t, "the status shows both at revision 1", func() bool {
			s := a.status(false)
			return s.Leader != "" && reachable(s) == "ab" && s.Members[0].Revision == 1 && s.Members[1].Revision == 1
		})
		if got := reachable(b.status(true)); got != "b" {
			t.Errorf("a local status reached %q", got)
		}
	})
}

func TestMembersWithDifferentPeersStayApart(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{})
		a, b := c.members[0], c.members[1]
		b.config.Peers = maps.Clone(b.config.Peers)
		b.config.Peers["c"] = t.freeAddress()
		a.start()
		b.start()
		for _, m := range []*member{a, b} {
			eventually(t, "the mismatch is logged", func() bool { return strings.Contains(m.logs.String(), "same --peers") })
		}
		if s := a.status(false); s.Leader != "" || s.Members[1].Reachable {
			t.Errorf("the status is %v", s)
		}
	})
}
