package admin_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/cli"
	"github.com/schedd-project/schedd/internal/cli/exit"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

func run(t *testing.T, args []string, stdout, stderr io.Writer) (status int) {
	env := cli.ProcessEnv()
	env.Stdout, env.Stderr, env.LookupEnv = stdout, stderr, func(string) (string, bool) { return "", false }
	return cli.Run(t.Context(), args, env)
}

// startMember returns a way to run schedctl against a new cluster.
func startMember(t *testing.T, dir string) (address string, schedctl func(args ...string) string, stop func() error) {
	member, err := server.Start(t.Context(), server.Config{DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = member.Close() })
	return member.Addr(), func(args ...string) string {
		t.Helper()
		var printed strings.Builder
		if status := run(t, append(args, "-s", member.Addr()), &printed, &printed); status != exit.Done {
			t.Fatalf("%q: status %d\n%s", args, status, &printed)
		}
		return printed.String()
	}, member.Close
}

// A trigger is an output that acts on what is written to it.
type trigger func(text string)

func (f trigger) Write(text []byte) (int, error) {
	f(string(text))
	return len(text), nil
}

func TestRestoreKeepsWritesThatFollowItsSave(t *testing.T) {
	address, schedctl, _ := startMember(t, t.TempDir())
	path := filepath.Join(t.TempDir(), "b")
	schedctl("node", "add", "n1")
	schedctl("snapshot", "save", path)

	var stderr strings.Builder
	status := run(t, []string{"snapshot", "restore", path, "-s", address}, trigger(func(text string) {
		if strings.Contains(text, "saved to") {
			schedctl("place", "straggler")
		}
	}), &stderr)

	late, err := os.ReadFile(path + ".undo-1.late-1")
	if status != exit.Done || err != nil || !strings.Contains(string(late), `"name":"straggler"`) {
		t.Errorf("status %d, and the late changes are %q, %v", status, late, err)
	}
	if got := stderr.String(); !strings.HasPrefix(got, "warning: 1 change came after the save") || strings.Count(got, "\n") != 1 {
		t.Errorf("stderr is %q", got)
	}
}

func TestSaveKeepsABackupOfALaterRevision(t *testing.T) {
	live, copied, path := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "b")
	_, schedctl, stop := startMember(t, live)
	schedctl("node", "add", "n1")
	if err := errors.Join(stop(), os.CopyFS(copied, os.DirFS(live))); err != nil {
		t.Fatal(err)
	}
	_, schedctl, _ = startMember(t, live)
	schedctl("node", "add", "n2")
	schedctl("snapshot", "save", path)

	_, behind, _ := startMember(t, copied)
	if printed := behind("snapshot", "save", path); !strings.Contains(printed, "has a later revision, 2") {
		t.Errorf("the save said %q", printed)
	}
	if printed := behind("snapshot", "inspect", path+".kept-1"); !strings.Contains(printed, "n1, n2") {
		t.Errorf("what was kept has %q", printed)
	}
}

// A fullMember has room for a small backup, but not for one of its own.
type fullMember struct {
	v1.UnimplementedClusterServiceServer
	v1.UnimplementedSchedulerServiceServer
	restores atomic.Int32
}

func (*fullMember) Status(context.Context, *v1.StatusRequest) (*v1.StatusResponse, error) {
	return &v1.StatusResponse{Leader: "a", AnsweredBy: "a"}, nil
}

func (*fullMember) ListNamespaces(context.Context, *v1.ListNamespacesRequest) (*v1.ListNamespacesResponse, error) {
	return &v1.ListNamespacesResponse{Revision: 7}, nil
}

func (*fullMember) SaveSnapshot(*v1.SaveSnapshotRequest, grpc.ServerStreamingServer[v1.SaveSnapshotResponse]) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "no room")
}

func (c *fullMember) RestoreSnapshot(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse]) error {
	c.restores.Add(1)
	return stream.SendAndClose(&v1.RestoreSnapshotResponse{Revision: 8})
}

func TestRestoreStopsIfItCannotSaveFirst(t *testing.T) {
	_, schedctl, _ := startMember(t, t.TempDir())
	dir := t.TempDir()
	schedctl("snapshot", "save", filepath.Join(dir, "b"))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	member, fake := grpc.NewServer(), &fullMember{}
	v1.RegisterClusterServiceServer(member, fake)
	v1.RegisterSchedulerServiceServer(member, fake)
	go func() { _ = member.Serve(listener) }()
	defer member.Stop()

	var printed strings.Builder
	args := []string{"snapshot", "restore", filepath.Join(dir, "b"), "-s", listener.Addr().String()}
	status := run(t, args, &printed, &printed)
	if status != exit.Failed || fake.restores.Load() != 0 || !strings.Contains(printed.String(), "--no-save") {
		t.Errorf("status %d after %d restores:\n%s", status, fake.restores.Load(), &printed)
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the directory has %v, want only the backup", files)
	}
	if status := run(t, append(args, "--no-save"), &printed, &printed); status != exit.Done || fake.restores.Load() != 1 {
		t.Errorf("with --no-save, status %d after %d restores:\n%s", status, fake.restores.Load(), &printed)
	}
}
