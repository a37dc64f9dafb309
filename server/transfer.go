package server

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	handOverTimeout = 3 * time.Second
	// Raft gives a transfer one election timeout, which a busy member can miss.
	transferAttempts = 4
	// wedgeLimit is far longer than any transfer that is going to end.
	wedgeLimit = 30 * time.Second
)

// errWedged stops a member, since nothing else clears the condition, and as long
// as it leads no other member can.
var errWedged = errors.New("a transfer of leadership never ended, so this member could not write; start it again")

func (c cluster) TransferLeadership(ctx context.Context, r *v1.TransferLeadershipRequest) (*v1.TransferLeadershipResponse, error) {
	s := c.server
	if err := checkName(r.GetTo()); err != nil && r.GetTo() != "" {
		return nil, invalidField("to", err)
	}
	return administer(ctx, s, r, func(uint64) (*v1.TransferLeadershipResponse, error) {
		if r.GetTo() == s.cfg.Name {
			return &v1.TransferLeadershipResponse{Leader: s.cfg.Name}, nil
		}
		next, err := s.successor(ctx, r.GetTo())
		if err != nil {
			return nil, err
		}
		return &v1.TransferLeadershipResponse{Leader: next.id.name()}, s.transfer(ctx, next)
	})
}

// successor returns the named member, or with no name the best, if it can lead.
func (s *Server) successor(ctx context.Context, name string) (seat, error) {
	members := s.members()
	candidates := members.without(s.data.roster.self).voters()
	switch m, ok := members.named(name); {
	case name == "" && len(candidates) == 0:
		return m, refuseChange("%s is the only voter; add another with --join first", s.cfg.Name)
	case name == "":
	case !ok:
		return m, noSuchMember(name, members)
	case !m.voter:
		return m, refuseChange("%s has not caught up since it joined, so it cannot lead yet", name)
	default:
		candidates = seats{m}
	}
	working := s.working(ctx, candidates)
	if len(working) == 0 {
		return seat{}, refuseChange("cannot hand over to %s: unreachable or unhealthy; see 'schedctl cluster status'", candidates)
	}
	return working[0], nil
}

// transfer returns nil once a member leads, and errNotDone if a third one does.
func (s *Server) transfer(ctx context.Context, to seat) (err error) {
	term := s.raft.CurrentTerm()
	for range transferAttempts {
		err = await(ctx, func() error {
			return s.raft.LeadershipTransferToServer(raft.ServerID(to.id), to.configured).Error()
		})
		if s.raft.State() != raft.Leader || s.raft.CurrentTerm() != term {
			waiting, cancel := context.WithTimeout(ctx, s.electionPatience())
			defer cancel()
			if next, _ := s.awaitSuccessor(waiting); next != to.id.name() {
				return errNotDone
			}
			return nil
		}
		// A try that times out leaves a request in a buffer of one, until the member
		// takes entries again. Raft blocks on a full one, and for good if it is deposed
		// meanwhile; see errWedged.
		if !sleep(ctx, retryPause) || len(s.working(ctx, seats{to})) == 0 {
			break
		}
	}
	return refuseChange("%s did not take over (%v), so %s still leads; see 'schedctl cluster status'", to.id.name(), err, s.cfg.Name)
}

// awaitSuccessor returns the name of the next leader. Raft calls a transfer done as
// soon as leadership is lost, to anyone or no one.
func (s *Server) awaitSuccessor(ctx context.Context) (string, error) {
	for {
		view := s.leader.current()
		if view.name != "" && view.name != s.cfg.Name {
			s.cfg.Logger.Info("handed leadership over", "leader", view.name)
			return view.name, nil
		}
		select {
		case <-view.changed:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// handOver passes leadership on at shutdown, which spares the others an election
// timeout.
func (s *Server) handOver() {
	if s.raft.State() != raft.Leader || s.onlyVoter() || s.transport.eligibility.unfit() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	// Raft picks the member with the longest log. After a fresh entry, that is
	// one that is alive.
	err := await(ctx, func() error { return s.raft.Barrier(0).Error() })
	if err == nil {
		err = await(ctx, func() error { return s.raft.LeadershipTransfer().Error() })
	}
	if err == nil {
		_, err = s.awaitSuccessor(ctx)
	}
	if err != nil {
		s.cfg.Logger.Warn("could not hand leadership over", "error", err)
	}
}
