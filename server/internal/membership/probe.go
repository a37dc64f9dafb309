package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/identity"
)

// roundsPerGreeting is how many election timeouts a greeting is good for.
const roundsPerGreeting = 20

// ProbePeers greets every member now and then. Followers have no other reason to
// connect, and must know each other's directories and addresses before the leader
// is lost.
//
// While there is no leader it does so in every round, and to the seeds
// too: the others may have moved, or have gone on without this member.
func (s *Manager) ProbePeers(ctx context.Context) {
	greeted := map[string]bool{}
	for round := 0; ; round++ {
		var addresses []string
		members := s.Node.Members()
		for _, m := range members.Without(s.Dir.Roster.Self) {
			addresses = append(addresses, m.Address)
		}
		leader := s.Node.Leader()
		if leader.Name == "" {
			addresses = append(addresses, s.Seeds...)
		}
		s.forgetOthers(members, append([]string{leader.Address}, addresses...))
		if leader.Name == "" || round%roundsPerGreeting == 0 {
			clear(greeted)
		}
		slices.Sort(addresses)
		addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return greeted[a] || a == s.Advertise })

		answered := make([]bool, len(addresses))
		var calls sync.WaitGroup
		for i, address := range addresses {
			calls.Go(func() {
				expected, _ := members.Find(func(m identity.Member) bool { return m.Address == address })
				answered[i] = s.greet(expected.ID, address)
				if answered[i] && leader.Name == "" && time.Since(leader.Since) > s.Node.ElectionTimeout {
					s.askIfRemoved(ctx, address)
				}
			})
		}
		calls.Wait()
		for i, address := range addresses {
			greeted[address] = answered[i]
		}
		if !wait.Sleep(ctx, s.Node.ElectionTimeout) {
			return
		}
	}
}

// forgetOthers lets go of members that were removed, and of addresses that were left.
func (s *Manager) forgetOthers(members identity.Members, addresses []string) {
	s.Dir.Roster.SetMembers(members)
	s.Node.KeepOnly(members)
	s.Peers.Pool.KeepOnly(addresses)
}

// greet reports whether a member at an address is up, and one that this one may talk to.
// It tells that member whom it was taken for, if anyone.
func (s *Manager) greet(expected identity.ID, address string) bool {
	err := s.Node.Greet(expected, address)
	if errors.Is(err, identity.ErrReplaced) || errors.Is(err, identity.ErrOtherCluster) {
		s.RaftLog.Error("cannot work with a member", "peer", address, "error", err)
	}
	return err == nil || errors.Is(err, identity.ErrOtherMember)
}

// askIfRemoved asks the leader, through another member. Its own log could not tell:
// a removed member is sent nothing more, and an entry that it has may not commit.
func (s *Manager) askIfRemoved(ctx context.Context, address string) {
	conn, err := s.Peers.Pool.Conn(address)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	roster := s.Dir.Roster
	answer, err := v1.NewMemberServiceClient(conn).ConfirmMember(ctx, &v1.ConfirmMemberRequest{ClusterId: roster.Cluster.String(), Id: string(roster.Self)})
	if err == nil && answer.Removed {
		roster.Expel(fmt.Errorf("%s was removed from the cluster", s.Member))
	}
}
