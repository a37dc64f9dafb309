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
	errUnvetted = status.Error(codes.Unavailable, "the member has not said which cluster it belongs to")
	errNoClaim  = errors.New("the member belongs to no cluster yet")
)

// An exam finds out whether calls may use a link's connection.
//
// It is bound to no call, or calls with short deadlines would never get past it.
// Dropping the link ends it.
type exam struct {
	began time.Time
	first bool // of its link
	done  chan struct{}
	err   error // set before done closes
}

func (e *exam) running() bool {
	select {
	case <-e.done:
		return false
	default:
		return true
	}
}

// verdict waits for the exam until it is as old as patience, so a hung member
// delays one round of attempts and not each.
func (e *exam) verdict(ctx context.Context, patience time.Duration) error {
	select {
	case <-e.done:
	case <-time.After(time.Until(e.began.Add(patience))):
	case <-ctx.Done():
	}
	if e.running() {
		return errUnvetted
	}
	return e.err
}

// vet returns nil if calls may use l's connection.
func (m *members) vet(ctx context.Context, l *link, patience time.Duration) error {
	m.mu.Lock()
	if len(m.links) == 1 { // there is nobody to disagree with
		l.vettedConnection.Store(l.connections.Load())
	}
	if l.vetted() {
		m.mu.Unlock()
		return nil
	}
	e := m.startExam(l)
	m.mu.Unlock()
	return e.verdict(ctx, patience)
}

// vetLater is vet for links that this call can do without.
func (m *members) vetLater(links []*link) {
	for _, l := range links {
		m.mu.Lock()
		m.examineNowAndThen(l)
		m.mu.Unlock()
	}
}

// examineNowAndThen starts an exam unless l has just had one, so that a member
// that fails them is not asked with every call. The caller holds mu.
func (m *members) examineNowAndThen(l *link) {
	if l.exam == nil || time.Since(l.exam.began) >= discoverRetry {
		m.startExam(l)
	}
}

// startExam returns l's exam that is under way, or a new one. The caller holds mu.
func (m *members) startExam(l *link) *exam {
	if l.exam == nil || !l.exam.running() {
		e := &exam{began: time.Now(), first: l.exam == nil, done: make(chan struct{})}
		l.exam = e
		go func() {
			defer close(e.done)
			e.err = m.examine(l)
		}()
	}
	return l.exam
}

// examine asks l's member for its cluster, and acts on the answer.
func (m *members) examine(l *link) error {
	ctx, cancel := context.WithTimeout(context.Background(), lastPatience)
	defer cancel()
	said, err := l.ask(ctx)
	if err != nil {
		if e, _ := decode(err); interrupted(e.Code) || judgeReason(e.Reason) == deferred {
			return errUnvetted
		}
		said.pass() // such as for want of a certificate, which the call itself will report
		return nil
	}

	home := m.homeWitness()
	var agreeing []witness
	switch {
	case home.cluster == "":
		agreeing, err = m.checkGiven(said)
	case said.cluster == "":
		err = errNoClaim
	case said.cluster != home.cluster:
		err = m.checkSuccessor(said, home)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.home.cluster != home.cluster && m.home.cluster != said.cluster:
		return errUnvetted // another exam has changed the question
	case err != nil && m.home.cluster == "":
		m.distrustAll()
	case err != nil:
		l.vettedConnection.Store(0)
	default:
		m.accept(said, agreeing)
	}
	return err
}

// checkGiven compares the first member to answer with the other given addresses,
// and returns those that agree.
func (m *members) checkGiven(first witness) (agreeing []witness, _ error) {
	patience := func(l *link) time.Duration {
		if first.lists(l.address) {
			return listedPatience
		}
		return unlistedPatience
	}
	for other := range rollCall(m.others(givenMember, first.link), patience, (*link).down) {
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
func (m *members) checkSuccessor(said, home witness) error {
	m.mu.Lock()
	unproven := m.unproven[said.link.address]
	m.mu.Unlock()
	if unproven {
		return mixedClusters(home, said)
	}
	// After an outage the others may be up, and their links not yet know it.
	patience, hopeless := func(*link) time.Duration { return redialPatience }, func(*link) bool { return false }
	for other := range rollCall(m.others(anyMember, said.link), patience, hopeless) {
		if other.cluster == home.cluster {
			return mixedClusters(other, said)
		}
	}
	return nil
}

func mixedClusters(a, b witness) error {
	return fmt.Errorf("%w: %s belongs to cluster %s, and %s to cluster %s", ErrMixedClusters, a.link.address, a.cluster, b.link.address, b.cluster)
}

// accept makes a member's cluster the client's. The caller holds mu.
func (m *members) accept(said witness, agreeing []witness) {
	moved := said.cluster != m.home.cluster
	if moved {
		m.distrustAll()
		m.home = said
	}
	for _, w := range append(agreeing, said) {
		w.pass()
		if w.cluster != "" {
			delete(m.unproven, w.link.address)
		}
	}
	// A member that has only just come back may list too few.
	if moved || m.discoveryDue() {
		m.learn(said)
	}
}

// distrustAll makes every link need vetting again. The caller holds mu.
func (m *members) distrustAll() {
	for _, l := range m.links {
		l.vettedConnection.Store(0)
	}
}

func (m *members) homeWitness() witness {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.home
}

func (m *members) others(r route, except *link) []*link {
	return slices.DeleteFunc(m.candidates(r), func(l *link) bool { return l.address == except.address })
}
