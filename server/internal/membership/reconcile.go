package membership

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/backup"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/peers"
)

// maxRound keeps a long election timeout from delaying what Reconcile does.
const maxRound = 250 * time.Millisecond

// Reconcile makes the changes that no caller asks for, until ctx ends. What is due follows from
// the log and from what members answer, so whoever leads carries on with it.
func (s *Manager) Reconcile(ctx context.Context) {
	// A member has caught up if it has what the leader had one round ago. Under
	// load it would never be seen to have everything.
	recent := s.Dir.FSM.Position().Index
	for wait.Sleep(ctx, min(s.Node.ElectionTimeout, maxRound)) {
		now := s.Dir.FSM.Position().Index
		if s.Node.Leads() {
			round, cancel := context.WithTimeout(ctx, consensus.RPCTimeout)
			if err := s.reconcileOnce(round, recent); err != nil && !errors.Is(err, outcome.ErrNotDone) {
				s.RaftLog.Error("cannot update the membership", "error", err)
			}
			cancel()
		}
		recent = now
	}
}

// reconcileOnce makes at most one change. Most rounds find nothing due, and ask no member.
func (s *Manager) reconcileOnce(ctx context.Context, caughtUp uint64) error {
	s.Dir.Log.MarkComplete(s.Log, "it leads")
	if fault := s.Peers.Health.OwnFault(); fault != nil {
		if next, err := s.successor(ctx, ""); err == nil {
			s.Log.Warn("handing leadership over", "to", next.ID.Name(), "cause", fault)
			return s.Transfer(ctx, next)
		}
	}
	members := s.Node.Members()
	// Asking takes a while, so it is done first, and counts only for the same members.
	change := func(apply func(admin consensus.Admin) error) error {
		return s.Node.AsLeader(ctx, func(admin consensus.Admin) error {
			if !slices.Equal(members, s.Node.Members()) {
				return outcome.ErrNotDone
			}
			return apply(admin)
		})
	}
	if s.Dir.FSM.Restoring() {
		return change(func(admin consensus.Admin) error { return backup.CancelRestore(ctx, admin, s.Dir.FSM) })
	}

	joining := slices.DeleteFunc(slices.Clone(members), func(m identity.Member) bool { return m.Voter })
	for i, report := range s.Peers.Survey(ctx, joining) {
		if peers.Works(report) && report.AppliedIndex >= caughtUp {
			return change(func(admin consensus.Admin) error {
				return s.logSuccess(admin.Promote(ctx, joining[i]), "a member has caught up, and now votes", "member", report.Name)
			})
		}
	}

	if current := s.Dir.FSM.Position().Level; current < s.Peers.FeatureLevel {
		// A member that does not answer has level 0.
		lowest := slices.MinFunc(s.Peers.Survey(ctx, members), func(a, b *v1.Member) int { return cmp.Compare(a.FeatureLevel, b.FeatureLevel) })
		if lowest.FeatureLevel > current {
			return change(func(admin consensus.Admin) error {
				err := admin.Command(ctx, &storagev1.Entry{Command: &storagev1.Entry_FeatureLevel{FeatureLevel: lowest.FeatureLevel}})
				return s.logSuccess(err, "raised the feature level; older versions can no longer run here", "level", lowest.FeatureLevel)
			})
		}
	}
	return nil
}
