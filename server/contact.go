package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// roundsPerGreeting is how many election timeouts a greeting is good for.
const roundsPerGreeting = 20

// keepInTouch greets every member now and then. Followers have no other reason to
// connect, and must know each other's directories and addresses before the leader
// is lost.
//
// While there is no leader it does so in every round, and to the addresses in its
// flags too: the others may have moved, or have gone on without this member.
func (s *Server) keepInTouch(ctx context.Context) {
	greeted := map[string]bool{}
	for round := 0; ; round++ {
		var addresses []string
		members := s.members()
		for _, m := range members.without(s.data.roster.self) {
			addresses = append(addresses, m.address)
		}
		leader := s.leader.current()
		if leader.name == "" {
			addresses = slices.Concat(addresses, s.cfg.Join, slices.Collect(maps.Values(s.cfg.Peers)))
		}
		s.forgetOthers(members, append([]string{leader.address}, addresses...))
		if leader.name == "" || round%roundsPerGreeting == 0 {
			clear(greeted)
		}
		slices.Sort(addresses)
		addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return greeted[a] || a == s.cfg.Advertise })

		answered := make([]bool, len(addresses))
		var calls sync.WaitGroup
		for i, address := range addresses {
			calls.Go(func() {
				expected, _ := members.find(func(m seat) bool { return m.address == address })
				answered[i] = s.greet(expected.id, address)
				if answered[i] && leader.name == "" && time.Since(leader.since) > s.cfg.ElectionTimeout {
					s.askIfRemoved(ctx, address)
				}
			})
		}
		calls.Wait()
		for i, address := range addresses {
			greeted[address] = answered[i]
		}
		if !wait.Sleep(ctx, s.cfg.ElectionTimeout) {
			return
		}
	}
}

// forgetOthers lets go of members that were removed, and of addresses that were left.
func (s *Server) forgetOthers(members seats, addresses []string) {
	s.data.roster.note(members)
	s.transport.streams.keepOnly(members)
	s.peers.keepOnly(addresses)
}

// greet reports whether a member at an address is up and on good terms with this one.
// It tells that member whom it was taken for, if anyone.
func (s *Server) greet(expected memberID, address string) bool {
	conn, err := s.transport.streams.Dial(dialTarget(expected, address), dialTimeout)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, errReplaced) || errors.Is(err, errOtherCluster) {
		s.raftLogger.Error("cannot work with a member", "peer", address, "error", err)
	}
	return err == nil || errors.Is(err, errOtherMember)
}

// recognizes reports whether Raft would talk to whoever is at a member's address.
func (s *Server) recognizes(m seat) bool {
	conn, err := s.transport.streams.Dial(dialTarget(m.id, m.address), dialTimeout)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// askIfRemoved asks the leader, through another member. Its own log could not tell:
// a removed member is sent nothing more, and an entry that it has may not commit.
func (s *Server) askIfRemoved(ctx context.Context, address string) {
	conn, err := s.peers.conn(address)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, joinAttempt)
	defer cancel()
	roster := s.data.roster
	answer, err := v1.NewMemberServiceClient(conn).ConfirmMember(ctx, &v1.ConfirmMemberRequest{ClusterId: roster.cluster.String(), Id: string(roster.self)})
	if err == nil && answer.Removed {
		roster.expel(fmt.Errorf("%s was removed from the cluster", s.cfg.Name))
	}
}
