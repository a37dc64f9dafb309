//go:build unix

package harness

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
)

// logLines is how much of each member's log a failed test prints.
const logLines = 150

// A Cluster is a set of members that have each other as peers.
type Cluster struct {
	// Members are named a, b, c and so on.
	Members []*Member

	tb testing.TB
}

// StartCluster starts the members, each with the extra flags, and waits until
// they agree on a leader.
func StartCluster(tb testing.TB, members int, flags ...string) *Cluster {
	tb.Helper()
	c := NewCluster(tb, members, flags...)
	for _, m := range c.Members {
		m.Start()
	}
	c.Leader()
	return c
}

// NewCluster is like StartCluster but starts no member.
func NewCluster(tb testing.TB, members int, flags ...string) *Cluster {
	tb.Helper()
	if err := buildSchedd(); err != nil {
		tb.Fatal(err)
	}
	c := &Cluster{tb: tb}
	dir := tb.TempDir()
	var peers []string
	for i := range members {
		name := string(rune('a' + i))
		m := &Member{
			Name:    name,
			Address: FreeAddress(tb),
			DataDir: filepath.Join(dir, name),
			tb:      tb,
			logPath: filepath.Join(dir, name+".log"),
		}
		c.Members = append(c.Members, m)
		peers = append(peers, m.Name+"="+m.Address)
	}
	for _, m := range c.Members {
		m.args = append([]string{
			"--name", m.Name, "--data-dir", m.DataDir, "--listen", m.Address, "--peers", strings.Join(peers, ","),
		}, flags...)
	}
	tb.Cleanup(c.finish)
	return c
}

func (c *Cluster) finish() {
	for _, m := range c.Members {
		m.finish()
	}
	if !c.tb.Failed() {
		return
	}
	for _, m := range c.Members {
		lines := strings.Split(m.Log(), "\n")
		tail := lines[max(0, len(lines)-logLines):]
		c.tb.Logf("end of the log of member %s (%s):\n%s", m.Name, m.Address, strings.Join(tail, "\n"))
	}
}

// Addresses returns the address of every member, running or not.
func (c *Cluster) Addresses() []string {
	addresses := make([]string, len(c.Members))
	for i, m := range c.Members {
		addresses[i] = m.Address
	}
	return addresses
}

// Client returns a client that is given every member. It closes with the test.
func (c *Cluster) Client(opts ...client.Option) *client.Client {
	c.tb.Helper()
	return NewClient(c.tb, c.Addresses(), opts...)
}

// NewClient returns a client that closes with the test.
func NewClient(tb testing.TB, servers []string, opts ...client.Option) *client.Client {
	tb.Helper()
	c, err := client.New(servers, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = c.Close() })
	return c
}

// Others returns every member but m.
func (c *Cluster) Others(m *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(other *Member) bool { return other == m })
}

// Leader waits until the members that are neither stopped nor paused all name
// the same one of them as leader, and returns it.
func (c *Cluster) Leader() *Member {
	c.tb.Helper()
	var leader *Member
	Eventually(c.tb, "a leader", func() (err error) {
		leader, err = c.agreedLeader()
		return err
	})
	return leader
}

func (c *Cluster) agreedLeader() (*Member, error) {
	var leader *Member
	var named []string
	for _, m := range c.Members {
		if m.process == nil || m.paused {
			continue
		}
		if m.process.hasExited() {
			c.tb.Fatalf("member %s is gone while waiting for a leader", m.Name)
		}
		view, err := m.view(5 * time.Second)
		if err != nil {
			return nil, err
		}
		named = append(named, view.GetLeader())
		if view.GetLeader() == m.Name {
			leader = m
		}
	}
	if len(named) == 0 {
		return nil, errors.New("no member is running")
	}
	if leader == nil || slices.ContainsFunc(named, func(name string) bool { return name != leader.Name }) {
		return nil, fmt.Errorf("the running members name %q", named)
	}
	return leader, nil
}
