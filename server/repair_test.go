package server

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

// A corruption pins the pod "victim" in one member's memory.
type corruption struct {
	do    func(*placement.State) error
	alarm v1.Alarm_Kind
	// suffix is that of the state file that is kept.
	suffix string
}

var (
	// flippedBits leaves the running digest as it was, so only a scrub finds it.
	flippedBits = corruption{
		alarm: v1.Alarm_KIND_STATE_DAMAGED, suffix: raftfsm.DamagedSuffix,
		do: func(s *placement.State) error {
			s.Pod("default", "victim").Pin = "wrong"
			return nil
		},
	}
	// wrongFact leaves a state that is sound in itself, so only the others can tell.
	wrongFact = corruption{
		alarm: v1.Alarm_KIND_DIVERGED, suffix: raftfsm.DivergedSuffix,
		do: func(s *placement.State) error {
			p := s.Pod("default", "victim")
			wrong := &storagev1.Record{Id: p.ID, Revision: p.Revision, Object: &storagev1.Record_Pod{
				Pod: &storagev1.Pod{Namespace: p.Namespace, Name: p.Name, Node: p.Node, Pin: "wrong"},
			}}
			_, err := s.Apply(&storagev1.Entry{Specs: [][]byte{nil}, Transactions: []*storagev1.Transaction{
				{Revision: s.Revision(), LastId: s.LastID(), Facts: []*storagev1.Fact{{Change: &storagev1.Fact_Put{Put: wrong}}}},
			}})
			return err
		},
	}
)

func (m *member) corrupt(how corruption) {
	m.t.Helper()
	var err error
	must(m.t, m.dir.FSM.With(func(s *placement.State) { err = how.do(s) }))
	must(m.t, err)
}

// delayRepair keeps a rebuild from beginning, as it would be over too soon to be seen.
func (m *member) delayRepair() (release func()) {
	m.dir.Snapshots.Lock()
	release = sync.OnceFunc(m.dir.Snapshots.Unlock)
	m.t.Cleanup(release)
	return release
}

func (m *member) expectToServeNothing() {
	m.t.Helper()
	ctx := m.t.Context()
	m.awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING)
	_, readErr := m.GetPod(ctx, &v1.GetPodRequest{Name: "victim", Stale: true})
	saving, saveErr := m.admin().SaveSnapshot(ctx, &v1.SaveSnapshotRequest{Stale: true})
	if saveErr == nil {
		_, saveErr = saving.Recv()
	}
	for _, err := range []error{readErr, saveErr, m.watch(&v1.WatchRequest{}).receive()} {
		expectReason(m.t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)
	}
}

func (m *member) expectVictimIntact() {
	m.t.Helper()
	got, err := m.GetPod(m.t.Context(), &v1.GetPodRequest{Name: "victim", Stale: true})
	must(m.t, err)
	if got.Pod.Node != "" {
		m.t.Errorf("it is still pinned to %q", got.Pod.Node)
	}
}

func TestACorruptedRecordIsNoticedAndHealed(t *testing.T) {
	testrun.SkipIfShort(t)
	t.Parallel()
	for name, how := range map[string]corruption{"flipped bits": flippedBits, "wrong fact": wrongFact} {
		for _, role := range []string{"follower", "leader"} {
			t.Run(name+"/"+role, func(t *testing.T) {
				simulate(t, func(t *world) {
					c := startTrio(t, steady)
					leader, followers := c.roles()
					sick, healthy := leader, followers[0]
					if role == "follower" {
						sick = followers[1]
					}
					healthy.place("victim")
					sick.awaitPods("victim")
					watcher, repair := sick.watch(&v1.WatchRequest{}).started(), sick.delayRepair()

					sick.corrupt(how)
					healthy.place("before")
					eventually(t, "the alarm is raised", func() bool { return sick.hasAlarm(how.alarm) })

					sick.expectToServeNothing()
					expectReason(t, watcher.end(), v1.ErrorReason_ERROR_REASON_NO_LEADER)
					if !slices.Contains(watcher.stream.Trailer().Get("schedd-resync"), "true") {
						t.Error("its watcher was not told to resync")
					}
					healthy.place("during")
					if now, _ := c.roles(); now == sick {
						t.Error("it leads")
					}

					repair()
					eventually(t, "the fault ends", func() bool { return sick.dir.FSM.Fault() == nil })
					sick.awaitHealth(serving)
					sick.awaitPods("before", "during", "victim")
					sick.expectVictimIntact()
					for _, m := range c.members {
						if kept := exists(m.path(datadir.StateFile + how.suffix)); kept != (m == sick) {
							t.Errorf("that %s has kept an old file is %t", m.config.Name, kept)
						}
					}
					revision := healthy.revision()
					eventually(t, "all three agree", func() bool {
						agreed := sick.status(true).Agreement
						return len(agreed.GetMembers()) == 3 && agreed.GetRevision() == revision
					})

					t.Log("what it has rebuilt outlasts a restart")
					sick.shutDown()
					sick.start()
					sick.awaitPods("before", "during", "victim")
					sick.expectVictimIntact()
				})
			})
		}
	}
}

func TestALoneMemberHealsFromItsOwnLog(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		m.place("victim")
		m.corrupt(flippedBits)
		m.awaitLog("the state can be trusted again")
		m.expectVictimIntact()
		m.place("after")
		m.expectPods("after", "victim")
	})
}

func TestALoneMemberThatCannotBeRebuiltStops(t *testing.T) {
	simulate(t, func(t *world) {
		// The slow write keeps the member stopping for a while, as calls in progress would.
		m, journal := startSlow(t, Config{}, "raft.journal")
		unblock := journal.block(t)
		answered := m.placeAll(t.Context(), "slow")
		m.awaitQueued(1)
		cause := errors.New("it is wrong")
		m.dir.FSM.Distrust(raftfsm.Diverged, cause)
		time.AfterFunc(time.Second, unblock)
		<-m.Done()
		if err := m.Close(); !errors.Is(err, cause) {
			t.Errorf("it stopped with %v", err)
		}
		_ = answered()
		m.Server = nil
	})
}

func TestTwoMembersThatDifferRaiseAnAlarmAndKeepTheirStates(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		followers[1].shutDown()
		leader.place("victim")
		followers[0].awaitPods("victim")
		followers[0].corrupt(wrongFact)
		leader.place("after")
		for _, m := range []*member{leader, followers[0]} {
			eventually(t, "the alarm is raised", func() bool { return m.hasAlarm(v1.Alarm_KIND_MEMBERS_DIFFER) })
		}

		t.Log("the third settles it")
		followers[1].start()
		followers[0].awaitLog("the state can be trusted again")
		followers[0].expectVictimIntact()
		for _, m := range c.members {
			eventually(t, "the alarm ends", func() bool { return !m.hasAlarm(v1.Alarm_KIND_MEMBERS_DIFFER) })
		}
		if exists(leader.path(datadir.StateFile + raftfsm.DivergedSuffix)) {
			t.Error("the member that was right was rebuilt")
		}
	})
}
