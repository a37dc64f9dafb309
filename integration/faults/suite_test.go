//go:build linux

package faults

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/integration/workload"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	faultCount = flag.Int("faults", 0, "inflict at least this many faults; by default, each kind once")
	seed       = flag.Uint64("seed", 1, "chooses the faults and the calls, but cannot fix their timing")
)

// keptEntries is so few that a member that is away for a second needs a snapshot.
const keptEntries = 32

func TestMain(m *testing.M) {
	testrun.Overlap(4)
	harness.Main(m)
}

// runInParallel makes an exception for the race detector, under which one cluster
// keeps a small machine busy.
func runInParallel(t *testing.T) {
	if !testrun.Race {
		t.Parallel()
	}
}

func TestFaults(t *testing.T) {
	runInParallel(t)
	s := startSuite(t, "")
	defer s.checkNoneDiverged()
	for s.inflictEachKind(); s.faultsSoFar() < *faultCount; {
		s.inflictEachKind()
	}
	s.awaitProgress()
	s.awaitEveryKindOfCall()
	s.stopCallers()

	// Leases and heartbeats run out first, so that the state comes to rest.
	s.readEverything()
	// In memory first, since a restart could hide a difference there.
	s.checkMembersAgree()
	killAll(s, nil)()
	s.readEverything()
	checking := time.Now()
	if err := s.load.Check(harness.Patience); err != nil {
		t.Fatal(err)
	}
	s.report(time.Since(checking))
	s.checkMembersAgree()
	s.checkFilesAgree()
}

// A suite is a cluster under a workload. Its methods are for the test's goroutine.
type suite struct {
	t           *testing.T
	load        *workload.Workload
	cluster     *harness.Cluster
	client      *client.Client
	conns       map[*harness.Member]*grpc.ClientConn
	rng         *rand.Rand
	inflicted   map[string]int
	faultyDisks bool
	stopCallers func()
}

// startSuite runs a schedd without the named safeguard, or the real one for "".
func startSuite(t *testing.T, removed string) *suite {
	kept := fmt.Sprint(keptEntries)
	cluster := harness.NewProxiedCluster(t, 3, "--snapshot-entries", kept, "--trailing-entries", kept, "--log-level", "debug")
	if removed != "" {
		cluster.UseFailpoints(removed)
	}
	s := &suite{
		t: t,
		// Owners and watchers would notice a mutant too, and fail the test.
		load:      workload.New(t, workload.Options{Seed: *seed, ContendersOnly: removed != ""}),
		cluster:   cluster,
		conns:     map[*harness.Member]*grpc.ClientConn{},
		rng:       rand.New(rand.NewPCG(*seed, math.MaxUint64)),
		inflicted: map[string]int{},
	}
	cluster.UseTLS()
	if err := harness.CanFaultDisks(); err != nil {
		t.Logf("no disk faults: %v", err)
	} else {
		s.faultyDisks = true
		cluster.UseFaultyDisks()
	}
	s.noteMembers()
	cluster.Start()
	req := &v1.ApplyRequest{}
	for i := range extraNodes {
		req.Nodes = append(req.Nodes, &v1.Node{Name: fmt.Sprint("rackless-", i)})
	}
	if _, err := s.client.Apply(harness.Context(t), req); err != nil {
		t.Fatal(err)
	}
	if err := s.load.Prepare(harness.Context(t)); err != nil {
		t.Fatal(err)
	}
	s.stopCallers = s.load.Start()
	return s
}

// noteMembers spreads the callers over the cluster's present members.
func (s *suite) noteMembers() {
	var conns []grpc.ClientConnInterface
	for _, m := range s.cluster.Members {
		if s.conns[m] == nil {
			s.conns[m] = m.Conn()
		}
		conns = append(conns, s.conns[m])
	}
	if s.client != nil {
		defer s.client.Close()
	}
	s.client = s.cluster.Client()
	s.load.SetMembers(s.client, conns)
}

// plain sends each call once, and only to this member.
func (s *suite) plain(m *harness.Member) v1.SchedulerServiceClient {
	return v1.NewSchedulerServiceClient(s.conns[m])
}

// awaitProgress waits until callers have changed the state a few more times.
func (s *suite) awaitProgress() {
	s.t.Helper()
	goal := s.load.Changes() + 5
	harness.Eventually(s.t, "callers to make progress", func() error {
		if missing := goal - s.load.Changes(); missing > 0 {
			return fmt.Errorf("%d writes to go", missing)
		}
		return nil
	})
}

// awaitEveryKindOfCall waits for what the faults may have left no time for, such as a
// node that stays silent for a whole ttl under one leader.
func (s *suite) awaitEveryKindOfCall() {
	s.t.Helper()
	harness.Eventually(s.t, "the workload to do all that it can", func() error {
		if missing := s.load.Tally().Missing(workload.Unknown); len(missing) > 0 && !s.t.Failed() {
			return fmt.Errorf("it lacks %q", missing)
		}
		return nil
	})
}

// checkNoneDiverged fails if a member's state was ever wrong. It would be rebuilt, and
// so pass every other check.
func (s *suite) checkNoneDiverged() {
	s.t.Helper()
	for m := range s.conns {
		for _, line := range m.Raised(v1.Alarm_KIND_DIVERGED, v1.Alarm_KIND_MEMBERS_DIFFER) {
			s.t.Errorf("member %s said: %s", m.Name, line)
		}
	}
}

func (s *suite) readEverything() {
	s.t.Helper()
	if err := s.load.ReadEverything(harness.Context(s.t)); err != nil {
		s.t.Fatal(err)
	}
}

// checkMembersAgree waits until each member's own state is at the cluster's
// revision, and compares their pods.
func (s *suite) checkMembersAgree() {
	s.t.Helper()
	ctx := harness.Context(s.t)
	for _, m := range s.cluster.Members {
		own := m.Client()
		harness.Eventually(s.t, "member "+m.Name+" to catch up", func() error {
			want, wantErr := s.client.AllPods(ctx, &v1.ListPodsRequest{AllNamespaces: true})
			got, gotErr := own.AllPods(ctx, &v1.ListPodsRequest{AllNamespaces: true, Stale: true})
			if err := errors.Join(wantErr, gotErr); err != nil {
				return err
			}
			if got.GetRevision() != want.GetRevision() {
				return fmt.Errorf("it is at revision %d of %d", got.GetRevision(), want.GetRevision())
			}
			if diff := workload.DiffPods(want.GetPods(), got.GetPods()); diff != "" {
				s.t.Fatalf("the pods of member %s (-leader +member):\n%s", m.Name, diff)
			}
			return nil
		})
	}
}

// checkFilesAgree stops the members, the leader last, and compares their state files.
func (s *suite) checkFilesAgree() {
	s.t.Helper()
	leader := s.cluster.Leader()
	var paths []string
	for _, m := range append(s.cluster.Others(leader), leader) {
		m.Stop()
		paths = append(paths, filepath.Join(m.DataDir, stateFile))
	}
	if err := workload.CompareStateFiles(paths...); err != nil {
		s.t.Fatal(err)
	}
}

func (s *suite) faultsSoFar() (n int) {
	for _, count := range s.inflicted {
		n += count
	}
	return n
}

// report logs the run's figures, and fails a run that was too tame to mean much.
func (s *suite) report(checking time.Duration) {
	var kinds []string
	for _, name := range slices.Sorted(maps.Keys(s.inflicted)) {
		kinds = append(kinds, fmt.Sprint(name, " ", s.inflicted[name]))
	}
	view, err := s.client.Status(harness.Context(s.t), &v1.StatusRequest{Local: true})
	if err != nil {
		s.t.Fatal(err)
	}
	installs := 0
	for m := range s.conns {
		installs += strings.Count(m.Log(), "Installed remote snapshot")
	}
	tally := s.load.Tally()
	s.t.Logf("seed %d: %d faults in %v: %s", *seed, s.faultsSoFar(), s.load.Elapsed().Round(time.Second), strings.Join(kinds, ", "))
	s.t.Logf("%d terms, %d members in all, %d snapshots sent to members that were behind", view.GetTerm(), len(s.conns), installs)
	s.t.Logf("checked in %v: %v", checking.Round(time.Millisecond), tally)
	if missing := tally.Missing(); len(missing) > 0 || installs == 0 {
		s.t.Errorf("the run did not test what it should: %d snapshots were sent, and it lacks %q", installs, missing)
	}
}
