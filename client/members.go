package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A route says which members may get a request.
type route int

const (
	toLeader    route = iota // any, since they all forward; the leader is best
	anyMember                // any, and each answers from its own state
	givenMember              // the caller chose whose state is to answer
	aboutMember              // the same, and the answer says which cluster that member is in
)

// members holds the links to a cluster and knows which to try first.
type members struct {
	options
	given  []string      // immutable
	closed atomic.Bool   // set under mu
	done   chan struct{} // closed then
	// assigned is nil unless the client keeps one connection.
	assigned *assignment

	mu            sync.Mutex
	links         map[string]*link // the given members, the learned ones and the leader
	learned       []string         // the members that one of them last listed
	leader        string           // the last known; "" at first
	recent        string           // the given member that last served a call
	home          clusterClaim     // of the client's cluster; empty until a member names one
	unproven      map[string]bool  // the given addresses that were never known to be in it
	nextDiscovery time.Time
	added         chan struct{} // closed and replaced when links gains an address
}

func newMembers(servers []string, o options) (*members, error) {
	if len(servers) == 0 {
		return nil, errors.New("no server address: give the HOST:PORT of at least one member")
	}
	m := &members{options: o, links: map[string]*link{}, recent: servers[0], unproven: map[string]bool{}, added: make(chan struct{}), done: make(chan struct{})}
	for _, address := range servers {
		if err := m.add(address); err != nil {
			m.close()
			return nil, fmt.Errorf("server address %q: %w", address, err)
		}
		if !slices.Contains(m.given, address) {
			m.given = append(m.given, address)
		}
		m.unproven[address] = true
	}
	if o.oneConnection {
		rand.Shuffle(len(m.given), func(i, j int) { m.given[i], m.given[j] = m.given[j], m.given[i] })
		m.assigned, m.recent = &assignment{}, m.given[0]
	}
	return m, nil
}

// add makes sure that there is a link to address.
func (m *members) add(address string) error {
	if m.links[address] != nil {
		return nil
	}
	if err := checkAddress(address); err != nil {
		return err
	}
	l, err := newLink(address, m.options)
	if err != nil {
		return err
	}
	m.links[address] = l
	close(m.added)
	m.added = make(chan struct{})
	return nil
}

// nextAddition returns a channel that is closed once there is a link to a new address.
func (m *members) nextAddition() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.added
}

// candidates returns the links that a request may use, best first.
func (m *members) candidates(r route) []*link {
	m.mu.Lock()
	defer m.mu.Unlock()
	links := make([]*link, 0, len(m.links))
	offer := func(address string) {
		if l := m.links[address]; l != nil && !slices.Contains(links, l) {
			links = append(links, l)
		}
	}
	if a := m.assigned; a != nil && (r == toLeader || r == anyMember) {
		offer(a.inUse)
		for _, address := range slices.Concat([]string{a.own, m.leader}, m.given, m.learned) {
			if address != a.hung {
				offer(address)
			}
		}
	}
	if r == toLeader {
		offer(m.leader)
	}
	offer(m.recent)
	for _, address := range m.given {
		offer(address)
	}
	if r == toLeader || r == anyMember {
		for _, address := range m.learned {
			offer(address)
		}
		offer(m.leader)
	}
	return links
}

// pick returns the best connected link that is verified and not among tried, or nil
// if there is none for now. While none is connected it waits, and may fail with
// ErrUnreachable. It fails with ErrMixedClusters if the given addresses disagree at
// first, or later if all are down but those of another cluster.
//
// Nothing is sent on a link that is still connecting. So a member that is down
// or hung costs no time, and never makes an outcome unknown.
func (m *members) pick(ctx context.Context, r route, tried []*link) (*link, error) {
	if m.assigned != nil && !m.closed.Load() {
		if l := m.reach(ctx, r, tried); l != nil {
			return l, nil
		}
	}
	waiting := ctx
	for first := true; !m.closed.Load(); first = false {
		added := m.nextAddition()
		links := m.candidates(r)
		if l, connected, err := m.best(ctx, r, links, tried); connected {
			return l, err
		}
		if first && m.connectTimeout > 0 {
			var cancel context.CancelFunc
			waiting, cancel = context.WithTimeout(ctx, m.connectTimeout)
			defer cancel()
		}
		if waiting.Err() != nil || allRefused(links) {
			return nil, unreachable(links)
		}
		awaitAny(waiting, links, added)
	}
	return nil, errClosed
}

// best is pick among the links that are connected, and reports whether any is.
func (m *members) best(ctx context.Context, r route, links, tried []*link) (_ *link, connected bool, _ error) {
	var unconnected, unverified []*link
	for _, l := range links {
		switch {
		case !l.ready():
			unconnected = append(unconnected, l)
		case slices.Contains(tried, l):
			connected = true
		case l.verified(), r == aboutMember && len(m.given) == 1:
			// Verifying a hung member takes time that a call with a short deadline lacks.
			m.verifyLater(unverified)
			m.discover(ctx, l)
			return l, true, nil
		default:
			unverified = append(unverified, l)
		}
	}

	patience := firstPatience
	if connected {
		patience = listedPatience // a member that was tried may have a leader by then
	}
	var mixed error
	for _, l := range unverified {
		switch err := m.verify(ctx, l, patience); {
		case err == nil, r == aboutMember && errors.Is(err, errNoClaim):
			m.discover(ctx, l)
			return l, true, nil
		case !errors.Is(err, ErrMixedClusters):
			connected = true
		case m.homeClaim().cluster == "":
			// The other side may not wait long enough to hear this address.
			return nil, true, err
		default:
			mixed = err
		}
	}
	// Verifying takes time, in which a link that was down may have come up.
	if connected || mixed != nil && slices.ContainsFunc(unconnected, func(l *link) bool { return !l.down() }) {
		return nil, true, nil
	}
	return nil, mixed != nil, mixed
}

func allRefused(links []*link) bool {
	return !slices.ContainsFunc(links, func(l *link) bool { return !l.refused() })
}

// awaitAny returns once ctx ends, added is closed, one of links is connected or dropped, or all are refused.
func awaitAny(ctx context.Context, links []*link, added <-chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var wg sync.WaitGroup
	for _, l := range links {
		wg.Go(func() {
			l.awaitReady(ctx, func() bool { return allRefused(links) })
			cancel()
		})
	}
	select {
	case <-added:
		cancel()
	case <-ctx.Done():
	}
	wg.Wait()
}

func unreachable(links []*link) error {
	troubles := make([]string, len(links))
	for i, l := range links {
		troubles[i] = l.address + ": " + l.trouble()
	}
	if slices.ContainsFunc(links, (*link).refused) {
		return fmt.Errorf("%w: %w (%s)", ErrUnreachable, ErrHandshake, strings.Join(troubles, "; "))
	}
	return fmt.Errorf("%w (%s)", ErrUnreachable, strings.Join(troubles, "; "))
}

// served records that l served a call, and which leader answered it, if any. retried says that
// an earlier attempt had failed at a member.
func (m *members) served(l *link, leader string, retried bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.given, l.address) {
		m.recent = l.address
	}
	if leader != "" && leader != m.leader && m.admit(leader, l) {
		m.setLeader(leader)
		m.prune()
	}
	if m.assigned != nil && leader != "" {
		m.answered(l, retried)
	}
}

// setLeader takes an address that has a link. The caller holds mu.
func (m *members) setLeader(leader string) {
	former := m.leader
	if m.leader = leader; m.assigned != nil {
		m.assign(m.assigned.own, former)
	}
}

// replaceIfHung drops the link to a hung member, which sends all its calls
// elsewhere. The new link is not picked until the member completes a handshake.
func (m *members) replaceIfHung(l *link, since uint64, patience time.Duration) {
	if !l.hangs(since, patience) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.assigned; a != nil && m.links[a.inUse] == l {
		a.inUse, a.hung = "", l.address
	}
	m.replace(l)
}

// replace drops a link for one that has yet to connect. The caller holds mu.
func (m *members) replace(l *link) {
	if m.links[l.address] != l || m.closed.Load() {
		return
	}
	if fresh, err := newLink(l.address, m.options); err == nil {
		m.links[l.address] = fresh
		l.drop()
	}
}

func (m *members) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed.Swap(true) {
		close(m.done)
	}
	for _, l := range m.links {
		l.drop()
	}
}
