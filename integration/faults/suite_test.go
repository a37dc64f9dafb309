//go:build linux

package faults

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/raftfsm"
	"github.com/schedd-project/schedd/internal/store"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	faultCount = flag.Int("faults", 0, "inflict at least this many faults; by default, each kind once")
	seed       = flag.Uint64("seed", 1, "chooses the faults and the calls, but cannot fix their timing")
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestFaults(t *testing.T) {
	s := startSuite(t, "")
	for s.inflictEachKind(); s.faultsSoFar() < *faultCount; {
		s.inflictEachKind()
	}
	s.awaitProgress()
	s.stopCallers()

	// In memory first, since a restart could hide a difference there.
	s.checkMembersAgree()
	killAll(s, nil)()
	s.readEverything()
	checking := time.Now()
	if err := s.recorded().check(harness.Patience); err != nil {
		t.Fatal(err)
	}
	s.report(time.Since(checking))
	s.checkMembersAgree()
	s.checkFilesAgree()
}

// A suite is a cluster under a workload. Its methods are for the test's goroutine.
type suite struct {
	*workload
	cluster     *harness.Cluster
	binary      string // "" for the real schedd
	client      *client.Client
	plain       map[*harness.Member]v1.SchedulerServiceClient
	dice        *rand.Rand
	inflicted   map[string]int
	stopCallers func()
}

func startSuite(t *testing.T, binary string) *suite {
	// A member that is away for a second needs a snapshot to catch up.
	cluster := harness.NewProxiedCluster(t, 3, "--snapshot-entries", "32", "--trailing-entries", "32", "--log-level", "debug")
	s := &suite{
		workload: &workload{t: t, began: time.Now()},
		cluster:  cluster, binary: binary,
		plain:     map[*harness.Member]v1.SchedulerServiceClient{},
		dice:      rand.New(rand.NewPCG(*seed, director)),
		inflicted: map[string]int{},
	}
	s.noteMembers()
	cluster.Start()
	req := &v1.ApplyRequest{}
	for _, name := range nodes {
		req.Nodes = append(req.Nodes, &v1.Node{Name: name, Labels: map[string]string{"rack": rackOf(name)}})
	}
	for i := range ballast {
		req.Nodes = append(req.Nodes, &v1.Node{Name: fmt.Sprint("rackless-", i)})
	}
	if _, err := s.client.Apply(harness.Context(t), req); err != nil {
		t.Fatal(err)
	}
	s.stopCallers = s.start(*seed)
	return s
}

// noteMembers spreads the callers over the cluster's present members.
func (s *suite) noteMembers() {
	members := s.cluster.Members
	for _, m := range members {
		if s.plain[m] == nil {
			s.plain[m] = v1.NewSchedulerServiceClient(m.Conn())
			if s.binary != "" {
				m.Binary = s.binary
			}
		}
	}
	if s.client != nil {
		defer s.client.Close()
	}
	s.client = s.cluster.Client()
	apis := slices.Repeat([]v1.SchedulerServiceClient{s.client}, plainCallers+retryingCallers)
	for id := range plainCallers {
		apis[id] = s.plain[members[id%len(members)]]
	}
	s.apis.Store(&apis)
}

// awaitProgress waits until callers have changed the state a few more times.
func (s *suite) awaitProgress() {
	s.t.Helper()
	goal := s.changes.Load() + 5
	harness.Eventually(s.t, "callers to make progress", func() error {
		if missing := goal - s.changes.Load(); missing > 0 {
			return fmt.Errorf("%d writes to go", missing)
		}
		return nil
	})
}

// insist makes a call of the test's own until it is answered. It must be one that
// may be repeated, which a place is not.
func (s *suite) insist(api v1.SchedulerServiceClient, req request) (rep reply) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprint("an answer to ", req), func() error {
		var answered bool
		if rep, answered = s.attempt(5*time.Second, api, req); !answered {
			return errors.New("there was none")
		}
		return nil
	})
	return rep
}

// readEverything adds a list of every namespace to the history. A write that was
// acknowledged and lost then leaves no legal order.
func (s *suite) readEverything() {
	namespaces := map[string]bool{}
	for _, c := range s.recorded() {
		namespaces[c.namespace] = true
	}
	for namespace := range namespaces {
		s.insist(s.client, request{verb: list, namespace: namespace})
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
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				s.t.Fatalf("the pods of member %s (-leader +member):\n%s", m.Name, diff)
			}
			return nil
		})
	}
}

// checkFilesAgree stops the members and compares every record of their state
// files, which include what the API does not show, such as remembered requests.
func (s *suite) checkFilesAgree() {
	s.t.Helper()
	leader := s.cluster.Leader()
	var want []*storagev1.Record
	for _, m := range append(s.cluster.Others(leader), leader) {
		m.Stop()
		var got []*storagev1.Record
		file, err := store.Open(filepath.Join(m.DataDir, "state.db"), func(records ...*storagev1.Record) error {
			for _, r := range records {
				got = append(got, proto.CloneOf(r))
			}
			return nil
		}, store.Options{Level: raftfsm.FeatureLevel, Log: slog.New(slog.DiscardHandler)})
		if err == nil {
			err = file.Close()
		}
		if err != nil || len(got) == 0 {
			s.t.Fatalf("the state file of member %s has %d records: %v", m.Name, len(got), err)
		}
		if want == nil {
			want = got
		}
		if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
			s.t.Fatalf("the state file of member %s (-another's +its):\n%s", m.Name, diff)
		}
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
	for m := range s.plain {
		installs += strings.Count(m.Log(), "Installed remote snapshot")
	}
	h := s.recorded()
	n := h.tally()
	s.t.Logf("seed %d: %d faults in %v: %s", *seed, s.faultsSoFar(), time.Since(s.began).Round(time.Second), strings.Join(kinds, ", "))
	s.t.Logf("%d terms, %d members in all, %d snapshots sent to members that were behind", view.GetTerm(), len(s.plain), installs)
	s.t.Logf("%d calls, checked in %v: %+v", len(h), checking.Round(time.Millisecond), n)
	if min(n.placed, n.denied, n.released, n.reads, n.unknown, installs) == 0 {
		s.t.Error("one of those counts is 0, so the run did not test what it should")
	}
}
