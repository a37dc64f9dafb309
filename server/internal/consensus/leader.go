package consensus

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/server/internal/identity"
)

// A Leader is whom this member takes for the leader, for as long as it does.
// It only steers requests: no answer is right or wrong because of it.
type Leader struct {
	Name, Address string // empty if there is no leader
	Since         time.Time
	Changed       chan struct{}
	// Expired ends a little after Changed is closed. A leader that stepped down
	// uses that time to say which calls it did not run; a dead one never would.
	Expired context.Context
	expire  context.CancelFunc
}

func newLeader(name, address string) *Leader {
	l := &Leader{Name: name, Address: address, Since: time.Now(), Changed: make(chan struct{})}
	l.Expired, l.expire = context.WithCancel(context.Background())
	return l
}

// Leader never returns nil.
func (n *Node) Leader() *Leader { return n.leader.Load() }

// CutOff returns a channel that is closed once the member has known no leader for ElectionPatience.
// Thousands of streams can wait on it, and none is woken by a mere election.
func (n *Node) CutOff() <-chan struct{} { return *n.cutOff.Load() }

// TrackLeader keeps Leader and CutOff up to date until ctx ends, and calls wake whenever this member
// may have been elected. Once running has ended, the loss of a leader is not logged.
func (n *Node) TrackLeader(ctx, running context.Context, wake func()) {
	// An observation only prompts a fresh look, so dropping some loses nothing.
	observations := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)
	for cutOff := false; ; {
		address, id := n.raft.LeaderWithID()
		if cutOff && id != "" {
			cutOff = false
			n.cutOff.Store(new(make(chan struct{})))
		}
		name := identity.ID(id).Name()
		if old := n.Leader(); name != old.Name || string(address) != old.Address {
			n.leader.Store(newLeader(name, string(address)))
			close(old.Changed)
			time.AfterFunc(n.ElectionTimeout, old.expire)
			if id != "" {
				n.leaderChanges.Inc()
				n.Log.Info("leader elected", "leader", name, "term", n.raft.CurrentTerm())
			} else if running.Err() == nil {
				n.Log.Info("no leader", "was", old.Name)
			}
		}
		wake()
		var noElection <-chan time.Time
		if id == "" && !cutOff {
			noElection = time.After(n.ElectionPatience() - time.Since(n.Leader().Since))
		}
		select {
		case <-noElection:
			cutOff = true
			close(*n.cutOff.Load())
		case <-observations:
		case <-ctx.Done():
			return
		}
	}
}
