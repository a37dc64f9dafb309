//go:build linux

package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

var (
	debugLog = flag.Bool("debug", false, "keep Raft's own log lines too")
	keepIn   = flag.String("keep", defaultRunsDir(), "the directory for the files of runs; those of one that fails stay there")
)

const (
	callersHost = "callers"
	// patience is how long a cluster may take to recover, in simulated time.
	patience = time.Minute
)

// wrongState matches what a member logs when its state differs from another's, or may.
// It would be healed, but no fault here can cause it, so it is the trace of a bug.
var wrongState = regexp.MustCompile(`kind=diverged|kind=members_differ|records differ|was decided on revision|cannot apply log entry.*(exist|missing|unknown)|panic|cannot be rebuilt`)

// A cluster is members on one network, inside a bubble of simulated time.
type cluster struct {
	t       *testing.T
	rng     *rand.Rand
	dir     string
	log     *runLog
	network *network
	members []*member
	added   int
	// snapshotEntries is every member's setting.
	snapshotEntries uint64
	client          *client.Client
	processes       sync.WaitGroup
	cleanups        []func()

	mu      sync.Mutex
	failure error
}

// simulate runs a test on a new cluster of three, which it must start.
func simulate(t *testing.T, rng *rand.Rand, snapshotEntries uint64, test func(*cluster)) {
	t.Helper()
	dir := runDir(t)
	file, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	defer func() {
		// Raft never resolves some futures once it is shut down, and synctest objects to
		// the goroutines that wait for them. A process would simply exit.
		if p := recover(); p != nil && !strings.Contains(fmt.Sprint(p), "main bubble goroutine has exited") {
			panic(p)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, rng: rng, dir: dir, network: newNetwork(rng), snapshotEntries: snapshotEntries}
		c.log = &runLog{began: time.Now(), level: slog.LevelInfo, file: file, counts: map[string]int{}, watch: func(line string) {
			if wrongState.MatchString(line) {
				c.fail(errors.New("a member's state went wrong: " + line))
			}
		}}
		if *debugLog {
			c.log.level = slog.LevelDebug
		}
		t.Cleanup(c.close)
		peers := map[string]string{}
		for range 3 {
			m := c.add()
			peers[m.name], m.config.Peers = m.address, peers
		}
		c.reconnect()
		test(c)
	})
}

// runDir outlives a run that fails.
func runDir(t *testing.T) string {
	dir, err := os.MkdirTemp(*keepIn, "schedd-sim-")
	if err != nil {
		t.Fatalf("%v; choose another place with -keep", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log, the history and the members' files are kept in %s", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	return dir
}

// defaultRunsDir is in memory if there is room, since bbolt's syncs are real.
func defaultRunsDir() string {
	const memory, needed = "/dev/shm", 1 << 30
	var space unix.Statfs_t
	if unix.Statfs(memory, &space) != nil || space.Bavail*uint64(space.Bsize) < needed || unix.Access(memory, unix.W_OK) != nil {
		return os.TempDir()
	}
	return memory
}

func (c *cluster) close() {
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	_ = c.client.Close()
	for _, m := range c.members {
		m.kill()
	}
	c.processes.Wait()
	if c.failure != nil {
		c.t.Error(c.failure)
	}
}

// fail keeps the first failure. Any goroutine may call it.
func (c *cluster) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure == nil {
		c.failure = err
	}
}

func (c *cluster) failed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure != nil || c.t.Failed()
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(c.log.printf("FAILED: %v", err))
	}
}

// add returns a member that has yet to be started.
func (c *cluster) add() *member {
	name := string(rune('a' + c.added%26))
	if c.added++; c.added > 26 {
		name = fmt.Sprint(name, c.added)
	}
	m := &member{cluster: c, name: name, address: fmt.Sprint("127.0.0.1:", 7000+c.added), drive: &drive{rng: c.rng, oldMeta: map[string][]byte{}}}
	m.config = server.Config{Name: name, Listen: m.address, DataDir: filepath.Join(c.dir, name), SnapshotEntries: c.snapshotEntries, TrailingEntries: 32}
	var err error
	m.conn, err = grpc.NewClient("passthrough:///"+m.address, c.dialer(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: 100 * time.Millisecond}, MinConnectTimeout: 2 * time.Second}))
	c.must(errors.Join(err, os.Mkdir(m.config.DataDir, 0o700)))
	c.cleanups = append(c.cleanups, func() { _ = m.conn.Close() })
	c.members = append(c.members, m)
	return m
}

func (c *cluster) dialer() grpc.DialOption {
	callers := &host{network: c.network, name: callersHost}
	return grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return callers.dial(ctx, address) })
}

func (c *cluster) addresses() (addresses []string) {
	for _, m := range c.members {
		addresses = append(addresses, m.address)
	}
	return addresses
}

// reconnect makes a client of the present members, and returns the one before.
func (c *cluster) reconnect() (old *client.Client) {
	next, err := client.New(c.addresses(), client.WithDialOptions(c.dialer()))
	c.must(err)
	old, c.client = c.client, next
	return old
}

func (c *cluster) startAll() {
	for _, m := range c.members {
		m.start()
	}
}

func (c *cluster) others(these ...*member) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return slices.Contains(these, m) })
}

// isolate cuts a member off from the others, but not from callers.
func (c *cluster) isolate(m *member) (mend func()) {
	return c.network.cut(append(c.linksFrom(m), c.linksTo(m)...)...)
}

func (c *cluster) linksFrom(m *member) (links []link) {
	for _, other := range c.others(m) {
		links = append(links, link{m.name, other.name})
	}
	return links
}

func (c *cluster) linksTo(m *member) (links []link) {
	for _, other := range c.others(m) {
		links = append(links, link{other.name, m.name})
	}
	return links
}

// eventually fails the test unless a condition comes to hold.
func (c *cluster) eventually(what string, condition func() error) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if c.failed() {
			c.t.FailNow()
		}
		if time.Now().After(deadline) {
			c.must(fmt.Errorf("waited %v for %s: %w", patience, what, err))
		}
	}
}

// presentLeader returns the one of some members that says it leads in the latest term, or nil.
func presentLeader(among []*member) (leader *member) {
	var term uint64
	for _, m := range among {
		if view, err := m.status(); err == nil && view.GetLeader() == m.name && view.GetTerm() > term {
			leader, term = m, view.GetTerm()
		}
	}
	return leader
}

func (c *cluster) awaitLeader(among ...*member) (leader *member) {
	c.t.Helper()
	c.eventually("a leader", func() error {
		if leader = presentLeader(among); leader == nil {
			return errors.New("there is none")
		}
		return nil
	})
	return leader
}

func (c *cluster) transfer(to *member) {
	c.t.Helper()
	c.eventually("member "+to.name+" to take over", func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
		defer cancel()
		_, err := c.client.TransferLeadership(ctx, &v1.TransferLeadershipRequest{To: to.name})
		return err
	})
}

// awaitRecovery waits until the cluster answers, and every member is healthy, has no
// alarm, knows the same members, and has applied what had been answered.
func (c *cluster) awaitRecovery() {
	c.t.Helper()
	var goal uint64
	c.eventually("the cluster to answer", func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		answer, err := c.client.ListPods(ctx, &v1.ListPodsRequest{Namespace: "empty"})
		goal = answer.GetRevision()
		return err
	})
	c.eventually("every member to recover", func() error {
		var errs []error
		for _, m := range c.members {
			if err := c.checkRecovered(m, goal); err != nil {
				errs = append(errs, fmt.Errorf("member %s: %w", m.name, err))
			}
		}
		return errors.Join(errs...)
	})
}

func (c *cluster) checkRecovered(m *member, revision uint64) error {
	view, err := m.status()
	if err != nil {
		return err
	}
	for _, alarm := range view.GetAlarms() {
		// The others are the cluster's own, or about the real disk.
		if alarm.GetMember() != "" && alarm.GetKind() != v1.Alarm_KIND_DISK_LOW {
			return errors.New(alarm.GetMessage())
		}
	}
	if len(view.GetMembers()) != len(c.members) {
		return fmt.Errorf("it knows %d members of %d", len(view.GetMembers()), len(c.members))
	}
	for _, own := range view.GetMembers() {
		switch {
		case !own.GetVoter():
			return fmt.Errorf("it does not count %s as a voter", own.GetName())
		case own.GetName() != m.name:
		case own.GetProblem() != "":
			return errors.New(own.GetProblem())
		case own.GetRevision() < revision:
			return fmt.Errorf("it is at revision %d of %d", own.GetRevision(), revision)
		}
	}
	return nil
}
