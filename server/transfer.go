package server

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	handOverTimeout = 3 * time.Second
	// A try holds writes up for an election timeout or two, which a busy member can miss.
	transferAttempts = 4
	transferPoll     = time.Millisecond
)

var (
	errHandingOver  = errors.New("leadership is being handed over")
	errNoneCaughtUp = errors.New("the last entry was not taken in time")
	errStillLeads   = errors.New("no election followed")
)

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
		err = s.tryTransfer(ctx, term, seats{to})
		if s.raft.State() != raft.Leader || s.raft.CurrentTerm() != term {
			waiting, cancel := context.WithTimeout(ctx, s.electionPatience())
			defer cancel()
			if next, _ := s.awaitSuccessor(waiting); next != to.id.name() {
				return errNotDone
			}
			return nil
		}
		if !wait.Sleep(ctx, retryPause) || len(s.working(ctx, seats{to})) == 0 {
			break
		}
	}
	return refuseChange("%s did not take over (%v), so %s still leads; see 'schedctl cluster status'", to.id.name(), err, s.cfg.Name)
}

// tryTransfer stops writing, and tells the first candidate that has the whole log to
// stand for election. It returns nil once this member no longer leads in term.
//
// Raft's own transfer can block for good after tries that time out, and the member
// then refuses every write whenever it leads.
func (s *Server) tryTransfer(ctx context.Context, term uint64, candidates seats) error {
	defer s.sequencer.hold()()
	deposed := func() bool { return s.raft.State() != raft.Leader || s.raft.CurrentTerm() != term }
	within := func(holds func() bool) bool {
		for end := time.Now().Add(s.cfg.ElectionTimeout); !holds(); {
			if time.Now().After(end) || !wait.Sleep(ctx, transferPoll) {
				return false
			}
		}
		return true
	}
	var next seat
	caughtUp := func() (found bool) {
		if s.sequencer.inFlightSince.Load() == nil {
			last := logEnd{term, s.raft.LastIndex()}
			next, found = candidates.find(func(m seat) bool { return s.transport.lastAccepted(raft.ServerID(m.id)) == last })
		}
		return found
	}
	if !within(func() bool { return deposed() || caughtUp() }) {
		return errNoneCaughtUp
	}
	if deposed() {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, s.cfg.ElectionTimeout)
	defer cancel()
	if err := await(asking, func() error { return s.transport.askToStand(next) }); err != nil {
		return err
	}
	if !within(deposed) {
		return errStillLeads
	}
	return nil
}

// awaitSuccessor returns the name of the next leader, who may be any other member.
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
	// A member that has a fresh entry is alive.
	term := s.raft.CurrentTerm()
	err := await(ctx, func() error { return s.raft.Barrier(0).Error() })
	if err == nil {
		err = s.tryTransfer(ctx, term, s.members().without(s.data.roster.self).voters())
	}
	if err == nil {
		_, err = s.awaitSuccessor(ctx)
	}
	if err != nil {
		s.cfg.Logger.Warn("could not hand leadership over", "error", err)
	}
}
