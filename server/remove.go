package server

import (
	"context"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (c cluster) RemoveMember(ctx context.Context, r *v1.RemoveMemberRequest) (*v1.RemoveMemberResponse, error) {
	s := c.server
	if err := checkName(r.GetName()); err != nil {
		return nil, invalidField("name", err)
	}
	if r.GetId() != "" && memberID(r.GetId()).name() != r.GetName() {
		return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID, apierror.Violation{Field: "id", Description: "is not that of a member named " + r.GetName()})
	}
	return administer(ctx, s, r, func(uint64) (*v1.RemoveMemberResponse, error) {
		members := s.members()
		switch m, ok := members.named(r.GetName()); {
		case r.GetId() != "" && m.id != memberID(r.GetId()): // it is gone already
		case !ok:
			return nil, noSuchMember(r.GetName(), members)
		default:
			members = members.without(m.id)
			if err := s.remove(ctx, m, members.voters()); err != nil {
				return nil, err
			}
		}
		response := &v1.RemoveMemberResponse{}
		for _, m := range members {
			report := s.describe(m)
			report.Leader = m.id == s.data.roster.self
			response.Members = append(response.Members, report)
		}
		return response, nil
	})
}

func noSuchMember(name string, members seats) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no member %q; the members are %s", name, members)
}

func (s *Server) remove(ctx context.Context, m seat, remaining seats) error {
	if !m.voter {
		return s.unseat(ctx, m.id)
	}
	if len(remaining) == 0 {
		return refuseChange("%s is the only voter; add another with --join first", m.id.name())
	}
	// Raft uses the new majority at once, even to commit the change itself.
	working := s.working(ctx, remaining)
	if needed := len(remaining)/2 + 1; len(working) < needed {
		return refuseChange("without %s the cluster would need %d of %s, and only %d can serve; "+
			"bring back or remove those that cannot first", m.id.name(), needed, remaining, len(working))
	}
	if m.id != s.data.roster.self {
		return s.unseat(ctx, m.id)
	}
	// The next leader does it, which spares the cluster an election timeout.
	if err := s.transfer(ctx, working[0]); err != nil {
		return err
	}
	return errNotDone
}

func (s *Server) unseat(ctx context.Context, id memberID) error {
	err := propose(ctx, func() raft.Future { return s.raft.RemoveServer(raft.ServerID(id), 0, rpcTimeout) })
	if err == nil {
		s.cfg.Logger.Info("removed a member", "member", id.name())
	}
	return err
}
