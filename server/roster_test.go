package server

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/listener"
)

func (m *member) wipe() {
	m.shutDown()
	must(m.t, os.RemoveAll(m.config.DataDir))
}

func (m *member) awaitLog(text string) {
	m.t.Helper()
	eventually(m.t, m.config.Name+" logs "+text, func() bool { return strings.Contains(m.logs.String(), text) })
}

func (m *member) awaitPods(want ...string) {
	m.t.Helper()
	eventually(m.t, m.config.Name+" has the pods", func() bool { return slices.Equal(m.pods(true), want) })
}

// awaitExit waits until the member stops by itself, and returns why.
func (m *member) awaitExit(want string) error {
	m.t.Helper()
	select {
	case <-m.Done():
	case <-time.After(time.Minute):
		m.t.Fatalf("%s is still running", m.config.Name)
	}
	err := m.Close()
	m.Server = nil
	if err == nil || !strings.Contains(err.Error(), want) {
		m.t.Fatalf("%s stopped with %v, want %q", m.config.Name, err, want)
	}
	return err
}

func (m *member) awaitExpulsion(want string) {
	m.t.Helper()
	if err := m.awaitExit(want); !errors.Is(err, ErrNotMember) {
		m.t.Fatalf("%v is not ErrNotMember", err)
	}
}

func (m *member) awaitFounders() {
	m.t.Helper()
	eventually(m.t, m.config.Name+" knows the founders", func() bool {
		return !slices.Contains(slices.Collect(maps.Values(m.dir.Roster.Greeting().Founders)), "")
	})
}

func TestWipedMemberCannotElectALaggard(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		leader, followers := c.roles()
		wiped, laggard := followers[0], followers[1]
		name := wiped.config.Name
		laggard.awaitFounders()
		laggard.shutDown()
		leader.place("acknowledged")
		wiped.wipe()
		leader.shutDown()

		laggard.start()
		wiped.start()
		wiped.awaitExpulsion("schedctl cluster remove " + name)
		laggard.awaitLog("has a new data directory")
		_, err := laggard.Place(t.Context(), placeRequest("refused"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)

		t.Log("it stays out of a cluster that works, by either flag")
		leader.start()
		laggard.expectPods("acknowledged")
		wiped.start()
		wiped.awaitExpulsion("another data directory")
		wiped.wipe()
		wiped.config.Listen, wiped.config.Peers, wiped.config.Join = wiped.config.Peers[name], nil, []string{laggard.Addr()}
		wiped.expectRefusal(wiped.config, "run 'schedctl cluster remove "+name+"' and join again")

		t.Log("once removed, it joins under the same name and address, and then votes")
		laggard.removeMember(name)
		wiped.start()
		laggard.awaitVoters("a", "b", "c")
		wiped.awaitVoters("a", "b", "c")
		laggard.retry(func() error {
			r, err := laggard.admin().RemoveMember(t.Context(), &v1.RemoveMemberRequest{Name: name, Id: name})
			if err == nil && !slices.ContainsFunc(r.Members, func(m *v1.Member) bool { return strings.HasPrefix(m.Id, name+"/") }) {
				t.Errorf("removing the earlier %s again leaves %v, want the later one among them", name, r.Members)
			}
			return err
		})
		leader.shutDown()
		wiped.place("later")
		laggard.expectPods("acknowledged", "later")

		t.Log("a member that joined is refused too if it is wiped")
		leader.start()
		wiped.wipe()
		wiped.expectRefusal(wiped.config, "run 'schedctl cluster remove "+name+"' and join again")
	})
}

func TestWipedMajorityDoesNotOverwriteTheSurvivor(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		survivor, others := c.members[0], c.members[1:]
		survivor.place("kept")
		survivor.awaitPods("kept")
		survivor.awaitFounders()
		survivor.shutDown()
		for _, m := range others {
			m.wipe()
		}
		for _, m := range others {
			m.start()
		}
		others[0].addNode()
		fresh := names("new", 20)
		others[0].place(fresh...)

		survivor.start()
		survivor.awaitLog("member b has a new data directory")
		survivor.awaitLog("member c has a new data directory")
		_, err := survivor.Place(t.Context(), placeRequest("refused"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)
		survivor.awaitPods("kept")
		t.Log("nor does the survivor stop a cluster that has data of its own")
		others[1].expectPods(fresh...)
	})
}

// Its usual command line has neither --peers nor --join, and so founds a new cluster.
func TestWipedFounderOfAGrownClusterDoesNotServeAlone(t *testing.T) {
	simulate(t, func(t *world) {
		a := startAlone(t, Config{Name: "a"})
		a.config.Listen = t.freeAddress()
		a.shutDown()
		a.start()
		b, c := startJoiner("b", a, Config{}), startJoiner("c", a, Config{})
		b.awaitVoters("a", "b", "c")
		c.awaitVoters("a", "b", "c")
		a.wipe()
		a.start()
		a.awaitExpulsion("schedctl cluster remove a")

		t.Log("it stops even if it has taken a write by the time that an old member reaches it")
		b.shutDown()
		c.shutDown()
		a.start()
		a.addNode()
		b.start()
		a.awaitExpulsion("schedctl cluster remove a")

		t.Log("a cluster that has grown is not stopped by what is left of another")
		b.shutDown()
		logged := len(a.logs.String())
		a.start()
		startJoiner("d", a, Config{}).awaitVoters("a", "d")
		b.start()
		c.start()
		b.place("old")
		eventually(t, "it has been greeted", func() bool { return strings.Contains(a.logs.String()[logged:], "refused a connection") })
		a.place("new")
		a.expectPods("new")
	})
}

func TestARemovedMemberIsForgotten(t *testing.T) {
	simulate(t, func(t *world) {
		a := newMember(t, Config{Name: "a", Listen: "127.0.0.1:0"})
		var dialed atomic.Int32 // connections that a has made and not closed
		a.machine.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := t.machine.Dial(ctx, address)
			if err != nil {
				return nil, err
			}
			dialed.Add(1)
			return listener.OnClose(conn, sync.OnceFunc(func() { dialed.Add(-1) })), nil
		}
		a.start()
		b := startJoiner("b", a, Config{})
		a.awaitVoters("a", "b")
		b.awaitVoters("a", "b")
		id := b.dir.Roster.Self
		b.shutDown()
		b.config.Listen = t.freeAddress()
		b.start()

		// What a keeps of b: an address in its greeting, a gRPC client, and connections.
		var client *grpc.ClientConn
		kept := func() [3]bool {
			_, greets := a.dir.Roster.Greeting().Moved[id]
			return [3]bool{greets, client.GetState() != connectivity.Shutdown, dialed.Load() > 0}
		}
		eventually(t, "a leads b at its new address", func() bool {
			client, _ = a.pool.Conn(b.Addr())
			return a.tryTransfer("a")() == nil && a.report("b").GetReachable() && kept() == [3]bool{true, true, true}
		})
		a.removeMember("b")
		b.awaitExpulsion("b was removed")
		eventually(t, "a has forgotten b", func() bool { return kept() == [3]bool{} })
	})
}
