package server

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

// Changes to the cluster itself go around the sequencer, one at a time.

// administer answers a unary call by running change on whoever leads.
func administer[R any, P messagePointer[R]](ctx context.Context, s *Server, request proto.Message, change func(term uint64) (P, error)) (P, error) {
	method, _ := grpc.Method(ctx)
	var response P
	err := s.atLeader(ctx, func() error {
		return s.asLeader(ctx, func(term uint64) (err error) {
			response, err = change(term)
			return err
		})
	}, func(leader *leaderView) error {
		response = new(R)
		return s.peers.forward(ctx, leader, method, true, request, response)
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// asLeader runs change once no other is running, and all earlier entries are
// committed and applied. It returns errNotDone if this member does not lead.
func (s *Server) asLeader(ctx context.Context, change func(term uint64) error) error {
	select {
	case s.changing <- struct{}{}:
		defer func() { <-s.changing }()
	case <-ctx.Done():
		return errNotDone
	}
	term := s.raft.CurrentTerm()
	if err := s.confirmLead(ctx, term); err != nil {
		return err
	}
	return change(term)
}

// confirmLead commits a barrier in term, or returns errNotDone.
func (s *Server) confirmLead(ctx context.Context, term uint64) error {
	if await(ctx, func() error { return s.raft.Barrier(rpcTimeout).Error() }) != nil || s.raft.CurrentTerm() != term {
		return errNotDone
	}
	return nil
}

// propose waits for one log entry. errNotDone means that it had no effect.
func propose(ctx context.Context, submit func() raft.Future) error {
	err := await(ctx, func() error {
		future := submit()
		err := future.Error()
		if applied, ok := future.(raft.ApplyFuture); ok && err == nil {
			err, _ = applied.Response().(error)
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrEnqueueTimeout), errors.Is(err, raftfsm.ErrFenced):
		return errNotDone
	}
	return unconfirmed(err.Error())
}

func unconfirmed(cause string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN, "the change was not confirmed and may or may not have happened (%s)", cause)
}

// command commits an entry that has a command in place of facts.
func (s *Server) command(ctx context.Context, term uint64, e *storagev1.Entry) error {
	data, err := raftfsm.Encode(e, term)
	if err != nil {
		return internalError(err)
	}
	return propose(ctx, func() raft.Future { return s.raft.Apply(data, rpcTimeout) })
}

func refuseChange(format string, args ...any) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_MEMBERSHIP, format, args...)
}

func invalidField(field string, cause error) error {
	return apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID, apierror.Violation{Field: field, Description: cause.Error()})
}
