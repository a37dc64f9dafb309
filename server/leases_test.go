package server

import (
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const shortTTL = 500 * time.Millisecond

func leased(name string, ttl time.Duration) *v1.Pod {
	return &v1.Pod{Name: name, Spec: &v1.PodSpec{Ttl: durationpb.New(ttl)}}
}

func (m *member) addNodesWithTTL(ttl time.Duration, names ...string) {
	m.t.Helper()
	request := &v1.ApplyRequest{}
	for _, name := range names {
		request.Nodes = append(request.Nodes, &v1.Node{Name: name, Ttl: durationpb.New(ttl)})
	}
	m.apply(request)
}

func (m *member) setPaused(paused bool) {
	m.t.Helper()
	m.retry(func() (err error) {
		if cluster := v1.NewClusterServiceClient(m.conn); paused {
			_, err = cluster.Pause(m.t.Context(), &v1.PauseRequest{})
		} else {
			_, err = cluster.Resume(m.t.Context(), &v1.ResumeRequest{})
		}
		return err
	})
}

// awaitNode follows a node by watching, which prompts no batch as polling would.
func (w *mirror) awaitNode(lost bool) {
	w.t.Helper()
	for {
		message, err := w.stream.Recv()
		must(w.t, err)
		if slices.ContainsFunc(message.Events, func(e *v1.Event) bool { return e.GetNode() != nil && e.GetNode().Status.Lost == lost }) {
			return
		}
	}
}

func TestLeaseExpiresWithNoCaller(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		w := m.watch(&v1.WatchRequest{}).started()
		sent := time.Now()
		m.placePods(leased("brief", shortTTL))
		for len(w.events) < 2 {
			must(t, w.receive())
		}
		w.expect(1, "+brief", "-brief")
		if lasted := time.Since(sent); lasted < shortTTL {
			t.Errorf("a lease of %v lasted %v", shortTTL, lasted)
		}
		renewal, err := m.Renew(t.Context(), &v1.RenewRequest{Pods: []*v1.PodRef{{Name: "brief"}}})
		if err != nil || len(renewal.Gone) != 1 {
			t.Errorf("renewing it gave %v, %v", renewal, err)
		}
	})
}

func TestRenewalsKeepLeasesAndWriteNoFacts(t *testing.T) {
	simulate(t, func(t *world) {
		const ttl = 3 * time.Second
		c := startTrio(t, Config{})
		_, followers := c.roles()
		m := followers[0]
		m.addNodesWithTTL(ttl, "mortal")
		m.placePods(leased("kept", ttl))
		before := m.revision()
		for start := time.Now(); time.Since(start) < ttl+time.Second; {
			m.retry(func() error {
				_, err := m.Renew(t.Context(), &v1.RenewRequest{Pods: []*v1.PodRef{{Name: "kept"}}})
				return err
			})
			m.retry(func() error {
				_, err := m.Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{"mortal"}})
				return err
			})
		}
		if after := m.revision(); after != before {
			t.Errorf("the revision went from %d to %d", before, after)
		}
		m.expectPods("kept")
	})
}

func TestRenewalsShareTheNextBatch(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, tuning{renewalInterval: time.Hour})
		beat := func() {
			if _, err := m.Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{"n1"}}); err != nil {
				t.Error(err)
			}
		}
		beat() // the first in a while does not wait
		before := m.lastIndex()
		var beating sync.WaitGroup
		for i := range 50 {
			beating.Go(beat)
			m.awaitQueued(i + 1)
		}
		m.place("p")
		beating.Wait()
		if entries := m.lastIndex() - before; entries != 1 {
			t.Errorf("50 heartbeats and a write took %d entries", entries)
		}

		t.Log("stopping answers those that are waiting")
		beating.Go(beat)
		m.awaitQueued(1)
		must(t, m.Close())
		beating.Wait()
	})
}

func TestNodeIsLostAndReturns(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		m.setPaused(true)
		m.addNodesWithTTL(shortTTL, "mortal")
		replicas := int32(2)
		m.apply(&v1.ApplyRequest{Groups: []*v1.Group{{Name: "web", Replicas: &replicas, Spec: &v1.PodSpec{}}}})
		podsOn := func(name string) int32 {
			node, err := m.GetNode(t.Context(), &v1.GetNodeRequest{Name: name, Stale: true})
			must(t, err)
			return node.Node.Status.Pods
		}
		if podsOn("mortal") != 1 {
			t.Fatal("the group is not spread")
		}
		w := m.watch(&v1.WatchRequest{Node: "mortal"}).started()
		m.setPaused(false)
		w.awaitNode(true)
		eventually(t, "its pod has moved", func() bool { return podsOn("n1") == 2 })

		_, err := m.Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{"mortal"}})
		must(t, err)
		w.awaitNode(false)
		t.Log("it has a lease again")
		w.awaitNode(true)
	})
}

func TestNewLeaderGrantsAFullTTL(t *testing.T) {
	simulate(t, func(t *world) {
		const ttl = 3 * time.Second
		c := startTrio(t, Config{})
		leader, followers := c.roles()
		w := followers[0].watch(&v1.WatchRequest{}).started()
		leader.placePods(leased("p", ttl))
		time.Sleep(ttl / 3)
		changed := time.Now()
		leader.shutDown()
		for len(w.events) < 2 {
			must(t, w.receive())
		}
		w.expect(1, "+p", "-p")
		if lasted := time.Since(changed); lasted < ttl {
			t.Errorf("the lease ran out %v after the leader changed", lasted)
		}
	})
}

func TestPauseStopsExpiryAndSurvivesARestart(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		m.setPaused(true)
		m.placePods(leased("p", shortTTL))
		m.shutDown()
		m.start()
		if !m.status(true).Paused {
			t.Error("the status does not say paused")
		}
		m.expectPods("p")
		time.Sleep(2 * shortTTL)
		m.expectPods("p")
		m.expectPods("p") // expiry would come after the first read in its batch

		m.setPaused(false)
		if m.status(true).Paused {
			t.Error("the status still says paused")
		}
		m.awaitPods()
	})
}

func TestBrakeRaisesAnAlarmOnEveryMember(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		c.members[0].addNodesWithTTL(shortTTL, names("mortal", 4)...)
		for _, m := range c.members {
			eventually(t, "there is an alarm", func() bool {
				alarms := m.status(true).Alarms
				return len(alarms) == 1 && alarms[0].Kind == v1.Alarm_KIND_NODES_SILENT
			})
		}
		c.members[1].setPaused(false)
		for _, m := range c.members {
			eventually(t, "the alarm is gone", func() bool { return len(m.status(true).Alarms) == 0 })
		}
	})
}

func TestLargeGroupFinishesUnderANewLeader(t *testing.T) {
	testrun.SkipIfShort(t)
	simulate(t, func(t *world) {
		c := startTrio(t, Config{ElectionTimeout: time.Second})
		leader, followers := c.roles()
		replicas := int32(20_000)
		leader.apply(&v1.ApplyRequest{Groups: []*v1.Group{{Name: "web", Replicas: &replicas, Spec: &v1.PodSpec{}}}})
		leader.shutDown()
		eventually(t, "all are placed", func() bool {
			node, err := followers[0].GetNode(t.Context(), &v1.GetNodeRequest{Name: "n1", Stale: true})
			return err == nil && node.Node.Status.Pods == replicas
		})
	})
}
