package server

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const crowdSize = 24

// A crowd is clients with one connection each, which beat and watch as agents do.
type crowd struct {
	*trio
	// seen counts the pods that their watches have shown, and lost the times that a node was.
	seen, lost atomic.Int32
	rounds     int32
}

// A lossyConn drops what is written while silent says so.
type lossyConn struct {
	net.Conn
	silent func() bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if c.silent() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *trio) isIsolated(address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isolated == address
}

func startCrowd(t *world, c *trio, ttl time.Duration) *crowd {
	direct := map[string]string{}
	for _, m := range c.members {
		direct[m.Addr()] = m.Addr()
	}
	return startCrowdBehind(t, c, ttl, direct)
}

// startCrowdBehind gives the clients the keys of routes, which lead to members. Other addresses are silent.
func startCrowdBehind(t *world, c *trio, ttl time.Duration, routes map[string]string) *crowd {
	all := &crowd{trio: c}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, name := range names("node", crowdSize) {
		dial := grpc.WithContextDialer(func(ctx context.Context, to string) (net.Conn, error) {
			if routes[to] == "" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			conn, err := t.machine.Dial(ctx, routes[to])
			return &lossyConn{conn, func() bool { return c.isIsolated(routes[to]) }}, err
		})
		agent, err := client.New(slices.Collect(maps.Keys(routes)), client.WithOneConnection(), client.WithDialOptions(dial))
		must(t, err)
		t.Cleanup(func() { _ = agent.Close() })
		c.members[0].addNodesWithTTL(ttl, name)
		running.Go(func() { _ = agent.KeepNode(ctx, name) })
		running.Go(func() {
			for changes, err := range agent.Follow(ctx, &v1.WatchRequest{Node: name}) {
				if err != nil && ctx.Err() == nil {
					t.Error(err)
				}
				for _, e := range changes.GetEvents() {
					if e.GetPod() != nil {
						all.seen.Add(1)
					} else if e.GetNode().GetStatus().GetLost() {
						all.lost.Add(1)
					}
				}
			}
		})
	}
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return all
}

// expect waits until the members serve so many of the crowd, and then sends each a pod.
func (c *crowd) expect(want map[*member]int) {
	c.t.Helper()
	eventually(c.t, "the agents are where they belong", func() bool {
		for m, agents := range want {
			// The test and each other member may have a connection too.
			if extra := m.gauge("connections") - agents; m.gauge("watchers") != agents || extra < 0 || extra > 3 {
				return false
			}
		}
		return true
	})
	leader, _ := c.roles()
	c.rounds++
	for _, name := range names("node", crowdSize) {
		leader.placePods(&v1.Pod{Name: name + "-" + strconv.Itoa(int(c.rounds)), Node: name, Adopt: true, Spec: &v1.PodSpec{}})
	}
	eventually(c.t, "each has seen its pod", func() bool { return c.seen.Load() == c.rounds*crowdSize })
	if lost := c.lost.Load(); lost > 0 {
		c.t.Fatalf("%d nodes were lost", lost)
	}
}

// shares returns how many of the crowd each of two followers serves.
func (c *crowd) shares(followers []*member) (first, second int) {
	c.t.Helper()
	eventually(c.t, "the followers have every watch", func() bool {
		first, second = followers[0].gauge("watchers"), followers[1].gauge("watchers")
		return first+second == crowdSize
	})
	if first == 0 || second == 0 { // by chance, once in eight million
		c.t.Fatalf("the followers have %d and %d", first, second)
	}
	return first, second
}

func TestAgentsKeepOneConnectionToAFollower(t *testing.T) {
	simulate(t, func(t *world) {
		c := startCrowd(t, startTrio(t, Config{}), 15*time.Second)
		leader, followers := c.roles()
		a, b := followers[0], followers[1]
		onA, onB := c.shares(followers)
		c.expect(map[*member]int{leader: 0, a: onA, b: onB})

		t.Log("the leader stands in for a follower, until that is back")
		a.shutDown()
		c.expect(map[*member]int{leader: onA, b: onB})
		a.start()
		c.expect(map[*member]int{leader: 0, a: onA, b: onB})

		t.Log("the new leader's agents go to the old one")
		leader.shutDown()
		next, _ := c.roles()
		want := map[*member]int{a: onA, b: onB}
		time.Sleep(time.Minute + 10*time.Second)
		c.expect(want)
		leader.start()
		want[leader], want[next] = want[next], 0
		c.expect(want)
	})
}

// No election renews the leases, so the agents must leave within their ttl.
func TestAgentsLeaveAFollowerThatFallsSilent(t *testing.T) {
	for _, ttl := range []time.Duration{3 * time.Second, 15 * time.Second} {
		t.Run(ttl.String(), func(t *testing.T) {
			simulate(t, func(t *world) {
				c := startCrowd(t, startTrio(t, Config{}), ttl)
				leader, followers := c.roles()
				onA, onB := c.shares(followers)
				c.isolate(followers[0])
				time.Sleep(2 * ttl)
				c.heal()
				c.expect(map[*member]int{leader: 0, followers[0]: onA, followers[1]: onB})
			})
		})
	}
}

// expectNoneLost also fails after an election, which would have renewed every lease.
func expectNoneLost(t *world, leader *member, term uint64) {
	t.Helper()
	if lost := strings.Count(leader.logs.String(), `msg="node lost"`); lost > 0 {
		t.Errorf("%d nodes were lost", lost)
	}
	if now := leader.node.Term(); now != term {
		t.Errorf("the term went from %d to %d", term, now)
	}
}

func TestAgentsLeaveAFollowerThatCannotForward(t *testing.T) {
	// KeepNode reads its node again after 30 s.
	for next, after := range map[string]time.Duration{"a heartbeat": time.Second, "a read": 27 * time.Second} {
		t.Run(next, func(t *testing.T) {
			simulate(t, func(t *world) {
				c := newTrio(t, Config{})
				var cutOff atomic.Pointer[member]
				for _, m := range c.members {
					dial := m.machine.Dial
					m.machine.Dial = func(ctx context.Context, to string) (net.Conn, error) {
						conn, err := dial(ctx, to)
						return &lossyConn{conn, func() bool { return cutOff.Load() == m }}, err
					}
				}
				c.start()
				leader, followers := c.roles()
				term := leader.node.Term()
				startCrowd(t, c, 15*time.Second).shares(followers)
				time.Sleep(after)
				// The leader has dialed Raft's connections, so they stay well.
				cutOff.Store(followers[0])
				time.Sleep(90 * time.Second) // in which the agents try it again
				expectNoneLost(t, leader, term)
			})
		})
	}
}

func TestAgentsBehindAFirewallLeaveOneSilentFollowerAfterAnother(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		leader, followers := c.roles()
		term, routes := leader.node.Term(), map[string]string{}
		for _, m := range c.members {
			routes[t.freeAddress()] = m.Addr()
		}
		startCrowdBehind(t, c, 15*time.Second, routes)
		time.Sleep(10 * time.Second)
		for _, m := range followers {
			time.Sleep(5 * time.Second)
			c.isolate(m)
			time.Sleep(17 * time.Second)
			c.heal()
			expectNoneLost(t, leader, term)
		}
	})
}

func TestGoingBackToAFollowerCutsOffNoStream(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		agent, err := client.New([]string{leader.Addr()}, client.WithOneConnection(), client.WithDialOptions(grpc.WithContextDialer(t.machine.Dial)))
		must(t, err)
		defer agent.Close()
		watch := func() grpc.ServerStreamingClient[v1.WatchResponse] {
			stream, err := agent.Watch(t.Context(), &v1.WatchRequest{})
			must(t, err)
			_, err = stream.Recv()
			must(t, err)
			return stream
		}
		watch()
		own := followers[followers[1].gauge("watchers")]
		own.shutDown()
		time.Sleep(time.Second)
		watch()
		own.start()
		eventually(t, "the client is back", func() bool {
			time.Sleep(time.Second)
			_, err := agent.Heartbeat(t.Context(), &v1.HeartbeatRequest{Nodes: []string{"n1"}})
			return err == nil && own.callsOf("Heartbeat") > 0
		})
		time.Sleep(10 * time.Second)
		if open := leader.gauge("watchers"); open != 1 {
			t.Errorf("the leader has %d streams", open)
		}
	})
}
