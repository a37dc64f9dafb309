package repair

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
)

var errNoSource = errors.New("too few other members answer alike to take their state")

// agreeingOthers is for a member that has no digest of its own to offer. It returns
// a majority that agree without it, or the only other voter. To copy any one member
// could make a majority of a state that is wrong.
func (r *Repairer) agreeingOthers(ctx context.Context) identity.Members {
	voters := r.Peers.Node.Members().Voters()
	others, index := voters.Without(r.Peers.Self), uint64(math.MaxUint64)
	for _, report := range r.Peers.Survey(ctx, others) {
		if report.Reachable {
			index = min(index, report.AppliedIndex)
		}
	}
	for _, alike := range r.Peers.GroupByDigest(ctx, raftfsm.Checkpoint{Index: index}, others) {
		if len(alike) > len(voters)/2 || len(alike) == len(others) {
			return alike
		}
	}
	return nil
}

// adoptState takes the state of the first of some members that gives it.
func (r *Repairer) adoptState(ctx context.Context, sources identity.Members) error {
	failure := errNoSource
	for _, source := range sources {
		err := r.adoptStateOf(ctx, source)
		if err == nil {
			return nil
		}
		failure = fmt.Errorf("member %s: %w", source.ID.Name(), err)
	}
	return failure
}

func (r *Repairer) adoptStateOf(ctx context.Context, source identity.Member) error {
	file, err := r.Dir.NewSpool()
	if err != nil {
		return err
	}
	defer file.Remove()
	if err := r.Peers.FetchBackup(ctx, source, file); err != nil {
		return err
	}
	if !r.Peers.Recognizes(source) {
		return identity.ErrOtherMember
	}
	revision, err := r.Dir.ReplaceSnapshots(file)
	if err == nil {
		r.Log.Info("took the state of another member", "member", source.ID.Name(), "revision", revision)
	}
	return err
}
