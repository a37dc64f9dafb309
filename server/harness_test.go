package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/testing/memnet"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(8) // they wait for the disk
	debug.SetGCPercent(400)
	testrun.OneThreadIfRace()
	goleak.VerifyTestMain(m)
}

// A world is a test, and the network that its members run on.
type world struct {
	*testing.T
	machine     machine.Machine
	freeAddress func() string
}

// simulate runs a test in parallel with others, on a network in memory and a clock that
// jumps ahead whenever every goroutine waits. Files are real.
func simulate(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// Some tests rule a wait out by making it an hour long, which would otherwise pass unnoticed.
		hung := time.AfterFunc(30*time.Minute, func() { panic(t.Name() + " is still waiting") })
		t.Cleanup(func() {
			hung.Stop()
			time.Sleep(time.Minute) // the clock stops with the test, and Raft leaves goroutines asleep
		})
		network := memnet.New()
		test(&world{t, network.Machine(), network.FreeAddress})
	})
}

// onLoopback is for a test that needs real sockets, and so real time.
func onLoopback(t *testing.T, test func(*world)) {
	t.Parallel()
	test(&world{t, machine.Real(), func() string { return freeLoopbackAddress(t) }})
}

const serving = healthv1.HealthCheckResponse_SERVING

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); {
		waited := time.Since(start)
		if waited > 3*time.Minute {
			t.Fatal("gave up waiting until", what)
		}
		time.Sleep(5*time.Millisecond + waited/8) // in simulated time, looking is all that a wait costs
	}
}

func reasonOf(err error) v1.ErrorReason {
	e, _ := apierror.Decode(err)
	return e.Reason
}

func expectReason(t testing.TB, err error, want v1.ErrorReason) {
	t.Helper()
	if got := reasonOf(err); got != want {
		t.Fatalf("got %v (%v), want %v", got, err, want)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A member is a server in this process, and a plain gRPC client of it.
type member struct {
	*Server
	v1.SchedulerServiceClient
	t       *world
	config  Config
	tuning  tuning
	machine machine.Machine
	logs    logBuffer
	conn    *grpc.ClientConn
}

func newMember(t *world, config Config) *member {
	m := &member{t: t, config: config, machine: t.machine}
	m.config.DataDir = t.TempDir()
	m.config.Logger = slog.New(slog.NewTextHandler(&m.logs, nil))
	t.Cleanup(func() {
		m.shutDown()
		if t.Failed() {
			t.Logf("log of %q:\n%s", config.Name, m.logs.String())
		}
	})
	return m
}

// startAlone starts a cluster of one that has a node.
func startAlone(t *world, config Config) *member { return startTuned(t, config, tuning{}) }

func startTuned(t *world, config Config, tuning tuning) *member {
	config.Listen = "127.0.0.1:0"
	m := newMember(t, config)
	m.tuning = tuning
	m.start()
	m.awaitHealth(serving)
	m.addNode()
	return m
}

func (m *member) tryStart(config Config) (*Server, error) {
	return start(machine.With(m.t.Context(), m.machine), config, m.tuning)
}

func (m *member) start() {
	m.t.Helper()
	var err error
	m.Server, err = m.tryStart(m.config)
	must(m.t, err)
	m.conn = m.connect()
	m.SchedulerServiceClient = v1.NewSchedulerServiceClient(m.conn)
}

func (m *member) connect(options ...grpc.DialOption) *grpc.ClientConn {
	m.t.Helper()
	return m.as(m.config.TLS, options...)
}

func (m *member) shutDown() {
	if m.Server != nil {
		if err := m.Close(); err != nil {
			m.t.Error(err)
		}
		_ = m.conn.Close() // the test's cleanup may have come first
		m.Server = nil
	}
}

// retry repeats an idempotent call through any election.
func (m *member) retry(call func() error) {
	m.t.Helper()
	var err error
	eventually(m.t, "a call is answered", func() bool {
		err = call()
		reason := reasonOf(err)
		return reason != v1.ErrorReason_ERROR_REASON_NO_LEADER && reason != v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN
	})
	must(m.t, err)
}

func (m *member) addNode() {
	m.t.Helper()
	m.retry(func() error {
		_, err := m.Apply(m.t.Context(), &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}})
		return err
	})
}

func placeRequest(name string) *v1.PlaceRequest {
	return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name, Spec: &v1.PodSpec{}}}}
}

// place makes one call for each name.
func (m *member) place(names ...string) {
	m.t.Helper()
	for _, name := range names {
		m.retry(func() error {
			_, err := m.Place(m.t.Context(), placeRequest(name))
			return err
		})
	}
}

func names(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("%s-%05d", prefix, i)
	}
	return all
}

func (m *member) pods(stale bool) (placed []string) {
	m.t.Helper()
	m.retry(func() error {
		list, err := m.ListPods(m.t.Context(), &v1.ListPodsRequest{Stale: stale})
		for _, p := range list.GetPods() {
			if p.Status.Node != "" {
				placed = append(placed, p.Name)
			}
		}
		return err
	})
	return placed
}

func (m *member) expectPods(want ...string) {
	m.t.Helper()
	if got := m.pods(false); !slices.Equal(got, want) {
		m.t.Fatalf("placed pods are %v, want %v", got, want)
	}
}

func (m *member) status(local bool) *v1.StatusResponse {
	m.t.Helper()
	response, err := v1.NewClusterServiceClient(m.conn).Status(m.t.Context(), &v1.StatusRequest{Local: local})
	must(m.t, err)
	return response
}

func (m *member) snapshotIndex() (index uint64) {
	for _, other := range m.status(true).Members {
		index = max(index, other.SnapshotIndex)
	}
	return index
}

func (m *member) logStartsAfter(index uint64) bool {
	first, err := m.dir.Log.FirstIndex()
	return err == nil && first > index
}

// compactAway takes a snapshot that leaves no entry so far in the log, or in Raft's cache of 64.
func (m *member) compactAway() {
	m.t.Helper()
	last := m.lastIndex()
	for range max(m.config.TrailingEntries, 64) {
		m.pods(false) // each adds an entry
	}
	eventually(m.t, "the entries are gone", func() bool {
		must(m.t, m.node.TakeSnapshot())
		return m.logStartsAfter(last)
	})
}

func (m *member) awaitHealth(want healthv1.HealthCheckResponse_ServingStatus) {
	m.t.Helper()
	eventually(m.t, "health is "+want.String(), func() bool {
		response, err := healthv1.NewHealthClient(m.conn).Check(m.t.Context(), &healthv1.HealthCheckRequest{})
		return err == nil && response.Status == want
	})
}

// lockState keeps the sequencer from deciding, and the FSM from applying.
func (m *member) lockState() (release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	fsm := m.dir.FSM
	go func() {
		_ = fsm.With(func(*placement.State) {
			close(held)
			<-released
		})
	}()
	<-held
	release = sync.OnceFunc(func() { close(released) })
	m.t.Cleanup(release)
	return release
}

func (m *member) awaitQueued(calls int) {
	m.t.Helper()
	m.awaitGauge("queued_calls", calls)
}

func (m *member) gauge(name string) int {
	families, err := m.metrics.Registry.Gather()
	must(m.t, err)
	for _, family := range families {
		if family.GetName() == "schedd_"+name {
			return int(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	m.t.Fatal("there is no gauge", name)
	return 0
}

func (m *member) awaitGauge(name string, want int) {
	m.t.Helper()
	eventually(m.t, fmt.Sprint(name, " is ", want), func() bool { return m.gauge(name) == want })
}

func (m *member) lastIndex() uint64 {
	last, err := m.dir.Log.LastIndex()
	must(m.t, err)
	return max(last, m.node.SnapshotIndex())
}

// A slowDisk delays the writes to one file for as long as it is blocked.
type slowDisk struct {
	disk.OS
	file      string
	unblocked atomic.Pointer[chan struct{}]
}

func (d *slowDisk) block(t testing.TB) (unblock func()) {
	unblocked := make(chan struct{})
	d.unblocked.Store(&unblocked)
	unblock = sync.OnceFunc(func() { close(unblocked) })
	t.Cleanup(unblock)
	return unblock
}

func (d *slowDisk) await(path string) {
	if unblocked := d.unblocked.Load(); unblocked != nil && filepath.Base(path) == d.file {
		<-*unblocked
	}
}

func (d *slowDisk) Commit(path string, commit func() error) error {
	d.await(path)
	return d.OS.Commit(path, commit)
}

func (d *slowDisk) Sync(file *os.File) error {
	d.await(file.Name())
	return d.OS.Sync(file)
}

// startSlow is startAlone with a slowDisk. Its long election timeout keeps the member
// from taking a slow write for one that hangs.
func startSlow(t *world, config Config, file string) (*member, *slowDisk) {
	config.Listen, config.ElectionTimeout = "127.0.0.1:0", time.Minute
	m, slow := newMember(t, config), &slowDisk{file: file}
	m.machine.Disk = slow
	m.start()
	m.addNode()
	return m, slow
}

// stallCommits leaves an entry in flight for longer than the limit.
func (m *member) stallCommits(journal *slowDisk) (end func()) {
	end = journal.block(m.t)
	expectReason(m.t, m.placeAll(m.t.Context(), "stalled")(), v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN)
	return end
}

// placeAll starts a call for each name, and returns a way to wait for them.
func (m *member) placeAll(ctx context.Context, names ...string) (wait func() error) {
	errs := make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() { _, errs[i] = m.Place(ctx, placeRequest(name)) })
	}
	return func() error {
		calls.Wait()
		return errors.Join(errs...)
	}
}

// A trio is three members on a network that can be cut.
type trio struct {
	t       testing.TB
	members []*member

	mu       sync.Mutex
	isolated string // an address
	restored chan struct{}
}

// freeLoopbackAddress stays below the ports that the kernel hands out, so that nothing
// takes it while its member is down. The UDP port keeps other tests off it.
func freeLoopbackAddress(t testing.TB) string {
	var err error
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.N(12000))
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		var trial net.Listener
		if trial, err = net.Listen("tcp", address); err == nil {
			must(t, trial.Close())
			return address
		}
	}
	t.Fatal("no free port:", err)
	return ""
}

func newTrio(t *world, config Config) *trio {
	c := &trio{t: t}
	config.Peers = map[string]string{"a": t.freeAddress(), "b": t.freeAddress(), "c": t.freeAddress()}
	for _, config.Name = range []string{"a", "b", "c"} {
		from := config.Peers[config.Name]
		m := newMember(t, config)
		m.machine.Dial = func(ctx context.Context, to string) (net.Conn, error) {
			conn, err := t.machine.Dial(ctx, to)
			if err != nil {
				return nil, err
			}
			return &link{Conn: conn, trio: c, ends: []string{from, to}, closed: make(chan struct{})}, nil
		}
		c.members = append(c.members, m)
	}
	t.Cleanup(c.heal)
	return c
}

func startTrio(t *world, config Config) *trio {
	c := newTrio(t, config)
	c.start()
	return c
}

func (c *trio) start() {
	for _, m := range c.members {
		m.start()
	}
	// Through each, so that each has found the leader.
	for _, m := range c.members {
		m.addNode()
	}
}

// isolate silences every link to and from a member, without closing any.
func (c *trio) isolate(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated, c.restored = m.Addr(), make(chan struct{})
}

func (c *trio) heal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isolated != "" {
		c.isolated = ""
		close(c.restored)
	}
}

// roles waits until the members that are running agree on a leader.
func (c *trio) roles() (leader *member, followers []*member) {
	c.t.Helper()
	eventually(c.t, "all follow one leader", func() bool {
		leader, followers = nil, nil
		views := map[string]bool{}
		for _, m := range c.members {
			if m.Server == nil {
				continue
			}
			name := m.node.Leader().Name
			if views[name] = true; name == m.config.Name {
				leader = m
			} else {
				followers = append(followers, m)
			}
		}
		return leader != nil && len(views) == 1
	})
	return leader, followers
}

// A link holds back what its dialer writes while either end is isolated.
type link struct {
	net.Conn
	trio   *trio
	ends   []string
	closed chan struct{}
	once   sync.Once
}

func (l *link) Write(p []byte) (int, error) {
	l.trio.mu.Lock()
	cut, restored := slices.Contains(l.ends, l.trio.isolated), l.trio.restored
	l.trio.mu.Unlock()
	if cut {
		select {
		case <-restored:
		case <-l.closed:
		}
	}
	return l.Conn.Write(p)
}

func (l *link) Close() error {
	defer l.once.Do(func() { close(l.closed) })
	return l.Conn.Close()
}
