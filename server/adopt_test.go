package server

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/disk"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

// diverge leaves a follower at the leader's revision with the pod "ghost", where the
// others have "real". The first release could do that.
func diverge(leader, odd *member) {
	t := leader.t
	leader.place("first")
	odd.awaitPods("first")
	at, term := odd.dir.FSM.Position(), leader.node.Term()
	ghost := &storagev1.Record{Id: at.LastID + 1, Revision: at.Revision + 1, Object: &storagev1.Record_Pod{
		Pod: &storagev1.Pod{Namespace: "default", Name: "ghost"},
	}}
	data, err := raftfsm.Encode(&storagev1.Entry{BaseRevision: at.Revision, Specs: [][]byte{nil}, Transactions: []*storagev1.Transaction{
		{Revision: ghost.Revision, LastId: ghost.Id, Facts: []*storagev1.Fact{{Change: &storagev1.Fact_Put{Put: ghost}}}},
	}}, term)
	must(t, err)
	if refusal := odd.dir.FSM.Apply(&raft.Log{Index: leader.lastIndex() + 1, Term: term, Data: data}); refusal != nil {
		t.Fatal(refusal)
	}
	leader.place("real")
}

func (m *member) keptDiverged() bool {
	return exists(m.path(datadir.StateFile + raftfsm.DivergedSuffix))
}

// expectOnlyRebuilt waits until all agree, which must be on what the majority had.
func (c *trio) expectOnlyRebuilt(odd *member) {
	odd.t.Helper()
	eventually(odd.t, "a member takes another's state", func() bool {
		return slices.ContainsFunc(c.members, (*member).keptDiverged)
	})
	for _, m := range c.members {
		eventually(m.t, "the fault ends", func() bool { return m.dir.FSM.Fault() == nil })
		m.awaitHealth(serving)
		m.awaitPods("first", "real")
		if kept := m.keptDiverged(); kept != (m == odd) {
			m.t.Errorf("that %s has taken another's state is %t", m.config.Name, kept)
		}
	}
}

func TestAWrongLeaderDoesNotOverwriteTheMajority(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		odd := followers[0]
		diverge(leader, odd)
		// It may find itself out before either, which must end the same way.
		_, _ = leader.admin().TransferLeadership(t.Context(), &v1.TransferLeadershipRequest{To: odd.config.Name})
		_, _ = odd.Release(t.Context(), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "ghost"}}})
		c.expectOnlyRebuilt(odd)
	})
}

// A reluctantDisk fails to write a new state file once, after it has been told to.
type reluctantDisk struct {
	disk.OS
	told *atomic.Bool
}

func (d reluctantDisk) Commit(path string, commit func() error) error {
	if filepath.Base(path) == datadir.StateFile+".tmp" && d.told.Swap(false) {
		return errors.New("no space")
	}
	return d.OS.Commit(path, commit)
}

func TestARebuildThatFailsCopiesNoUnconfirmedState(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, steady)
		var fail atomic.Bool
		for _, m := range c.members {
			m.machine.Disk = reluctantDisk{told: &fail}
		}
		c.start()
		leader, followers := c.roles()
		odd, away := followers[0], followers[1]
		away.shutDown()
		diverge(leader, odd)
		fail.Store(true)
		leader.dir.FSM.Distrust(raftfsm.Damaged, errors.New("a sync failed"))
		eventually(t, "the second try succeeds", func() bool {
			fault := leader.dir.FSM.Fault()
			return fault == nil || fault.Kind == raftfsm.Suspect
		})
		away.start()
		c.expectOnlyRebuilt(odd)
	})
}

func TestAnIdleClusterHealsAMemberWhoseSnapshotIsDamaged(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, _ := c.roles()
		leader.place("victim")
		leader.expectPods("victim") // the read's barrier becomes the snapshot's label
		must(t, leader.node.TakeSnapshot())
		newest, err := leader.dir.Snapshots.Newest()
		must(t, err)
		must(t, os.Truncate(leader.path(filepath.Join(snapshotsDir, newest.ID, "state.bin")), 10))
		leader.dir.FSM.Distrust(raftfsm.Damaged, errors.New("a sync failed"))
		leader.awaitLog("the state can be trusted again")
		leader.awaitPods("victim")
	})
}

func TestSuspectMembersWithTheLongestLogsAreJudgedInTheEnd(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		leader, followers := c.roles()
		leader.place("one")
		followers[1].shutDown()
		leader.place("two")
		followers[0].awaitPods("one", "two")
		for _, m := range []*member{followers[0], leader} {
			m.dir.FSM.Distrust(raftfsm.Suspect, errors.New("an entry did not fit"))
			m.dir.RecordSuspicion()
			m.shutDown()
		}
		// The two start at different entries, as after a kill.
		must(t, os.Remove(followers[0].path(datadir.StateFile)))
		c.start()
		for _, m := range c.members {
			m.awaitHealth(serving)
			m.awaitPods("one", "two")
		}
	})
}
