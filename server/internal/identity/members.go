package identity

import (
	"cmp"
	"slices"
	"strings"
)

// A Member is one entry in Raft's configuration.
type Member struct {
	ID      ID
	Voter   bool
	Address string
	// Configured is the address that Raft has; see Roster.AddressOf.
	Configured string
}

// Members is a cluster's membership, or part of it. Methods that return a part return a copy.
type Members []Member

// Sort orders the members by name.
func (ms Members) Sort() {
	slices.SortFunc(ms, func(a, b Member) int { return cmp.Compare(a.ID.Name(), b.ID.Name()) })
}

// Find returns the first member that matches.
func (ms Members) Find(matches func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(ms, matches); i >= 0 {
		return ms[i], true
	}
	return Member{}, false
}

// Named returns the member of that name, whatever its data directory.
func (ms Members) Named(name string) (Member, bool) {
	return ms.Find(func(m Member) bool { return m.ID.Name() == name })
}

// Has reports whether that very member is among them.
func (ms Members) Has(id ID) bool {
	return slices.ContainsFunc(ms, func(m Member) bool { return m.ID == id })
}

// Without returns all members but one.
func (ms Members) Without(id ID) Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return m.ID == id })
}

// Voters returns the members that count towards a majority.
func (ms Members) Voters() Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return !m.Voter })
}

// Names returns the members' names, in order.
func (ms Members) Names() []string {
	names := make([]string, len(ms))
	for i, m := range ms {
		names[i] = m.ID.Name()
	}
	return names
}

func (ms Members) String() string { return strings.Join(ms.Names(), ", ") }

// Target is how Raft is told where a member is. It names the member that must answer
// at the address, or with no id any.
func Target(id ID, address string) string { return string(id) + "@" + address }
