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
//
// It waits a while for the client's first list. Without one, the death of the only
// given member would strand a client that it had already served.
func (m *members) discover(ctx context.Context, l *link) {
	m.mu.Lock()
	if !time.Now().Before(m.nextDiscovery) {
		m.nextDiscovery = time.Now().Add(discoverEvery)
		go m.askForMembers(l)
	}
	known := m.home != nil
	m.mu.Unlock()
	if !known {
		select {
		case <-m.firstAsked:
		case <-ctx.Done():
		}
	}
}

func (m *members) askForMembers(l *link) {
	defer m.endFirstAsk()
	defer time.AfterFunc(firstPatience, m.endFirstAsk).Stop()
	status, err := l.status(lastPatience)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.nextDiscovery = time.Now().Add(discoverRetry)
		return
	}
	m.learn(status, l)
}

// status asks the member what it knows by itself.
func (l *link) status(timeout time.Duration) (*v1.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return v1.NewClusterServiceClient(l).Status(ctx, &v1.StatusRequest{Local: true})
}

// learn takes a member's word on the cluster, whose id a recovery changes, and on
// its members. The caller holds mu.
func (m *members) learn(status *v1.StatusResponse, from *link) {
	m.home, m.nextDiscovery = &witness{from.address, status.GetClusterId()}, time.Now().Add(discoverEvery)
	delete(m.unvetted, from.address)
	m.learned = nil
	for _, member := range status.GetMembers() {
		if m.admit(member.GetAddress(), from) {
			m.learned = append(m.learned, member.GetAddress())
		}
	}
	m.prune()
}

// admit makes a link to an address that another member named, and reports
// whether it is of use. The caller holds mu.
func (m *members) admit(address string, namedBy *link) bool {
	if m.closed.Load() || onlyThere(address, namedBy) || m.add(address) != nil {
		return false
	}
	delete(m.unvetted, address)
	return true
}

// onlyThere reports whether an address is another machine's loopback address. That
// means something else on this one, perhaps a different cluster.
func onlyThere(address string, namedBy *link) bool {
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
