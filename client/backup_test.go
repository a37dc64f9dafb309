package client_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// largeBackup takes three messages.
func largeBackup() []byte {
	var file bytes.Buffer
	_ = backup.Write(&file, &storagev1.BackupHeader{}, func(w io.Writer) error {
		_, err := io.CopyN(w, rand.NewChaCha8([32]byte{}), 2*backup.PartBytes)
		return err
	})
	return file.Bytes()
}

// SaveSnapshot sends half before it follows the script. A stale one ends there.
func (f *fake) SaveSnapshot(req *v1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[v1.SaveSnapshotResponse]) error {
	file := largeBackup()
	send := func(data []byte) error {
		return stream.Send(&v1.SaveSnapshotResponse{Data: data, TotalBytes: uint64(len(file))})
	}
	if err := send(file[:len(file)/2]); err != nil {
		return err
	}
	if err := f.serve(stream.Context(), req); err != nil || req.Stale {
		return err
	}
	return send(file[len(file)/2:])
}

func (f *fake) RestoreSnapshot(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse]) error {
	whole := &v1.RestoreSnapshotRequest{}
	for part, err := stream.Recv(); err == nil; part, err = stream.Recv() {
		whole.Data = append(whole.Data, part.Data...)
	}
	if err := f.serve(stream.Context(), whole); err != nil {
		return err
	}
	return stream.SendAndClose(&v1.RestoreSnapshotResponse{})
}

func TestBackupStartsAgainAndIsVerified(t *testing.T) {
	c := connect(t, []string{startFake(t, answers(errNoLeader, nil)).address})
	var left []int
	got, err := c.Backup(patient(t), &v1.SaveSnapshotRequest{}, func(done, total int) { left = append(left, total-done) })
	if err != nil || !bytes.Equal(got.Data, largeBackup()) {
		t.Fatalf("got %d bytes and %v", len(got.GetData()), err)
	}
	if len(left) != 3 || left[0] == 0 || left[1] != left[0] || left[2] != 0 {
		t.Errorf("progress had %v bytes left", left)
	}
	if _, err := c.Backup(patient(t), &v1.SaveSnapshotRequest{Stale: true}, nil); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("half a backup gave %v", err)
	}
}

func TestRestoreIsRepeatedOnlyIfNothingWasDone(t *testing.T) {
	f := startFake(t, answers(errNoLeader, errUnknown, nil))
	file := largeBackup()
	_, err := connect(t, []string{f.address}).Restore(patient(t), &v1.RestoreSnapshotRequest{Data: file}, nil)
	if !errors.Is(err, client.ErrOutcomeUnknown) || f.calls() != 2 {
		t.Fatalf("got %v after %d attempts", err, f.calls())
	}
	if !bytes.Equal(f.received()[1].(*v1.RestoreSnapshotRequest).Data, file) {
		t.Error("the second attempt did not send the file")
	}
}

func TestBackupToReplacesTheFileAndReportsItsErrors(t *testing.T) {
	c := connect(t, []string{startFake(t, answers(errNoLeader, nil)).address})
	path := filepath.Join(t.TempDir(), "backup")
	if err := os.WriteFile(path, make([]byte, 2*len(largeBackup())), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, access := range []int{os.O_RDWR, os.O_RDONLY} {
		file, err := os.OpenFile(path, access, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		_, err = c.BackupTo(patient(t), file, &v1.SaveSnapshotRequest{}, nil)
		if _, refused := errors.AsType[*fs.PathError](err); refused != (access == os.O_RDONLY) || !refused && err != nil {
			t.Errorf("with access %d: %v", access, err)
		}
		if got, _ := os.ReadFile(path); !bytes.Equal(got, largeBackup()) {
			t.Errorf("the file has %d bytes, and the backup %d", len(got), len(largeBackup()))
		}
	}
}
