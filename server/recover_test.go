package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

func (m *member) recover() Recovery {
	m.t.Helper()
	r, err := Recover(m.config)
	must(m.t, err)
	return r
}

func TestRecoverFromASurvivorThatWasBehind(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{TrailingEntries: consensus.MinTrailingEntries})
		leader, followers := c.roles()
		survivor, others := followers[0], []*member{leader, followers[1]}
		leader.place("compacted")
		survivor.awaitPods("compacted")
		survivor.compactAway()
		leader.place("recent")
		survivor.awaitPods("compacted", "recent")
		oldID := survivor.status(true).ClusterId
		survivor.shutDown()
		leader.place(names("lost", 10)...)
		lost := leader.tokens("lost")
		for _, m := range others {
			m.shutDown()
		}

		r := survivor.recover()
		survivor.start()
		survivor.expectPods("compacted", "recent")
		if s := survivor.status(false); len(s.Members) != 1 || !s.Paused || s.ClusterId == oldID || s.ClusterId != r.ClusterID || r.KeptRevision != 3 {
			t.Fatalf("after %+v the status is %v", r, s)
		}
		expectResync(t, survivor.watchAfter(lost[0]), "compacted", "recent")
		expectLater(t, lost, survivor.tokens("new"))

		t.Log("the old members, which are a majority of the old cluster, stop if they return")
		for _, m := range others {
			m.start()
		}
		for _, m := range others {
			m.awaitExpulsion("recovered without")
		}

		t.Log("emptied, they join")
		for _, m := range others {
			m.wipe()
			m.config.Listen, m.config.Peers, m.config.Join = m.config.Peers[m.config.Name], nil, []string{survivor.Addr()}
			m.start()
		}
		for _, m := range c.members {
			m.awaitVoters("a", "b", "c")
			m.awaitPods("compacted", "new", "recent")
		}
	})
}

// The last entries may have been acknowledged by a leader that is gone.
func TestRecoverKeepsEntriesThatWereNotKnownToBeCommitted(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		for _, m := range followers {
			m.shutDown()
		}
		_, err := leader.Place(t.Context(), placeRequest("unconfirmed"))
		if err == nil || len(leader.pods(true)) != 0 {
			t.Fatal("a leader committed alone")
		}
		leader.shutDown()
		leader.recover()
		leader.recover()
		leader.start()
		leader.expectPods("unconfirmed")
	})
}

func TestRecoverRefusesMistakes(t *testing.T) {
	simulate(t, func(t *world) {
		running := startAlone(t, Config{})
		unused := newTrio(t, Config{}).members[0]
		unused.start()
		unused.shutDown()
		absent := filepath.Join(t.TempDir(), "absent")
		for dir, want := range map[string]string{
			running.config.DataDir: "locked by another schedd",
			unused.config.DataDir:  "never got any data",
			absent:                 "there is no raft.db",
		} {
			if _, err := Recover(Config{DataDir: dir, Logger: running.config.Logger}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if exists(absent) {
			t.Error("a mistyped directory was created")
		}
		running.place("p")
	})
}

func TestMembersThatJoinARecoveredClusterStopTheOldOnesToo(t *testing.T) {
	simulate(t, func(t *world) {
		trio := startTrio(t, Config{})
		a, b, c := trio.members[0], trio.members[1], trio.members[2]
		a.place("p")
		a.awaitPods("p")
		for _, m := range trio.members {
			m.shutDown()
		}
		a.recover()
		a.start()
		b.wipe()
		b.config.Listen, b.config.Peers, b.config.Join = b.config.Peers["b"], nil, []string{a.Addr()}
		b.start()
		b.awaitPods("p")
		a.shutDown()

		c.start()
		c.awaitExpulsion("b says that the cluster was recovered without")
	})
}

func TestALoneMemberWithADamagedLogMustBeRecovered(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		m.place("kept")
		before := m.revision()
		m.shutDown()
		m.damageMetaPage()
		if _, err := m.tryStart(m.config); err == nil || !strings.Contains(err.Error(), "no other member has the writes that may be lost") {
			t.Fatalf("Start returned %v", err)
		}
		_, err := Recover(m.config)
		must(t, err)
		m.start()
		m.expectPods("kept")
		if now := m.revision(); now < before+1000 {
			t.Errorf("the revision went from %d to %d, which may have been given out", before, now)
		}
	})
}

func (m *member) damageMetaPage() {
	content, err := os.ReadFile(m.path(datadir.LogFile))
	must(m.t, err)
	content[os.Getpagesize()+40] ^= 1
	must(m.t, os.WriteFile(m.path(datadir.LogFile), content, 0o600))
}
