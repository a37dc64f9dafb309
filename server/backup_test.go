package server

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	backupfile "github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

func (m *member) save() (file []byte) {
	m.t.Helper()
	m.retry(func() error {
		file = nil
		stream, err := m.admin().SaveSnapshot(m.t.Context(), &v1.SaveSnapshotRequest{})
		for err == nil {
			var part *v1.SaveSnapshotResponse
			part, err = stream.Recv()
			file = append(file, part.GetData()...)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return file
}

func (m *member) tryRestore(file []byte) func() error {
	return func() error {
		stream, err := m.admin().RestoreSnapshot(m.t.Context())
		if err != nil {
			return err
		}
		for part := range slices.Chunk(file, backupfile.PartBytes) {
			if stream.Send(&v1.RestoreSnapshotRequest{Data: part}) != nil {
				break
			}
		}
		_, err = stream.CloseAndRecv()
		return err
	}
}

// addBulk makes a backup take several parts, even compressed.
func (m *member) addBulk() {
	m.t.Helper()
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 100<<10)
	request := &v1.ApplyRequest{}
	for _, name := range names("bulk", 12) {
		_, _ = random.Read(noise)
		request.Nodes = append(request.Nodes, &v1.Node{Name: name, Cordoned: new(true), Annotations: map[string]string{"noise": hex.EncodeToString(noise)}})
	}
	m.retry(func() error {
		_, err := m.Apply(m.t.Context(), request)
		return err
	})
}

// tokens places a pod, and returns its revision and uid.
func (m *member) tokens(name string) (tokens [2]uint64) {
	m.t.Helper()
	m.retry(func() error {
		placed, err := m.Place(m.t.Context(), placeRequest(name))
		if err == nil {
			tokens[0] = placed.Pods[0].Status.Revision
			tokens[1], err = strconv.ParseUint(placed.Pods[0].Status.Uid, 10, 64)
		}
		return err
	})
	return tokens
}

func expectLater(t testing.TB, earlier, later [2]uint64) {
	t.Helper()
	if later[0] <= earlier[0] || later[1] <= earlier[1] {
		t.Fatalf("revision and uid %v came after %v", later, earlier)
	}
}

// expectResync reads up to the next resync, which must have these pods.
func expectResync(t testing.TB, stream grpc.ServerStreamingClient[v1.WatchResponse], want ...string) {
	t.Helper()
	var got []string
	for began := false; ; {
		message, err := stream.Recv()
		must(t, err)
		if began = began || message.Resync; !began {
			continue
		}
		for _, event := range message.Events {
			if pod := event.GetPod(); pod != nil {
				got = append(got, pod.Name)
			}
		}
		if message.Revision != 0 {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the resync has %v, want %v", got, want)
	}
}

func (m *member) watchAfter(revision uint64) grpc.ServerStreamingClient[v1.WatchResponse] {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	m.t.Cleanup(cancel)
	stream, err := m.Watch(ctx, &v1.WatchRequest{AfterRevision: revision})
	must(m.t, err)
	return stream
}

func TestRestoreIntoTheSameCluster(t *testing.T) {
	testrun.SkipIfShort(t)
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		through, absent := followers[0], followers[1]
		leader.addBulk()
		leader.place("saved")
		file := through.save()
		if len(file) <= 2*backupfile.PartBytes {
			t.Fatalf("a backup of %d bytes tests too few parts", len(file))
		}
		lost := leader.tokens("lost")
		through.awaitPods("lost", "saved")
		watching := through.watchAfter(lost[0])
		_, err := watching.Recv()
		must(t, err)
		absent.shutDown()

		through.retry(through.tryRestore(file))
		through.expectPods("saved")
		expectResync(t, watching, "saved")
		expectResync(t, leader.watchAfter(lost[0]), "saved")
		expectLater(t, lost, through.tokens("new"))

		t.Log("a member that was down gets there too, and all stay there")
		absent.start()
		absent.awaitPods("new", "saved")
		for _, m := range c.members {
			m.shutDown()
		}
		c.start()
		for _, m := range c.members {
			m.awaitPods("new", "saved")
			if !m.status(true).Paused {
				t.Errorf("%s is not paused", m.config.Name)
			}
		}
	})
}

func TestRestoreIntoNewClustersNeverRepeats(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{Name: "first"})
		m.place("saved")
		file := m.save()
		m.place(names("lost", 20)...)
		for _, name := range []string{"second", "third"} {
			lost := m.tokens("lost")
			m.shutDown()
			time.Sleep(time.Millisecond) // a restore relies on a clock that outruns the revisions
			m = startAlone(t, Config{Name: name})
			id := m.status(true).ClusterId
			m.retry(m.tryRestore(file))
			expectResync(t, m.watchAfter(lost[0]), "saved")
			expectLater(t, lost, m.tokens("new"))
			if s := m.status(false); len(s.Members) != 1 || s.Members[0].Name != name || s.ClusterId != id {
				t.Errorf("after the restore the cluster is %v", s)
			}
		}
	})
}

// The leader's deadlines are about the state that was replaced.
func TestLeasesFollowARestore(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		lease := func(name string) {
			request := placeRequest(name)
			request.Pods[0].Spec.Ttl = durationpb.New(500 * time.Millisecond)
			_, err := m.Place(t.Context(), request)
			must(t, err)
		}
		_, err := m.admin().Pause(t.Context(), &v1.PauseRequest{})
		must(t, err)
		lease("saved")
		file := m.save()
		_, err = m.Release(t.Context(), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "saved"}}})
		must(t, err)
		lease("lost")

		must(t, m.tryRestore(file)())
		m.expectPods("saved")
		_, err = m.admin().Resume(t.Context(), &v1.ResumeRequest{})
		must(t, err)
		m.awaitPods()
		if strings.Contains(m.logs.String(), "ERROR") {
			t.Error("it got there by way of a fault")
		}
	})
}

func TestBadBackupChangesNothing(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		file := m.save()
		m.place("kept")
		var notASnapshot bytes.Buffer
		err := backupfile.Write(&notASnapshot, &storagev1.BackupHeader{}, func(w io.Writer) error {
			_, err := w.Write(make([]byte, 100))
			return err
		})
		must(t, err)
		before := m.dir.FSM.Position()
		for want, bad := range map[string][]byte{"not a schedd backup": nil, "cut short": file[:len(file)-1], "not a schedd snapshot": notASnapshot.Bytes()} {
			m.expectFailure(invalid, want, m.tryRestore(bad))
		}
		if after := m.dir.FSM.Position(); after != before {
			t.Errorf("the state went from %+v to %+v", before, after)
		}
		m.expectPods("kept")
	})
}

func TestAbandonedRestoreDoesNotBlockSnapshots(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		must(t, m.node.AsLeader(t.Context(), func(admin consensus.Admin) error {
			part := &storagev1.BackupPart{Data: []byte("the first part")}
			must(t, admin.Command(t.Context(), &storagev1.Entry{Command: &storagev1.Entry_BackupPart{BackupPart: part}}))
			if m.node.TakeSnapshot() == nil {
				t.Error("a snapshot was taken amid a restore")
			}
			return nil
		}))
		eventually(t, "a snapshot is taken", func() bool { return m.node.TakeSnapshot() == nil })
	})
}

// Replacing the state file waits for every transaction that is open on it.
func TestSlowSaversHoldNoTransaction(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		small := m.save()
		m.addBulk()
		stall := func() error {
			slow := v1.NewClusterServiceClient(m.connect(grpc.WithInitialWindowSize(64<<10), grpc.WithInitialConnWindowSize(64<<10)))
			stream, err := slow.SaveSnapshot(t.Context(), &v1.SaveSnapshotRequest{})
			must(t, err)
			_, err = stream.Header()
			return err
		}
		const maxBackups = 4
		for range maxBackups - 1 {
			must(t, stall())
		}
		must(t, m.tryRestore(small)())
		eventually(t, "only the slow callers are left", func() bool {
			spools, _ := filepath.Glob(m.path("backup.tmp-*"))
			return len(spools) == maxBackups-1
		})

		t.Log("they do take disk space, so there is a limit")
		m.addBulk()
		must(t, stall())
		expectReason(t, m.tryRestore(small)(), v1.ErrorReason_ERROR_REASON_OVERLOADED)
	})
}

// The leader's address may have passed to a member of another cluster.
func TestRestoreIsNotForwardedIntoAnotherCluster(t *testing.T) {
	simulate(t, func(t *world) {
		ours, theirs := startAlone(t, Config{}), startAlone(t, Config{})
		theirs.place("kept")
		gone := &consensus.Leader{Name: "gone", Address: theirs.Addr(), Expired: t.Context()}
		if _, err := ours.pool.ForwardRestore(t.Context(), gone, bytes.NewReader(ours.save())); !errors.Is(err, outcome.ErrNotDone) {
			t.Errorf("got %v, want %v", err, outcome.ErrNotDone)
		}
		theirs.expectPods("kept")
	})
}

func TestALongLoadOfABackupIsNotBlamedOnTheDisks(t *testing.T) {
	simulate(t, func(t *world) {
		m, slow := startSlow(t, Config{}, datadir.StateFile+".tmp")
		restore, restored := m.tryRestore(m.save()), make(chan error, 1)
		open := slow.block(t)
		go func() { restored <- restore() }()
		eventually(t, "the backup is being loaded", m.dir.FSM.LoadingBackup)

		wait := m.placeAll(t.Context(), "behind")
		eventually(t, "an entry waits for it", func() bool { return !m.sequencer.Idle() })
		time.Sleep(2 * sequencer.StallLimit)
		if m.hasAlarm(v1.Alarm_KIND_COMMITS_STALLED) || m.hasAlarm(v1.Alarm_KIND_DECISION_STALLED) {
			t.Error("there is an alarm")
		}
		open()
		must(t, errors.Join(<-restored, wait()))
	})
}
