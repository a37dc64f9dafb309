package repair

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

// compareInterval is how often a member asks the others for their digests. It asks
// about the entry that it had reached that long ago, which they have had time to apply.
const compareInterval = time.Second

// GetDigest answers another member's comparison.
func (r *Repairer) GetDigest(_ context.Context, request *v1.GetDigestRequest) (*v1.GetDigestResponse, error) {
	if identity.ID(request.GetId()) != r.Peers.Self {
		return nil, outcome.Refused("member %s is not %q", r.Peers.Self.Name(), request.GetId())
	}
	response := &v1.GetDigestResponse{}
	if checkpoint, known := r.Dir.FSM.Checkpoint(request.GetIndex()); known {
		response.Digest = &checkpoint.Digest
	}
	return response, nil
}

// Agreement returns the last comparison in which this member was one of a majority, or nil.
func (r *Repairer) Agreement() *v1.Agreement { return r.agreement.Load() }

// Disagreement describes a difference that no majority has settled, or is nil.
func (r *Repairer) Disagreement() *string { return r.disagreement.Load() }

// A verdict is the outcome of comparing one checkpoint.
type verdict struct {
	// majority is the members that answered alike, or nil if there were too few.
	majority identity.Members
	// agrees says that their digest is this member's, which need not be one of them.
	agrees bool
	// split says that every voter answered, and there is no majority all the same.
	split bool
}

func (r *Repairer) compare(ctx context.Context, own raftfsm.Checkpoint, members identity.Members) (v verdict) {
	var others identity.Members
	voters, answers := len(members.Voters()), 0
	for digest, alike := range r.Peers.GroupByDigest(ctx, own, members) {
		if answers += len(alike.Voters()); len(alike.Voters()) > voters/2 {
			v.majority, v.agrees = alike, digest == own.Digest
		}
		if digest != own.Digest {
			others = append(others, alike...)
		}
	}
	switch {
	case v.majority != nil:
		r.disagreement.Store(nil)
	case others != nil:
		others.Sort()
		v.split = answers == voters
		r.disagreement.Store(new(fmt.Sprintf("differs from %s as of its revision %d", others, own.Revision)))
	}
	if v.agrees && len(v.majority) > 1 {
		r.agreement.Store(&v1.Agreement{Time: timestamppb.Now(), Revision: own.Revision, Members: v.majority.Names()})
	}
	return v
}
