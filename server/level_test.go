package server

import (
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

func TestRollingUpgrade(t *testing.T) {
	simulate(t, func(t *world) {
		const old, next = raftfsm.FeatureLevel, raftfsm.FeatureLevel + 1
		restart := func(m *member, level uint32) {
			m.shutDown()
			m.tuning.featureLevel = level
			m.start()
		}
		levelOf := func(m *member) (level uint32) {
			must(t, m.dir.FSM.With(func(s *placement.State) { level = s.FeatureLevel() }))
			return level
		}
		c := startTrio(t, Config{})
		a, b, last := c.members[0], c.members[1], c.members[2]
		expectNoRaise := func(why string) {
			t.Helper()
			a.retryChange(a.tryTransfer("a"))
			time.Sleep(20 * DefaultElectionTimeout) // the leader looks in every round
			if got := levelOf(a); got != old {
				t.Fatalf("the level is %d, although %s", got, why)
			}
		}
		before := a.save()
		restart(a, next)
		restart(b, next)
		expectNoRaise("one member is old")
		last.shutDown()
		expectNoRaise("one member is down")

		t.Log("until then a member can go back")
		restart(b, old)
		b.place("p")
		restart(b, next)

		restart(last, next)
		for _, m := range c.members {
			eventually(t, "the level rises", func() bool { return levelOf(m) == next })
		}
		if s := a.status(false); s.FeatureLevel != next || s.Members[0].FeatureLevel != next {
			t.Errorf("the status is %v", s)
		}

		t.Log("an old build can then neither start, nor join, nor restore a backup")
		last.shutDown()
		last.tuning.featureLevel = old
		last.expectRefusal(last.config, "run the newer version")
		joiner := newJoiner("d", a, Config{})
		joiner.expectRefusal(joiner.config, "run a newer schedd there")
		elsewhere := startAlone(t, Config{})
		elsewhere.expectFailure(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, "feature level", elsewhere.tryRestore(a.save()))

		t.Log("an older backup is restored at the present level")
		a.retry(a.tryRestore(before))
		a.awaitPods()
		if got := levelOf(a); got != next {
			t.Errorf("the level is %d", got)
		}
	})
}
