//go:build unix

package operations_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(6)
	harness.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A crashCluster is a cluster that can be killed at a step, and the pods that it has
// acknowledged.
type crashCluster struct {
	*harness.Cluster
	t      *testing.T
	client *client.Client
	placed []string
	tried  int
}

func newCrashCluster(t *testing.T, members int) *crashCluster {
	s := &crashCluster{t: t, Cluster: harness.NewCluster(t, members, "--snapshot-entries", "10", "--trailing-entries", "32")}
	s.UseFailpoints("")
	s.Start()
	s.client = s.Client()
	_, err := s.client.Apply(harness.Context(t), &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}})
	must(t, err)
	s.place(3)
	return s
}

func (s *crashCluster) arm(m *harness.Member, step string) {
	s.t.Log("crash:", step)
	must(s.t, os.WriteFile(m.CrashFile(), []byte(step), 0o600))
}

func (s *crashCluster) expectCrash(m *harness.Member, err error) {
	s.t.Helper()
	if _, armed := os.Stat(m.CrashFile()); armed == nil || err == nil || !strings.Contains(err.Error(), "killed") {
		s.t.Fatalf("the process ended with %v, and not at the step", err)
	}
}

func (s *crashCluster) tryPlace(ctx context.Context, c v1.SchedulerServiceClient) error {
	s.tried++
	name := fmt.Sprintf("p-%05d", s.tried)
	_, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name}}})
	if err == nil {
		s.placed = append(s.placed, name)
	}
	return err
}

func (s *crashCluster) place(n int) {
	s.t.Helper()
	for range n {
		must(s.t, s.tryPlace(harness.Context(s.t), s.client))
	}
}

func podNames(ctx context.Context, c *client.Client, stale bool) (names []string, err error) {
	list, err := c.AllPods(ctx, &v1.ListPodsRequest{Stale: stale})
	for _, p := range list.GetPods() {
		names = append(names, p.Name)
	}
	return names, err
}

// expectPlaced allows for one more pod, whose answer the crash took.
func (s *crashCluster) expectPlaced() {
	s.t.Helper()
	got, err := podNames(harness.Context(s.t), s.client, false)
	must(s.t, err)
	if len(got) < len(s.placed) || len(got) > len(s.placed)+1 || !slices.Equal(got[:len(s.placed)], s.placed) {
		s.t.Fatalf("the pods are %v, and these were acknowledged: %v", got, s.placed)
	}
	s.placed = got
}

func TestCrashAtEachStep(t *testing.T) {
	t.Parallel()
	newFileSteps := []string{"before the new file", "amid the new file", "new file written", "new file renamed", "new file in use"}

	// A member that is alone has nobody to get lost writes from.
	t.Run("flush and snapshot", func(t *testing.T) {
		t.Parallel()
		s := newCrashCluster(t, 1)
		m := s.Members[0]
		for _, step := range []string{
			"before a flush", "amid a flush", "flushed",
			"snapshot begun", "amid a snapshot", "snapshot written", "before cutting the log", "log cut",
			"journal moved", "lap ended", "lap begun",
		} {
			s.arm(m, step)
			ctx, direct := harness.Context(t), v1.NewSchedulerServiceClient(m.Conn())
			for err := error(nil); err == nil; {
				err = s.tryPlace(ctx, direct)
			}
			s.expectCrash(m, m.Wait())
			m.Start()
			s.expectPlaced()
		}
	})

	t.Run("snapshot from the leader", func(t *testing.T) {
		t.Parallel()
		s := newCrashCluster(t, 3)
		m := s.Others(s.Leader())[0]
		m.Stop()
		for _, step := range append(newFileSteps, "before cutting the log", "log cut") {
			s.place(100) // more than the leader keeps in its log or its cache
			s.arm(m, step)
			m.Start()
			s.expectCrash(m, m.Wait())
			m.Start()
			s.place(1)
			own := m.Client()
			harness.Eventually(t, "the member to catch up", func() error {
				got, err := podNames(harness.Context(t), own, true)
				if err == nil && !slices.Equal(got, s.placed) {
					err = fmt.Errorf("it has %v, want %v", got, s.placed)
				}
				return err
			})
			m.Stop()
		}
	})

	t.Run("restore", func(t *testing.T) {
		t.Parallel()
		s := newCrashCluster(t, 1)
		m, ctx := s.Members[0], harness.Context(t)
		saved, err := s.client.Backup(ctx, &v1.SaveSnapshotRequest{}, nil)
		must(t, err)
		inBackup := slices.Clone(s.placed)
		tooEarly := []string{"backup checked", "backup in the log"}
		for _, step := range slices.Concat(tooEarly, newFileSteps, []string{"before the jump"}) {
			s.place(2)
			before := m.Status().Revision
			s.arm(m, step)
			if _, err := s.client.Restore(harness.Context(t), &v1.RestoreSnapshotRequest{Data: saved.Data}, nil); !errors.Is(err, client.ErrOutcomeUnknown) {
				t.Fatalf("the restore gave %v", err)
			}
			s.expectCrash(m, m.Wait())
			m.Start()
			happened := !slices.Contains(tooEarly, step)
			if happened {
				s.placed = slices.Clone(inBackup)
			}
			s.expectPlaced()
			status, err := s.client.Status(harness.Context(t), &v1.StatusRequest{})
			must(t, err)
			if status.Paused != happened || status.Members[0].Revision > before != happened {
				t.Fatalf("after revision %d the status is %v", before, status)
			}
			_, err = s.client.Resume(harness.Context(t), &v1.ResumeRequest{})
			must(t, err)
		}
	})

	t.Run("recover", func(t *testing.T) {
		t.Parallel()
		s := newCrashCluster(t, 1)
		m := s.Members[0]
		recoverIt := func() error {
			cmd := exec.CommandContext(harness.Context(t), m.Binary, "recover", "--data-dir", m.DataDir)
			cmd.Env, cmd.WaitDelay = m.Env, time.Second
			output, err := cmd.CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%w: %s", err, output)
			}
			return err
		}
		for _, step := range []string{"log replayed", "cluster id changed", "amid a snapshot", "before cutting the log", "log cut"} {
			s.place(2)
			m.Kill()
			s.arm(m, step)
			s.expectCrash(m, recoverIt())
			if step != "log replayed" {
				if refusal := m.Refused(); !strings.Contains(refusal, "a recovery was interrupted") {
					t.Fatalf("a start in between says %q", refusal)
				}
				must(t, recoverIt())
			}
			m.Start()
			s.expectPlaced()
		}
	})
}
