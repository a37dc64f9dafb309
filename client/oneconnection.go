package client

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/connectivity"

	"github.com/schedd-project/schedd/internal/wait"
)

const (
	// dialPatience is the longest that one member gets to answer before the next is dialed too. A member
	// that thousands are dialing is slow, and dialing the others too would only spread that.
	dialPatience = 4 * time.Second
	// idleTimeout closes a connection that carries no call or stream. It must outlast a handshake.
	idleTimeout = 10 * time.Second
	// A stream that has lost its member waits for the client's next call, but no longer than one to two times this.
	resumeWithin = 10 * time.Second
	// These bound how soon a call takes its member for hung.
	leastPatience = 500 * time.Millisecond
	mostPatience  = 8 * time.Second
	// busyPause is how often the client looks whether the calls have ended on a link that it is leaving.
	busyPause = 100 * time.Millisecond
)

// WithOneConnection is for a program that runs on thousands of machines, as an agent does. The
// client then keeps one connection, to a follower that it picks at random, and so costs the
// leader little. Each call takes one hop more.
//
// While that follower is down the client uses the leader, and it goes back within a minute of the
// follower's return. A stream whose member has gone resumes after the client's next call, or
// within 20 s, so that thousands do not connect at once. It is also those calls, such as
// heartbeats, that notice a member which hangs: [Client.Follow] alone takes 33 s.
func WithOneConnection() Option {
	return func(o *options) { o.oneConnection = true }
}

// An assignment says which member a client with one connection uses. members.mu guards it.
//
// Each follower has an equal share of such clients. The leader stands in for one that is down, and a
// new leader's clients go to the old. So no member has more than one share while only one is down.
type assignment struct {
	// These are addresses, or empty.
	own   string // the follower that the client belongs on
	inUse string // the member that it is on
	hung  string // one that it has left for hanging, since the last list of the members
	// nextAnswer is closed when a call is served. It is nil while no stream waits for that.
	nextAnswer chan struct{}
}

// reach is pick for a client with one connection. It dials one member after another, and returns
// nil if none of those that were not tried is of use.
func (m *members) reach(ctx context.Context, r route, tried []*link) *link {
	for {
		links := m.candidates(r)
		at := slices.IndexFunc(links, func(l *link) bool { return !slices.Contains(tried, l) && m.connect(ctx, l) })
		if at < 0 {
			return nil
		}
		l := links[at]
		// The first answer of a member says where the client belongs.
		if m.discover(ctx, l); m.candidates(r)[0] != links[0] {
			continue
		}
		m.mu.Lock()
		if current := m.links[m.assigned.inUse]; (r == toLeader || r == anyMember) && (current == nil || current.GetState() != connectivity.Ready || !current.verified()) {
			m.use(l)
		}
		m.mu.Unlock()
		return l
	}
}

// connect reports whether calls may use a link, which it dials if need be.
func (m *members) connect(ctx context.Context, l *link) bool {
	if expired(ctx) {
		return false
	}
	patience := dialPatience
	if deadline, limited := ctx.Deadline(); limited {
		// However many addresses are silent, as advertised ones are behind a firewall, the rest get their turn.
		patience = min(patience, time.Until(deadline)/4)
	}
	if !l.ready() {
		dialing, cancel := context.WithDeadline(ctx, l.dialed.Load().Add(patience))
		defer cancel()
		if l.awaitReady(dialing, l.down); !l.ready() {
			return false
		}
	}
	return l.verified() || m.verify(ctx, l, patience) == nil
}

// use makes l the link that is tried first. The caller holds mu.
func (m *members) use(l *link) {
	a := m.assigned
	if a.inUse == l.address || m.links[l.address] != l {
		return
	}
	first := a.inUse == "" && a.hung == ""
	a.inUse = l.address
	// At first the others were only asked for their cluster. Later they may have streams, unless
	// they are down, and would then dial again and again.
	m.disconnectOthers(func(other *link) bool { return first || other.GetState() != connectivity.Ready })
}

// disconnectOthers closes the unwanted links but the one in use. The caller holds mu.
func (m *members) disconnectOthers(unwanted func(*link) bool) {
	for address, l := range m.links {
		if address != m.assigned.inUse && l.GetState() != connectivity.Idle && unwanted(l) {
			m.replace(l)
		}
	}
}

// timedOut follows a call for the leader that ran out of time on l. A follower that cannot reach
// the leader passes every probe, so nothing else would make the client leave it.
func (m *members) timedOut(l *link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// After a second member it is more likely the leader that is slow, and every move adds to its work.
	if a := m.assigned; a != nil && a.hung == "" && a.inUse == l.address && l.address != m.leader {
		a.inUse, a.hung = "", l.address
	}
}

// answered follows a call that the leader has answered through l. The caller holds mu.
func (m *members) answered(l *link, retried bool) {
	if retried { // a first attempt may be on a link that the client has left since
		m.use(l)
	}
	if a := m.assigned; a.nextAnswer != nil {
		close(a.nextAnswer)
		a.nextAnswer = nil
	}
}

// assign sees that the client belongs on a follower, if there is one. It takes any at random,
// unless wanted is one. The caller holds mu.
func (m *members) assign(wanted ...string) {
	followers := slices.DeleteFunc(slices.Clone(m.learned), func(address string) bool { return address == m.leader })
	switch at := slices.IndexFunc(wanted, func(address string) bool { return slices.Contains(followers, address) }); {
	case at >= 0:
		m.assigned.own = wanted[at]
	case len(followers) > 0:
		m.assigned.own = followers[rand.N(len(followers))]
	default:
		m.assigned.own = ""
	}
}

// reassign follows a new list of the members. The caller holds mu.
func (m *members) reassign(leader string, before []string) {
	if slices.Contains(m.learned, leader) {
		m.setLeader(leader)
	}
	if before == nil && len(m.given) >= len(m.learned) {
		m.assign(m.recent) // it was picked at random, and is connected
	} else if !slices.Equal(before, m.learned) {
		m.assign() // afresh, so that a new member gets its share
	}
	m.assigned.hung = ""
	own := m.links[m.assigned.own]
	if own == nil || m.assigned.inUse == "" {
		return
	}
	for _, l := range m.links {
		if l != own && l.GetState() != connectivity.Idle {
			go m.returnTo(own)
			return
		}
	}
}

// returnTo moves the client and its streams to its own member, if that is well.
func (m *members) returnTo(own *link) {
	ctx, cancel := context.WithTimeout(context.Background(), firstPatience)
	defer cancel()
	own.awaitReady(ctx, own.down)
	claim, err := own.ask(ctx)

	m.mu.Lock()
	well := err == nil && claim.healthy && claim.cluster == m.home.cluster && m.links[own.address] == own
	if well {
		claim.allowCalls()
		m.assigned.inUse = own.address
	}
	m.mu.Unlock()

	// The call that made the client ask for the members is likely to be open still.
	for well && ctx.Err() == nil && slices.ContainsFunc(m.others(anyMember, own), (*link).busy) {
		wait.Sleep(ctx, busyPause)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// A link that is still busy has until next time.
	m.disconnectOthers(func(l *link) bool { return well && !l.busy() || l.down() })
}

// afterStream returns the links that count as tried, once a stream on l has ended.
func (m *members) afterStream(ctx context.Context, l *link, began time.Time, tried []*link) []*link {
	if m.assigned == nil || time.Since(began) < lastPause {
		return append(tried, l)
	}
	connection := l.connections.Load()
	m.mu.Lock()
	a := m.assigned
	if a.nextAnswer == nil {
		a.nextAnswer = make(chan struct{})
	}
	answer, moved := a.nextAnswer, m.links[a.inUse] != l
	m.mu.Unlock()
	// The member's other clients have lost it at the same moment. Their calls are spread in time.
	if !moved {
		select {
		case <-answer:
		case <-time.After(resumeWithin + rand.N(resumeWithin)):
		case <-m.done:
		case <-ctx.Done():
		}
	}
	if l.connections.Load() != connection {
		return nil // the member is back
	}
	return []*link{l}
}

// patienceFor returns how long a member may take to answer a probe during a call. A follower that
// hangs causes no election, which would renew every lease, so the call must leave it in time.
func (m *members) patienceFor(ctx context.Context) time.Duration {
	deadline, limited := ctx.Deadline()
	if m.assigned == nil || !limited || len(m.candidates(anyMember)) == 1 {
		return firstPatience
	}
	return min(max(time.Until(deadline)*2/5, leastPatience), mostPatience)
}
