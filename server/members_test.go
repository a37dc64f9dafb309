package server

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/peers"
)

func (m *member) admin() v1.ClusterServiceClient { return v1.NewClusterServiceClient(m.conn) }

// newJoiner returns a member that joins through another when it is started.
func newJoiner(name string, through *member, config Config) *member {
	config.Name, config.Listen, config.Join = name, through.t.freeAddress(), []string{through.Addr()}
	return newMember(through.t, config)
}

func startJoiner(name string, through *member, config Config) *member {
	m := newJoiner(name, through, config)
	m.start()
	return m
}

func (m *member) awaitVoters(want ...string) {
	m.t.Helper()
	eventually(m.t, fmt.Sprint(m.config.Name, " has the voters ", want), func() bool {
		return m.node.Members().Voters().String() == strings.Join(want, ", ")
	})
}

func (m *member) report(name string) *v1.Member {
	m.t.Helper()
	members := m.status(false).Members
	if i := slices.IndexFunc(members, func(r *v1.Member) bool { return r.Name == name }); i >= 0 {
		return members[i]
	}
	return nil
}

// retryChange repeats a change that is refused while members still look dead.
func (m *member) retryChange(change func() error) {
	m.t.Helper()
	eventually(m.t, "a change is made", func() bool {
		err := change()
		switch reasonOf(err) {
		case v1.ErrorReason_ERROR_REASON_MEMBERSHIP, v1.ErrorReason_ERROR_REASON_NO_LEADER, v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN:
			return false
		}
		must(m.t, err)
		return true
	})
}

func (m *member) removeMember(name string) {
	m.t.Helper()
	request := &v1.RemoveMemberRequest{Name: name, Id: m.report(name).GetId()}
	m.retryChange(func() error {
		_, err := m.admin().RemoveMember(m.t.Context(), request)
		return err
	})
}

// expectFailure repeats a call until a leader answers it, which must be to refuse.
func (m *member) expectFailure(reason v1.ErrorReason, text string, call func() error) {
	m.t.Helper()
	var err error
	eventually(m.t, "a leader answers", func() bool {
		err = call()
		return reasonOf(err) != v1.ErrorReason_ERROR_REASON_NO_LEADER
	})
	if expectReason(m.t, err, reason); !strings.Contains(err.Error(), text) {
		m.t.Fatalf("got %v, want %q", err, text)
	}
}

func (m *member) tryRemove(name, id string) func() error {
	return func() error {
		_, err := m.admin().RemoveMember(m.t.Context(), &v1.RemoveMemberRequest{Name: name, Id: id})
		return err
	}
}

func (m *member) tryTransfer(to string) func() error {
	return func() error {
		_, err := m.admin().TransferLeadership(m.t.Context(), &v1.TransferLeadershipRequest{To: to})
		return err
	}
}

func (m *member) tryJoin(id, address string) func() error {
	return func() error {
		_, err := v1.NewMemberServiceClient(m.conn).Join(m.t.Context(), &v1.JoinRequest{Id: id, Address: address, FeatureLevel: raftfsm.FeatureLevel})
		return err
	}
}

const (
	refusedChange = v1.ErrorReason_ERROR_REASON_MEMBERSHIP
	notFound      = v1.ErrorReason_ERROR_REASON_NOT_FOUND
	invalid       = v1.ErrorReason_ERROR_REASON_INVALID
)

func TestClusterOfOneGrowsAndShrinks(t *testing.T) {
	simulate(t, func(t *world) {
		a := startAlone(t, Config{Name: "a", TrailingEntries: consensus.MinTrailingEntries})
		pods := names("p", 20)
		a.place(pods...)
		a.compactAway()
		a.shutDown()
		a.start() // on another port

		b := startJoiner("b", a, Config{})
		b.awaitVoters("a", "b")
		c := startJoiner("c", b, Config{})
		for _, m := range []*member{a, b, c} {
			m.awaitVoters("a", "b", "c")
			m.awaitPods(pods...)
			if got, want := m.status(true).ClusterId, a.status(true).ClusterId; got != want || len(got) != 16 {
				t.Errorf("%s is in cluster %q, and a in %q", m.config.Name, got, want)
			}
		}

		t.Log("the same flags serve for a restart, with nobody at the address to join")
		b.shutDown()
		c.shutDown()
		c.start()
		c.place("q")
		b.start()

		t.Log("the leader can be removed, and stops")
		b.retryChange(b.tryTransfer("a"))
		b.removeMember("a")
		a.awaitExpulsion("a was removed from the cluster")
		b.removeMember("c")
		c.awaitExpulsion("c was removed from the cluster")
		b.expectFailure(refusedChange, "only voter", b.tryRemove("b", ""))
		b.expectFailure(refusedChange, "only voter", b.tryTransfer(""))
		b.shutDown()
		b.start()
		b.expectPods(append(pods, "q")...)
	})
}

// AddVoter would count the newcomer at once, and a cluster of one would stop.
func TestNewMemberDoesNotCountUntilItHasCaughtUp(t *testing.T) {
	simulate(t, func(t *world) {
		a := startAlone(t, Config{Name: "a"})
		b := newJoiner("b", a, Config{})
		for range 2 {
			must(t, a.tryJoin("b/cutshort", b.config.Listen)())
		}
		a.place("p")
		if r := a.report("b"); r.Voter || r.Reachable || len(a.node.Members()) != 2 {
			t.Fatalf("a member that never came is %v", r)
		}
		a.expectFailure(refusedChange, "cannot lead yet", a.tryTransfer("b"))
		a.expectFailure(refusedChange, "has a member named b", a.tryJoin("b/other", t.freeAddress()))
		a.expectFailure(refusedChange, "has a member named a", a.tryJoin("a/other", a.Addr()))
		a.expectFailure(refusedChange, "member b has the address", a.tryJoin("c/other", b.config.Listen))
		a.expectFailure(invalid, "NAME/DIRECTORY", a.tryJoin("c", t.freeAddress()))
		a.expectFailure(invalid, "HOST:PORT", a.tryJoin("c/other", "nowhere"))

		t.Log("a second try replaces what the first left behind")
		b.start()
		b.awaitVoters("a", "b")
		b.awaitPods("p")
	})
}

func TestMemberThatLagsIsNotPromoted(t *testing.T) {
	simulate(t, func(t *world) {
		a, reachable := newMember(t, Config{Name: "a", Listen: "127.0.0.1:0", ElectionTimeout: time.Minute}), make(chan struct{})
		a.machine.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			<-reachable // the newcomer gets no entry until it is unable to apply any
			return t.machine.Dial(ctx, address)
		}
		a.start()
		a.addNode()
		time.Sleep(2 * DefaultElectionTimeout) // the leader measures against the round before
		b := startJoiner("b", a, Config{ElectionTimeout: time.Minute})
		release := b.lockState()
		close(reachable)
		a.place("p")
		eventually(t, "it answers", func() bool { return peers.Works(a.report("b")) })
		time.Sleep(20 * DefaultElectionTimeout) // the leader looks in every round
		if r := a.report("b"); r.Voter || r.Lag == 0 {
			t.Fatalf("a member that applies nothing is %v", r)
		}
		release()
		a.awaitVoters("a", "b")
	})
}

// Raft refuses a snapshot after a change of members, until its FSM has seen an entry.
func TestSnapshotRightAfterAChangeOfMembers(t *testing.T) {
	simulate(t, func(t *world) {
		a := startAlone(t, Config{Name: "a"})
		must(t, a.tryJoin("b/absent", t.freeAddress())())
		must(t, a.node.TakeSnapshot())
		a.shutDown()
		a.start()
		if a.report("b") == nil {
			t.Error("the snapshot lacks the new member")
		}
	})
}

func TestRemoveKeepsAMajority(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		leader, followers := c.roles()
		live, dead := followers[0], followers[1]
		dead.shutDown()
		for _, m := range []*member{leader, live} {
			live.expectFailure(refusedChange, "would need 2 of", live.tryRemove(m.config.Name, ""))
		}
		live.expectFailure(refusedChange, "unreachable", live.tryTransfer(dead.config.Name))
		live.expectFailure(notFound, "the members are a, b, c", live.tryRemove("z", ""))
		live.expectFailure(notFound, "the members are a, b, c", live.tryTransfer("z"))
		live.expectFailure(invalid, "not a member name", live.tryRemove("", ""))
		live.expectFailure(invalid, "is not that of", live.tryRemove("a", "b"))

		t.Log("a member that was removed while it was down finds out, and disturbs nobody")
		name := dead.config.Name
		live.removeMember(name)
		successor := startJoiner(name, live, Config{})
		live.awaitVoters("a", "b", "c")
		dead.start()
		dead.awaitExpulsion("was removed")

		t.Log("a late retry of the removal spares the new member of that name")
		live.retry(live.tryRemove(name, name))
		successor.place("p")
		if got := live.report(name); !got.GetVoter() || got.GetAddress() != successor.Addr() {
			t.Errorf("the successor is %v", got)
		}
	})
}

func TestTransfer(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		for _, to := range []string{"a", "b", "b", "c", ""} {
			before, followers := c.roles()
			var response *v1.TransferLeadershipResponse
			followers[0].retryChange(func() (err error) {
				response, err = followers[0].admin().TransferLeadership(t.Context(), &v1.TransferLeadershipRequest{To: to})
				return err
			})
			after, _ := c.roles()
			if got := after.config.Name; got != response.Leader || got != to && to != "" || to == "" && after == before {
				t.Fatalf("from %s to %q: %s leads, and the answer is %v", before.config.Name, to, got, response)
			}
		}
	})
}

func (m *member) awaitAddresses(want map[string]string) {
	m.t.Helper()
	eventually(m.t, m.config.Name+" has the new addresses", func() bool {
		known := map[string]string{}
		for _, other := range m.status(true).Members {
			known[other.Name] = other.Address
		}
		return maps.Equal(known, want)
	})
}

func TestChangedAddresses(t *testing.T) {
	simulate(t, func(t *world) {
		trio := startTrio(t, Config{})
		a, b, c := trio.members[0], trio.members[1], trio.members[2]
		peers, vacated := maps.Clone(a.config.Peers), b.Addr()
		move := func(m *member) {
			m.shutDown()
			peers[m.config.Name] = t.freeAddress()
			m.config.Peers, m.config.Listen = nil, peers[m.config.Name]
			m.start()
		}

		t.Log("one member moves, while the majority depends on it")
		c.shutDown()
		move(b)
		a.place("p")
		a.awaitAddresses(peers)

		t.Log("two that moved while the other was down find each other through the third")
		b.shutDown()
		a.shutDown()
		a.start()
		move(c)
		c.awaitAddresses(peers)
		a.shutDown()
		b.start()
		b.place("q")

		t.Log("all move at once")
		b.shutDown()
		c.shutDown()
		moved := map[string]string{"a": t.freeAddress(), "b": t.freeAddress(), "c": t.freeAddress()}
		for _, m := range trio.members {
			m.config.Peers, m.config.Listen = moved, ""
			m.start()
		}
		a.place("r")

		t.Log("a newcomer takes an address that was left, and learns where all are")
		d := newJoiner("d", a, Config{})
		d.config.Listen = vacated
		d.start()
		peers = maps.Clone(moved)
		peers["d"] = vacated
		for _, m := range append(trio.members, d) {
			m.awaitAddresses(peers)
			m.awaitPods("p", "q", "r")
			m.awaitVoters("a", "b", "c", "d")
		}
	})
}

func TestJoinWithNobodyThereLeavesNoMember(t *testing.T) {
	simulate(t, func(t *world) {
		m := newMember(t, Config{Name: "b", Listen: t.freeAddress(), Join: []string{t.freeAddress()}})
		m.expectRefusal(m.config, "no leader answered")
		if exists(m.path(datadir.LogFile)) {
			t.Error("it has a log")
		}
	})
}

func TestStatusSaysWhyAMemberIsUnreachable(t *testing.T) {
	simulate(t, func(t *world) {
		a, stranger := startAlone(t, Config{Name: "a"}), startAlone(t, Config{Name: "stranger"})
		a.retry(a.tryJoin("b/absent", stranger.Addr()))
		a.retry(a.tryJoin("c/absent", t.freeAddress()))
		for name, why := range map[string]string{"b": "belongs to another cluster", "c": "refused"} {
			eventually(t, "the status of "+name+" says "+why, func() bool {
				r := a.report(name)
				return !r.Reachable && strings.Contains(r.Problem, why)
			})
		}
	})
}

// Raft's third try at a member that takes no entries blocks, and until it ends
// the leader refuses every write.
func TestATransferToAMemberThatDiesLeavesTheLeaderWorking(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		leader.addNode()
		to, _ := leader.node.Members().Named(followers[0].cfg.Name)
		followers[0].shutDown()
		leader.place("before")
		if err := leader.services.Membership.Transfer(t.Context(), to); err == nil {
			t.Fatal("a member that is down took over")
		}
		leader.place("after")
	})
}
