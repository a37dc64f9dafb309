package server

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

// compareInterval is how often a member asks the others for their digests. It asks
// about the entry that it had reached that long ago, which they have had time to apply.
const compareInterval = time.Second

func (m memberService) GetDigest(_ context.Context, r *v1.GetDigestRequest) (*v1.GetDigestResponse, error) {
	s := m.server
	if memberID(r.GetId()) != s.data.roster.self {
		return nil, refuseChange("member %s is not %q", s.cfg.Name, r.GetId())
	}
	response := &v1.GetDigestResponse{}
	if checkpoint, known := s.data.fsm.Checkpoint(r.GetIndex()); known {
		response.Digest = &checkpoint.Digest
	}
	return response, nil
}

// A comparer checks a member's state against the others'. Each member judges only
// itself, so none has to take another's word that it is wrong.
type comparer struct {
	self  memberID
	peers *peers
	// recognizes reports whether a member still has the directory that it was known
	// with. Members that were wiped have the same ids, and may be a majority.
	recognizes func(seat) bool
	// agreement is the last that included a majority, or nil.
	agreement atomic.Pointer[v1.Agreement]
	// disagreement describes a difference that no majority has settled, or is nil.
	disagreement atomic.Pointer[string]
}

// A verdict is the outcome of comparing one checkpoint.
type verdict struct {
	// majority is the members that answered alike, or nil if there were too few.
	majority seats
	// agrees says that their digest is this member's, which need not be one of them.
	agrees bool
	// split says that every voter answered, and there is no majority all the same.
	split bool
}

func (c *comparer) compare(ctx context.Context, own raftfsm.Checkpoint, members seats) (v verdict) {
	var others seats
	voters, answers := len(members.voters()), 0
	for digest, alike := range c.gather(ctx, own, members) {
		if answers += len(alike.voters()); len(alike.voters()) > voters/2 {
			v.majority, v.agrees = alike, digest == own.Digest
		}
		if digest != own.Digest {
			others = append(others, alike...)
		}
	}
	switch {
	case v.majority != nil:
		c.disagreement.Store(nil)
	case others != nil:
		others.sort()
		v.split = answers == voters
		c.disagreement.Store(new(fmt.Sprintf("differs from %s as of its revision %d", others, own.Revision)))
	}
	if v.agrees && len(v.majority) > 1 {
		c.agreement.Store(&v1.Agreement{Time: timestamppb.Now(), Revision: own.Revision, Members: v.majority.names()})
	}
	return v
}

// gather leaves out the members that do not answer in time, or do not know.
func (c *comparer) gather(ctx context.Context, own raftfsm.Checkpoint, members seats) map[uint64]seats {
	ctx, cancel := context.WithTimeout(c.peers.mark(ctx), statusTimeout)
	defer cancel()
	digests := make([]*uint64, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		if m.id == c.self {
			digests[i] = &own.Digest
		} else if conn, err := c.peers.conn(m.address); err == nil {
			asking.Go(func() {
				answer, err := v1.NewMemberServiceClient(conn).GetDigest(ctx, &v1.GetDigestRequest{Id: string(m.id), Index: own.Index})
				if err == nil && answer.Digest != nil && (answer.GetDigest() == own.Digest || c.recognizes(m)) {
					digests[i] = answer.Digest
				}
			})
		}
	}
	asking.Wait()
	byDigest := map[uint64]seats{}
	for i, digest := range digests {
		if digest != nil {
			byDigest[*digest] = append(byDigest[*digest], members[i])
		}
	}
	return byDigest
}
