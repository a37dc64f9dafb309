package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrMixedClusters matches the error of a call that had no effect because the
// addresses given to [New] lead to members of different clusters.
var ErrMixedClusters = errors.New("the addresses lead to different clusters")

var (
	errUnverified = status.Error(codes.Unavailable, "the member has not said which cluster it belongs to")
	errNoClaim    = errors.New("the member belongs to no cluster yet")
)

// A clusterCheck finds out whether calls may use a link's connection.
//
// It is bound to no call, or calls with short deadlines would never get past it.
// Dropping the link ends it.
type clusterCheck struct {
	began time.Time
	first bool // of its link
	done  chan struct{}
	err   error // set before done closes
}

func (c *clusterCheck) running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

// verdict waits for the check until it is as old as patience, so a hung member
// delays one round of attempts and not each.
func (c *clusterCheck) verdict(ctx context.Context, patience time.Duration) error {
	select {
	case <-c.done:
	case <-time.After(time.Until(c.began.Add(patience))):
	case <-ctx.Done():
	}
	if c.running() {
		return errUnverified
	}
	return c.err
}

// verify returns nil if calls may use l's connection.
func (m *members) verify(ctx context.Context, l *link, patience time.Duration) error {
	m.mu.Lock()
	if len(m.links) == 1 { // there is nobody to disagree with
		l.verifiedConnection.Store(l.connections.Load())
	}
	if l.verified() {
		m.mu.Unlock()
		return nil
	}
	c := m.startCheck(l)
	m.mu.Unlock()
	return c.verdict(ctx, patience)
}

// verifyLater is verify for links that this call can do without.
func (m *members) verifyLater(links []*link) {
	for _, l := range links {
		m.mu.Lock()
		m.checkIfDue(l)
		m.mu.Unlock()
	}
}

// checkIfDue starts a check unless l has just had one, so that a member
// that fails them is not asked with every call. The caller holds mu.
func (m *members) checkIfDue(l *link) {
	if l.check == nil || time.Since(l.check.began) >= discoverRetry {
		m.startCheck(l)
	}
}

// startCheck returns l's check that is under way, or a new one. The caller holds mu.
func (m *members) startCheck(l *link) *clusterCheck {
	if l.check == nil || !l.check.running() {
		c := &clusterCheck{began: time.Now(), first: l.check == nil, done: make(chan struct{})}
		l.check = c
		go func() {
			defer close(c.done)
			c.err = m.checkCluster(l)
		}()
	}
	return l.check
}

// checkCluster asks l's member for its cluster, and acts on the answer.
func (m *members) checkCluster(l *link) error {
	ctx, cancel := context.WithTimeout(context.Background(), lastPatience)
	defer cancel()
	claim, err := l.ask(ctx)
	if err != nil {
		if e, _ := decode(err); interrupted(e.Code) || judgeReason(e.Reason) == deferred {
			return errUnverified
		}
		claim.allowCalls() // such as for want of a certificate, which the call itself will report
		return nil
	}

	home := m.homeClaim()
	var agreeing []clusterClaim
	switch {
	case home.cluster == "":
		agreeing, err = m.checkGiven(claim)
	case claim.cluster == "":
		err = errNoClaim
	case claim.cluster != home.cluster:
		err = m.checkSuccessor(claim, home)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.home.cluster != home.cluster && m.home.cluster != claim.cluster:
		return errUnverified // another check has changed the question
	case err != nil && m.home.cluster == "":
		m.distrustAll()
	case err != nil:
		l.verifiedConnection.Store(0)
	default:
		m.accept(claim, agreeing)
	}
	return err
}

// checkGiven compares the first member to answer with the other given addresses,
// and returns those that agree.
func (m *members) checkGiven(first clusterClaim) (agreeing []clusterClaim, _ error) {
	patience := func(l *link) time.Duration {
		if first.lists(l.address) {
			return listedPatience
		}
		return unlistedPatience
	}
	others := m.others(givenMember, first.link)
	if m.assigned != nil && first.leader != "" {
		// A cluster with a leader is taken at its word on its own members. Asking them would take a connection each.
		others = slices.DeleteFunc(others, func(l *link) bool { return first.lists(l.address) })
	}
	for other := range askClusterIDs(others, patience, (*link).down) {
		switch {
		case other.cluster == first.cluster:
			agreeing = append(agreeing, other)
		case first.cluster == "":
			return nil, errNoClaim
		case other.cluster != "":
			return nil, mixedClusters(first, other)
		}
	}
	return agreeing, nil
}

// checkSuccessor returns nil if the client should move to the other cluster that a
// member names. A recovery, or a wipe of all members, leaves nobody in the old one.
// A wipe of one member does, and writes to that member would be lost to the rest.
func (m *members) checkSuccessor(claim, home clusterClaim) error {
	m.mu.Lock()
	unproven := m.unproven[claim.link.address]
	m.mu.Unlock()
	if unproven {
		return mixedClusters(home, claim)
	}
	// After an outage the others may be up, and their links not yet know it.
	patience, hopeless := func(*link) time.Duration { return redialPatience }, func(*link) bool { return false }
	for other := range askClusterIDs(m.others(anyMember, claim.link), patience, hopeless) {
		if other.cluster == home.cluster {
			return mixedClusters(other, claim)
		}
	}
	return nil
}

func mixedClusters(a, b clusterClaim) error {
	return fmt.Errorf("%w: %s belongs to cluster %s, and %s to cluster %s", ErrMixedClusters, a.link.address, a.cluster, b.link.address, b.cluster)
}

// accept makes a member's cluster the client's. The caller holds mu.
func (m *members) accept(claim clusterClaim, agreeing []clusterClaim) {
	moved := claim.cluster != m.home.cluster
	if moved {
		m.distrustAll()
		m.home = claim
	}
	for _, agreed := range append(agreeing, claim) {
		agreed.allowCalls()
		if agreed.cluster != "" {
			delete(m.unproven, agreed.link.address)
		}
	}
	// A member that has only just come back may list too few.
	if moved || m.discoveryDue() {
		m.learn(claim)
	}
}

// distrustAll makes every link need verifying again. The caller holds mu.
func (m *members) distrustAll() {
	for _, l := range m.links {
		l.verifiedConnection.Store(0)
	}
}

func (m *members) homeClaim() clusterClaim {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.home
}

func (m *members) others(r route, except *link) []*link {
	return slices.DeleteFunc(m.candidates(r), func(l *link) bool { return l.address == except.address })
}
