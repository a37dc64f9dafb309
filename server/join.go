package server

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// joinPatience is how long a new member looks for a leader before it gives up.
	joinPatience = 15 * time.Second
	joinAttempt  = 5 * time.Second
	// maxMembers is far more than is useful, as each one slows commits down.
	maxMembers = 15
)

func (c Config) validateJoin() error {
	switch {
	case len(c.Join) == 0:
		return nil
	case len(c.Peers) > 0:
		return errors.New("give --peers to the first members of a cluster and --join to later ones, not both")
	case c.Name == "":
		return errors.New("--name is required with --join")
	}
	for _, address := range c.Join {
		if _, err := c.parseReachable(address); err != nil {
			return fmt.Errorf("--join %q: %w", address, err)
		}
	}
	return nil
}

// join gets a member with an empty data directory into the cluster at cfg.Join.
func join(ctx context.Context, cfg Config) (*storagev1.Identity, error) {
	cfg.Logger.Info("joining", "through", strings.Join(cfg.Join, ","))
	identity := newIdentity(cfg.Name, cfg.Advertise, false)
	request := &v1.JoinRequest{Id: string(idOf(identity)), Address: cfg.Advertise, FeatureLevel: cfg.featureLevel}
	peers := newPeers(clusterID{}, cfg)
	defer peers.close()

	for i, deadline := 0, time.Now().Add(cfg.joinPatience); ; i++ {
		address := cfg.Join[i%len(cfg.Join)]
		response, err := askToJoin(ctx, peers, address, request)
		if err == nil {
			if identity.Cluster, err = hex.DecodeString(response.ClusterId); err != nil || len(identity.Cluster) != len(clusterID{}) {
				return nil, fmt.Errorf("--join %s: %q is not a cluster id", address, response.ClusterId)
			}
			return identity, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if refusal := peers.refusal.Load(); refusal != nil {
			return nil, fmt.Errorf("--join %s: %w", address, refusal)
		}
		failure, _ := apierror.Decode(err)
		if failure.Code != codes.Unavailable && failure.Code != codes.DeadlineExceeded {
			return nil, fmt.Errorf("--join %s: %s", address, failure.Message)
		}
		if time.Now().After(deadline) && i+1 >= len(cfg.Join) {
			return nil, fmt.Errorf("--join %s: no leader answered for %v; give the address of a running member: %s", address, cfg.joinPatience, failure.Message)
		}
		wait.Sleep(ctx, redialPause)
	}
}

func askToJoin(ctx context.Context, peers *peers, address string, request *v1.JoinRequest) (*v1.JoinResponse, error) {
	conn, err := peers.conn(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, joinAttempt)
	defer cancel()
	return v1.NewMemberServiceClient(conn).Join(ctx, request)
}

// memberService is the MemberService.
type memberService struct {
	v1.UnsafeMemberServiceServer
	server *Server
}

func (m memberService) Join(ctx context.Context, r *v1.JoinRequest) (*v1.JoinResponse, error) {
	s, id := m.server, memberID(r.GetId())
	name, directory, _ := strings.Cut(r.GetId(), "/")
	if err := errors.Join(checkName(name), checkName(directory)); err != nil {
		return nil, invalidField("id", errors.New("want NAME/DIRECTORY"))
	}
	if _, err := s.cfg.parseReachable(r.GetAddress()); err != nil {
		return nil, invalidField("address", err)
	}
	return administer(ctx, s, r, func(uint64) (*v1.JoinResponse, error) {
		return &v1.JoinResponse{ClusterId: s.data.roster.cluster.String()}, s.admit(ctx, id, r.GetAddress(), r.GetFeatureLevel())
	})
}

// admit adds a non-voter. As a voter it would count towards the majority at once,
// with nothing in its log.
func (s *Server) admit(ctx context.Context, id memberID, address string, level uint32) error {
	members := s.members()
	if members.has(id) {
		return nil
	}
	if needed := s.data.fsm.Position().Level; level < needed {
		return refuseChange("the cluster is at feature level %d and %s supports up to %d; run a newer schedd there", needed, id.name(), level)
	}
	earlier, taken := members.named(id.name())
	// A join that was cut short leaves a non-voter behind, which has forgotten nothing that counts.
	if taken && (earlier.voter || earlier.address != address) {
		return refuseChange("the cluster has a member named %s, with another data directory; "+
			"run 'schedctl cluster remove %[1]s' and join again, or choose another --name", id.name())
	}
	others := members.without(earlier.id)
	if other, ok := others.find(func(m seat) bool { return m.address == address }); ok {
		return refuseChange("member %s has the address %s; run 'schedctl cluster remove %[1]s' and join again, or use another address", other.id.name(), address)
	}
	if len(others) >= maxMembers {
		return refuseChange("the cluster has the most members that it can, %d; remove one first", maxMembers)
	}
	if taken {
		if err := s.unseat(ctx, earlier.id); err != nil {
			return err
		}
	}
	// Raft wants every address to differ, and this may be one that a member has left.
	err := propose(ctx, func() raft.Future {
		return s.raft.AddNonvoter(raft.ServerID(id), dialTarget(id, address), 0, rpcTimeout)
	})
	if err == nil {
		s.cfg.Logger.Info("a member joined, and will vote once it has caught up", "member", id.name(), "address", address)
	}
	return err
}

func (m memberService) ConfirmMember(ctx context.Context, r *v1.ConfirmMemberRequest) (*v1.ConfirmMemberResponse, error) {
	s, id := m.server, memberID(r.GetId())
	if r.GetClusterId() != s.data.roster.cluster.String() {
		return nil, refuseChange("member %s belongs to another cluster", s.cfg.Name)
	}
	if s.leader.current().name == s.cfg.Name && s.members().has(id) {
		// Only the other answer must be sure, and worth a log entry.
		return &v1.ConfirmMemberResponse{}, nil
	}
	return administer(ctx, s, r, func(term uint64) (*v1.ConfirmMemberResponse, error) {
		// The second barrier commits the membership that was read, whatever came since the first.
		return &v1.ConfirmMemberResponse{Removed: !s.members().has(id)}, s.confirmLead(ctx, term)
	})
}
