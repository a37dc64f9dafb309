package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// A seat is one member's place in Raft's configuration.
type seat struct {
	id      memberID
	voter   bool
	address string
	// configured is what Raft has for an address; see roster.addressOf.
	configured raft.ServerAddress
}

type seats []seat

// members returns the newest membership in the log, by name. It may not be
// committed, and on a member that is catching up it may be an old one.
func (s *Server) members() (members seats) {
	for _, m := range s.raft.GetConfiguration().Configuration().Servers {
		id := memberID(m.ID)
		members = append(members, seat{id: id, voter: m.Suffrage == raft.Voter, address: s.data.roster.addressOf(id, m.Address), configured: m.Address})
	}
	members.sort()
	return members
}

func (ss seats) sort() {
	slices.SortFunc(ss, func(a, b seat) int { return cmp.Compare(a.id.name(), b.id.name()) })
}

func (ss seats) find(matches func(seat) bool) (seat, bool) {
	if i := slices.IndexFunc(ss, matches); i >= 0 {
		return ss[i], true
	}
	return seat{}, false
}

func (ss seats) named(name string) (seat, bool) {
	return ss.find(func(m seat) bool { return m.id.name() == name })
}

func (ss seats) has(id memberID) bool {
	return slices.ContainsFunc(ss, func(m seat) bool { return m.id == id })
}

func (ss seats) without(id memberID) seats {
	return slices.DeleteFunc(slices.Clone(ss), func(m seat) bool { return m.id == id })
}

func (ss seats) voters() seats {
	return slices.DeleteFunc(slices.Clone(ss), func(m seat) bool { return !m.voter })
}

func (ss seats) names() []string {
	names := make([]string, len(ss))
	for i, m := range ss {
		names[i] = m.id.name()
	}
	return names
}

func (ss seats) String() string { return strings.Join(ss.names(), ", ") }

// onlyVoter reports whether this member is a majority by itself.
func (s *Server) onlyVoter() bool {
	voters := s.members().voters()
	return len(voters) == 1 && voters[0].id == s.data.roster.self
}

// checkMembership refuses flags that expect another cluster than the directory's.
// On a restart, --peers and --join otherwise only say where to look for members.
func (s *Server) checkMembership() error {
	members, founders := s.members(), s.data.roster.greeting().Founders
	if len(s.cfg.Join) > 0 && s.data.roster.self.founder() && len(members) == 1 {
		return errors.New("it holds a cluster of its own; start without --join, or with an empty directory")
	}
	for _, name := range slices.Sorted(maps.Keys(s.cfg.Peers)) {
		_, was := founders[name]
		if _, is := members.named(name); !is && !was {
			return fmt.Errorf("it belongs to a cluster of %s, and --peers cannot add %s; take that out, and start %[2]s with --join. "+
				"If it was first started with the wrong --peers and holds nothing of value, empty it instead", members, name)
		}
	}
	return nil
}
