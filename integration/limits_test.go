//go:build unix

package integration

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/disk"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/store/logstore"
)

const (
	snapshotEntries = 40
	trailingEntries = 32
)

func TestLimitsHoldThroughFaults(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3,
		"--snapshot-entries", fmt.Sprint(snapshotEntries), "--trailing-entries", fmt.Sprint(trailingEntries))
	r := newContest(t, cluster.Client())

	contendWhileLeadersDie(t, cluster, r)
	r.check(cluster.Client())
	awaitCaughtUp(t, cluster.Members...)

	t.Log("all three are killed and restarted")
	for _, m := range cluster.Members {
		m.Kill()
	}
	for _, m := range cluster.Members {
		m.Start()
	}
	r.check(cluster.Client())
	awaitCaughtUp(t, cluster.Members...)

	laggard := contendUntilOneNeedsASnapshot(t, cluster, r)
	awaitCaughtUp(t, laggard)
	r.check(cluster.Client())

	t.Log("the member that was built from a snapshot leads, and fills the last slots")
	elect(t, cluster, laggard)
	r.fill(laggard.Client())
	r.check(laggard.Client())
	t.Logf("checked %d placements and %d denials", len(r.history.grants), len(r.history.denials))
}

// contendWhileLeadersDie calls through every member, and kills leaders until two
// kills have left writes in doubt.
func contendWhileLeadersDie(t *testing.T, cluster *harness.Cluster, r *contest) {
	var inDoubt atomic.Int64
	clients := []*client.Client{cluster.Client(countInDoubt(&inDoubt))}
	for _, m := range cluster.Members {
		clients = append(clients, through(m, countInDoubt(&inDoubt)))
	}
	r.run(clients, func(await awaiter) {
		for kills, hits := 0, 0; hits < 2; kills++ {
			if kills == 10 {
				t.Fatalf("only %d of %d kills caught a write in flight", hits, kills)
			}
			await(r.placed, 60)
			leader := cluster.Leader()
			inDoubt.Store(0)
			leader.Kill()
			cluster.Leader()
			// Callers that can reach only the dead member may hold every free slot.
			await(r.answered, 200)
			t.Logf("killing leader %s left %d writes in doubt", leader.Name, inDoubt.Load())
			if inDoubt.Load() > 0 {
				hits++
			}
			leader.Start()
		}
		await(r.placed, 30)
	})
	if len(r.history.denials) == 0 {
		t.Error("the limits were never reached")
	}
}

// countInDoubt counts the attempts at a write that were sent and got no clear answer.
func countInDoubt(count *atomic.Int64) client.Option {
	return client.WithDialOptions(grpc.WithUnaryInterceptor(func(
		ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		var remote peer.Peer
		err := invoke(ctx, method, req, reply, cc, append(opts, grpc.Peer(&remote))...)
		_, isWrite := req.(interface{ GetRequestId() string })
		notRun := slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
			info, ok := detail.(*errdetails.ErrorInfo)
			return ok && info.GetReason() != "OUTCOME_UNKNOWN"
		})
		if err != nil && isWrite && remote.Addr != nil && !notRun {
			count.Add(1)
		}
		return err
	}))
}

// contendUntilOneNeedsASnapshot keeps a member down until the entries that it lacks
// are in no log, and returns it restarted.
func contendUntilOneNeedsASnapshot(t *testing.T, cluster *harness.Cluster, r *contest) *harness.Member {
	laggard := cluster.Others(cluster.Leader())[0]
	laggard.Kill()
	_, has := logRange(t, laggard)
	others := cluster.Others(laggard)

	r.run([]*client.Client{through(others[0]), through(others[1])}, func(await awaiter) {
		// Compaction follows a snapshot, so only a second one shows that it is done.
		for _, m := range others {
			index := has + trailingEntries
			for range 2 {
				harness.Eventually(t, "a snapshot on member "+m.Name, func() error {
					latest := m.Status().GetSnapshotIndex()
					if latest <= index {
						await(r.placed, 1)
						return fmt.Errorf("its latest is at index %d, want one past %d", latest, index)
					}
					index = latest
					return nil
				})
			}
		}
	})

	for _, m := range others {
		m.Kill()
		first, _ := logRange(t, m)
		t.Logf("the log of member %s ends at %d, and that of member %s starts at %d", laggard.Name, has, m.Name, first)
		if first <= has+1 {
			t.Fatal("the member could catch up without a snapshot")
		}
	}
	for _, m := range cluster.Members {
		m.Start()
	}
	return laggard
}

// logRange reads the first and last index from the Raft log of a stopped member.
func logRange(t *testing.T, m *harness.Member) (first, last uint64) {
	t.Helper()
	path := filepath.Join(m.DataDir, "raft.db")
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:        path,
		BoltOptions: &bbolt.Options{ReadOnly: true, Timeout: harness.Patience},
	})
	if err != nil {
		t.Fatal(err)
	}
	log, err := logstore.Open(disk.OS{}, db, path, filepath.Join(m.DataDir, "raft.journal"))
	if err != nil {
		t.Fatal(errors.Join(err, db.Close()))
	}
	defer log.Close()
	if first, err = log.FirstIndex(); err == nil {
		last, err = log.LastIndex()
	}
	if err != nil {
		t.Fatal(err)
	}
	return first, last
}

// elect makes winner the leader, by leaving it with one peer whose log is behind.
// On a loaded machine that peer can catch up and take over, so it may take rounds.
func elect(t *testing.T, cluster *harness.Cluster, winner *harness.Member) {
	t.Helper()
	harness.Eventually(t, "member "+winner.Name+" to lead", func() error {
		leader := cluster.Leader()
		if leader == winner {
			return nil
		}
		behind := slices.DeleteFunc(cluster.Others(winner), func(m *harness.Member) bool { return m == leader })[0]
		behind.Kill()
		news := &v1.Namespace{Name: "news", Labels: map[string]string{"id": rand.Text()}}
		if _, err := winner.Client().Apply(harness.Context(t), &v1.ApplyRequest{Namespaces: []*v1.Namespace{news}}); err != nil {
			t.Fatal(err)
		}
		leader.Kill()
		behind.Start()
		cluster.Leader()
		leader.Start()
		return fmt.Errorf("member %s led", leader.Name)
	})
}

func TestStoppedLeaderHandsOver(t *testing.T) {
	t.Parallel()
	// The long timeout tells a handover from an ordinary election.
	cluster := harness.StartCluster(t, 3, "--election-timeout", "2s")
	r := newContest(t, cluster.Client())
	leader := cluster.Leader()
	followers := cluster.Others(leader)
	clients := []*client.Client{cluster.Client(), through(followers[0]), through(followers[1])}
	term := func() (highest uint64) {
		for _, c := range clients[1:] {
			view, err := c.Status(harness.Context(t), &v1.StatusRequest{Local: true})
			if err != nil {
				t.Fatal(err)
			}
			highest = max(highest, view.GetTerm())
		}
		return highest
	}

	r.run(clients, func(await awaiter) {
		await(r.placed, 30)
		before, stillLeads := term(), cluster.Leader() == leader
		leader.Stop()
		// Left alone, the followers would wait out a timeout before a new term.
		if stillLeads && term() == before {
			t.Error("the leader exited without starting an election")
		}
		await(r.placed, 30)
	})
	r.check(cluster.Client())
}
