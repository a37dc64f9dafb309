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

// discover asks l's member for the others, in the background, if that is due.
// Dropping the link ends it.
func (m *members) discover(l *link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.nextDiscovery) {
		return
	}
	m.nextDiscovery = time.Now().Add(discoverEvery)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastPatience)
		defer cancel()
		cluster, err := v1.NewClusterServiceClient(l).Status(ctx, &v1.StatusRequest{Local: true})

		m.mu.Lock()
		defer m.mu.Unlock()
		if err != nil {
			m.nextDiscovery = time.Now().Add(discoverRetry)
			return
		}
		m.learned = nil
		for _, member := range cluster.GetMembers() {
			if m.admit(member.GetAddress(), l) {
				m.learned = append(m.learned, member.GetAddress())
			}
		}
		m.prune()
	}()
}

// admit makes a link to an address that another member named, and reports
// whether it is of use. The caller holds mu.
func (m *members) admit(address string, namedBy *link) bool {
	// Another machine's loopback address means something else on this one,
	// perhaps a different cluster.
	foreign := meansThisMachine(address) && !meansThisMachine(namedBy.address)
	return !m.closed.Load() && !foreign && m.add(address) == nil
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
