package client

import (
	"context"
	"slices"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// How long a list of the members is trusted, and the wait after failing to get one.
	discoverEvery = time.Minute
	discoverRetry = time.Second
)

// LearnMembers replaces the members that the client has learned with those of a status, which
// may have come through another client. By itself it asks at most once a minute, so it is stranded
// if all that it knows go sooner. The members of another cluster than the client's are not taken.
func (c *Client) LearnMembers(status *v1.StatusResponse) {
	m := c.members
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.home.cluster == "" {
		return // discovery is still being tried
	}
	if status.GetClusterId() != m.home.cluster {
		m.nextDiscovery = time.Now() // the cluster may have been replaced
		return
	}
	claim := m.home
	claim.members, claim.leader = addressesOf(status), leaderOf(status)
	m.learn(claim)
}

// discover asks l's member for the others, in the background, if that is due.
//
// It waits a while for the client's first list. Without one, the death of the only
// given member would strand a client that it had already served.
func (m *members) discover(ctx context.Context, l *link) {
	m.mu.Lock()
	if m.discoveryDue() {
		m.checkIfDue(l)
	}
	check, noList := l.check, m.nextDiscovery.IsZero()
	m.mu.Unlock()
	if noList && check.first {
		_ = check.verdict(ctx, firstPatience) // failing that, the call goes ahead without a list
	}
}

// discoveryDue reports whether to take the next list of members. The caller holds mu.
func (m *members) discoveryDue() bool { return !time.Now().Before(m.nextDiscovery) }

// learn takes a member's word on the others. The caller holds mu.
func (m *members) learn(claim clusterClaim) {
	trusted := discoverEvery
	if claim.cluster == "" {
		trusted = discoverRetry // the cluster's id is still to be learned
	}
	before := m.learned
	m.nextDiscovery, m.learned = time.Now().Add(trusted), nil
	for _, address := range claim.members {
		if m.admit(address, claim.link) {
			m.learned = append(m.learned, address)
		}
	}
	if m.assigned != nil {
		m.reassign(claim.leader, before)
	}
	m.prune()
}

// admit makes a link to an address that another member named, and reports
// whether it is of use. The caller holds mu.
func (m *members) admit(address string, namedBy *link) bool {
	if m.closed.Load() || isRemoteLoopback(address, namedBy) || m.add(address) != nil {
		return false
	}
	delete(m.unproven, address)
	return true
}

// isRemoteLoopback reports whether an address is another machine's loopback address. That
// means something else on this one, perhaps a different cluster.
func isRemoteLoopback(address string, namedBy *link) bool {
	return meansThisMachine(address) && !meansThisMachine(namedBy.address)
}

// prune drops the links to former members. The caller holds mu.
func (m *members) prune() {
	for address, l := range m.links {
		if address != m.leader && !slices.Contains(m.given, address) && !slices.Contains(m.learned, address) {
			delete(m.links, address)
			l.drop()
		}
	}
}
