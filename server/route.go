package server

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/raftfsm"
)

const (
	// electionRounds is how many election timeouts a request waits for a leader. A
	// dead one is noticed within three, and a split vote takes two more.
	electionRounds = 8
	// answerMargin is the time allowed for an answer to reach the caller.
	answerMargin = 200 * time.Millisecond
)

type messagePointer[M any] interface {
	*M
	proto.Message
}

// serve answers any unary call that the engine decides.
func serve[R any, P messagePointer[R]](ctx context.Context, s *Server, request proto.Message) (P, error) {
	method, _ := grpc.Method(ctx)
	return serveAs[R, P](ctx, s, method, request, audienceOf(ctx))
}

// serveAs is serve for a request that may not be the incoming call's own.
func serveAs[R any, P messagePointer[R]](
	ctx context.Context, s *Server, method string, request proto.Message, audience explain.Audience,
) (P, error) {
	op, err := s.preparer.Prepare(request)
	if err != nil {
		return nil, err
	}
	if audience != nil {
		op = op.For(audience)
	}
	response, err := s.route(ctx, method, request, op, func() proto.Message { return P(new(R)) })
	if err != nil {
		return nil, err
	}
	return response.(P), nil
}

// route gets a request answered by whoever leads.
func (s *Server) route(ctx context.Context, method string, request proto.Message, op *engine.Op, newResponse func() proto.Message) (proto.Message, error) {
	if op.Stale() {
		return s.answerHere(ctx, op, func() (proto.Message, error) { return s.readLocally(op) })
	}
	var response proto.Message
	err := s.atLeader(ctx, func() (err error) {
		response, err = s.answerHere(ctx, op, func() (proto.Message, error) { return s.sequencer.submit(ctx, op, op.Bytes()) })
		return err
	}, func(leader *leaderView) error {
		response = newResponse()
		return s.peers.forward(ctx, leader, method, op.Writes(), request, response)
	})
	return response, err
}

// atLeader calls here if this member leads, and else forward. It tries again only
// after errNotDone, which certainly had no effect, so it never runs a request twice.
func (s *Server) atLeader(ctx context.Context, here func() error, forward func(*leaderView) error) error {
	var giveUp <-chan time.Time
	for !s.stopping() {
		leader := s.leader.current()
		err := s.refuseIfUnfit(leader)
		switch {
		case err != nil:
		case leader.name == s.cfg.Name:
			err = here()
		case leader.name == "" || forwarded(ctx):
			err = errNotDone
		default:
			err = forward(leader)
		}
		if !errors.Is(err, errNotDone) {
			return err
		}
		if forwarded(ctx) {
			// One hop only. The member that forwarded it will look again.
			return noLeader(s.cfg.Name, "is not the leader")
		}

		if giveUp == nil {
			giveUp = time.After(s.patience(ctx, leader))
		}
		select {
		case <-leader.changed:
		case <-time.After(2 * retryPause):
		case <-s.running.Done():
		case <-giveUp:
			return noLeader(s.cfg.Name, "reaches no leader: an election is under way, or most members are down or cut off")
		case <-ctx.Done():
			return noLeader(s.cfg.Name, "reached no leader before the call ended")
		}
	}
	return noLeader(s.cfg.Name, "is stopping")
}

// refuseIfUnfit sends callers elsewhere if the state cannot be trusted, or if the member
// takes itself for the leader only because it is too stuck to hear of the next.
func (s *Server) refuseIfUnfit(leader *leaderView) error {
	cause := s.stateFault()
	if cause == nil && leader.name == s.cfg.Name {
		cause = s.transport.eligibility.stuck()
	}
	return s.refusal(cause)
}

// refusal returns nil for no cause.
func (s *Server) refusal(cause error) error {
	if cause == nil {
		return nil
	}
	return noLeader(s.cfg.Name, "serves nothing at present, since "+cause.Error())
}

// explainFault returns what a caller is told when the state could not be read.
func (s *Server) explainFault(err error) error {
	if _, untrusted := errors.AsType[*raftfsm.Fault](err); untrusted {
		return s.refusal(err)
	}
	return internalError(err)
}

// answerHere runs an op on this member's state. Those that work on a copy of it
// take turns, which bounds their memory and leaves the other cores to placing.
func (s *Server) answerHere(ctx context.Context, op *engine.Op, run func() (proto.Message, error)) (proto.Message, error) {
	if !op.CopiesState() {
		return run()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()

	var response proto.Message
	err := s.studies.Acquire(ctx, 1)
	if err == nil {
		defer s.studies.Release(1)
		if response, err = run(); err == nil {
			response, err = op.Complete(ctx, response)
		}
	}
	switch {
	case err == nil || ctx.Err() == nil:
		return response, err
	case s.stopping():
		return nil, noLeader(s.cfg.Name, "is stopping")
	default:
		return nil, callerGone(ctx, op.Writes())
	}
}

func (s *Server) electionPatience() time.Duration { return electionRounds * s.cfg.ElectionTimeout }

// patience returns how long a request that found no working leader waits for one.
func (s *Server) patience(ctx context.Context, leader *leaderView) time.Duration {
	limit := s.electionPatience()
	if leader.name == "" {
		// After that long it is no mere election, and the caller should look elsewhere.
		limit = max(limit-time.Since(leader.since), s.cfg.ElectionTimeout)
	}
	if deadline, ok := ctx.Deadline(); ok {
		// A caller whose deadline passes cannot tell that nothing was done.
		limit = min(limit, time.Until(deadline)-answerMargin)
	}
	return limit
}

func (s *Server) readLocally(op *engine.Op) (response proto.Message, err error) {
	if fault := s.data.fsm.With(func(state *placement.State) { response, err = engine.Read(state, op) }); fault != nil {
		return nil, s.explainFault(fault)
	}
	return response, err
}
