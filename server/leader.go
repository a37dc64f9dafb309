package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// A leaderView is whom this member takes for the leader, for as long as it does.
// It only steers requests: no answer is right or wrong because of it.
type leaderView struct {
	name, address string // empty if there is no leader
	since         time.Time
	changed       chan struct{}
	// expired ends a little after changed is closed. A leader that stepped down
	// uses that time to say which calls it did not run; a dead one never would.
	expired context.Context
	expire  context.CancelFunc
}

func newLeaderView(name, address string) *leaderView {
	v := &leaderView{name: name, address: address, since: time.Now(), changed: make(chan struct{})}
	v.expired, v.expire = context.WithCancel(context.Background())
	return v
}

type leaderTracker struct {
	view atomic.Pointer[leaderView]
}

func newLeaderTracker() *leaderTracker {
	t := &leaderTracker{}
	t.view.Store(newLeaderView("", ""))
	return t
}

func (t *leaderTracker) current() *leaderView { return t.view.Load() }

func (s *Server) trackLeader(ctx context.Context) {
	// An observation only prompts a fresh look, so dropping some loses nothing.
	observations := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	s.raft.RegisterObserver(observer)
	defer s.raft.DeregisterObserver(observer)
	for {
		address, id := s.raft.LeaderWithID()
		name := memberID(id).name()
		if old := s.leader.current(); name != old.name || string(address) != old.address {
			s.leader.view.Store(newLeaderView(name, string(address)))
			close(old.changed)
			time.AfterFunc(s.cfg.ElectionTimeout, old.expire)
			if id != "" {
				s.metrics.leaderChanges.Inc()
				s.cfg.Logger.Info("leader elected", "leader", name, "term", s.raft.CurrentTerm())
			} else if !s.stopping() {
				s.cfg.Logger.Info("no leader", "was", old.name)
			}
		}
		// A new leader may have waiting pods to place, with no caller to prompt it.
		s.sequencer.wake()
		select {
		case <-observations:
		case <-ctx.Done():
			return
		}
	}
}
