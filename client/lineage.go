package client

import "context"

// carriedOver is below every revision that follows a recovery or a restore, which is
// the time in microseconds, and beyond any that a cluster reaches by counting.
const carriedOver = 1 << 49

// A lineage tells whether uids still mean what they did. A recovered cluster has a new
// id and the old pods. A wiped one has a new id, and gives out the old uids again.
type lineage struct {
	members *members
	last    clusterClaim
}

// lineage starts from the cluster that the client is calling now.
func (m *members) lineage(ctx context.Context) *lineage {
	l := &lineage{members: m, last: m.homeClaim()}
	l.last = l.current(ctx)
	return l
}

// current names no cluster if the member cannot be asked.
func (l *lineage) current(ctx context.Context) clusterClaim {
	links := l.members.candidates(anyMember)
	if len(links) != 1 {
		return l.members.homeClaim()
	}
	// The connections of a lone link are not verified, so home may be out of date.
	if l.last.link == links[0] && l.last.connection == links[0].connections.Load() && l.last.cluster != "" {
		return l.last
	}
	claim, _ := links[0].ask(ctx)
	return claim
}

// broken reports whether the answer that has just come, at revision, is from a cluster
// that began afresh. If that cannot be told yet, a later answer will tell.
func (l *lineage) broken(ctx context.Context, revision uint64) bool {
	was, now := l.last.cluster, l.current(ctx)
	if now.cluster == "" {
		return false
	}
	l.last = now
	return was != "" && was != now.cluster && revision < carriedOver
}
