package server

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// tendMembers makes the changes that no caller asks for. What is due follows from
// the log and from what members answer, so whoever leads carries on with it.
func (s *Server) tendMembers(ctx context.Context) {
	// A member has caught up if it has what the leader had one round ago. Under
	// load it would never be seen to have everything.
	recent := s.data.fsm.Position().Index
	for wait.Sleep(ctx, min(s.cfg.ElectionTimeout, DefaultElectionTimeout)) {
		now := s.data.fsm.Position().Index
		if s.raft.State() == raft.Leader {
			round, cancel := context.WithTimeout(ctx, rpcTimeout)
			if err := s.tend(round, recent); err != nil && !errors.Is(err, errNotDone) {
				s.raftLogger.Error("cannot update the membership", "error", err)
			}
			cancel()
		}
		recent = now
	}
}

// tend makes at most one change. Most rounds find nothing due, and ask no member.
func (s *Server) tend(ctx context.Context, caughtUp uint64) error {
	s.data.log.complete(s.cfg.Logger, "it leads")
	if fault := s.ownFault(); fault != nil {
		if next, err := s.successor(ctx, ""); err == nil {
			s.cfg.Logger.Warn("handing leadership over", "to", next.id.name(), "cause", fault)
			return s.transfer(ctx, next)
		}
	}
	members := s.members()
	// Asking takes a while, so it is done first, and holds only for the same members.
	change := func(apply func(term uint64) error) error {
		return s.asLeader(ctx, func(term uint64) error {
			if !slices.Equal(members, s.members()) {
				return errNotDone
			}
			return apply(term)
		})
	}
	if s.data.fsm.Restoring() {
		return change(func(term uint64) error { return s.cancelRestore(ctx, term) })
	}

	joining := slices.DeleteFunc(slices.Clone(members), func(m seat) bool { return m.voter })
	for i, report := range s.survey(ctx, joining) {
		if works(report) && report.AppliedIndex >= caughtUp {
			return change(func(uint64) error { return s.promote(ctx, joining[i]) })
		}
	}

	if current := s.data.fsm.Position().Level; current < s.cfg.featureLevel {
		if level := commonLevel(s.survey(ctx, members)); level > current {
			return change(func(term uint64) error { return s.raiseLevel(ctx, term, level) })
		}
	}
	return nil
}

func (s *Server) promote(ctx context.Context, m seat) error {
	err := propose(ctx, func() raft.Future {
		return s.raft.AddVoter(raft.ServerID(m.id), m.configured, 0, rpcTimeout)
	})
	if err == nil {
		s.cfg.Logger.Info("a member has caught up, and now votes", "member", m.id.name())
	}
	return err
}

// commonLevel returns the feature level that all support: 0 if one did not answer.
func commonLevel(reports []*v1.Member) uint32 {
	level := reports[0].FeatureLevel
	for _, report := range reports {
		level = min(level, report.FeatureLevel)
	}
	return level
}

func (s *Server) raiseLevel(ctx context.Context, term uint64, level uint32) error {
	err := s.command(ctx, term, &storagev1.Entry{Command: &storagev1.Entry_FeatureLevel{FeatureLevel: level}})
	if err == nil {
		s.cfg.Logger.Info("raised the feature level; older versions can no longer run here", "level", level)
	}
	return err
}
