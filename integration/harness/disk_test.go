//go:build unix

package harness

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// TestDiskUser is the process that the other tests put on a Disk. For each line
// such as "sync a", it does that to the file and prints the error's number.
func TestDiskUser(t *testing.T) {
	dir := os.Getenv("HARNESS_DISK_DIR")
	if dir == "" {
		t.Skip("other tests run it, in a process of its own")
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		verb, name, _ := strings.Cut(orders.Text(), " ")
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		if verb == "sync" {
			err = file.Sync()
		} else {
			_, err = file.WriteAt([]byte("written"), 0)
		}
		errno, _ := errors.AsType[syscall.Errno](errors.Join(err, file.Close()))
		fmt.Println(int(errno))
	}
}

type diskUser struct {
	*process
	t       *testing.T
	dir     string
	orders  io.Writer
	answers *os.File
}

func startDiskUser(t *testing.T, disk *Disk) *diskUser {
	t.Helper()
	if err := canIntercept(); err != nil {
		t.Skipf("disk faults need seccomp user notifications: %v", err)
	}
	u := &diskUser{t: t, dir: t.TempDir()}
	cmd := exec.Command(os.Args[0], "-test.run=^TestDiskUser$")
	cmd.Env = append(os.Environ(), "HARNESS_DISK_DIR="+u.dir)
	answers, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	u.answers, cmd.Stdout = answers, stdout
	if u.orders, err = cmd.StdinPipe(); err == nil {
		u.process, err = startOnDisk(cmd, disk)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = u.Process.Kill()
		<-u.exited
		_ = answers.Close()
	})
	return u
}

func (u *diskUser) order(order string) {
	u.t.Helper()
	if _, err := fmt.Fprintln(u.orders, order); err != nil {
		u.t.Fatal(err)
	}
}

// answer returns what the oldest order got, which is nil if it succeeded.
func (u *diskUser) answer(wait time.Duration) error {
	_ = u.answers.SetReadDeadline(time.Now().Add(wait))
	var errno syscall.Errno
	if _, err := fmt.Fscanln(u.answers, &errno); err != nil || errno == 0 {
		return err
	}
	return errno
}

func (u *diskUser) expect(order string, want error) {
	u.t.Helper()
	u.order(order)
	if err := u.answer(Patience); !errors.Is(err, want) {
		u.t.Fatalf("%s: got %v, want %v", order, err, want)
	}
}

// expectHeld orders a sync that must not return.
func (u *diskUser) expectHeld() {
	u.t.Helper()
	u.order("sync a")
	if err := u.answer(200 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		u.t.Fatalf("a sync that should be held up got %v", err)
	}
}

func TestOnlyTheChosenSyncFails(t *testing.T) {
	disk := newDisk()
	u := startDiskUser(t, disk)
	fault := disk.FailSync("a", 2)
	for _, order := range []string{"sync b", "sync a", "write a", "sync b"} {
		u.expect(order, nil)
	}
	if fault.Fired() {
		t.Error("the fault fired early")
	}
	u.expect("sync a", syscall.EIO)
	if !fault.Fired() {
		t.Error("the fault does not know that it fired")
	}
	u.expect("sync a", nil)

	disk.FailSync(AnyFile, 2)
	u.expect("sync a", nil)
	u.expect("sync b", syscall.EIO)

	fault = disk.FailSync("a", 1)
	disk.Heal()
	if u.expect("sync a", nil); fault.Fired() {
		t.Error("the fault fired after Heal")
	}
}

func TestWritesFailUntilHealed(t *testing.T) {
	disk := newDisk()
	u := startDiskUser(t, disk)
	disk.FailWrites("a")
	u.expect("write a", syscall.ENOSPC)
	u.expect("sync a", nil)
	u.expect("write b", nil)
	for name, want := range map[string]string{"a": "", "b": "written"} {
		if got, err := os.ReadFile(filepath.Join(u.dir, name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
		}
	}

	disk.FailWrites(AnyFile)
	u.expect("write b", syscall.ENOSPC)
	t.Log("the fault outlasts the process, and spares those that are not on the disk")
	startDiskUser(t, disk).expect("write b", syscall.ENOSPC)
	startDiskUser(t, nil).expect("write b", nil)

	disk.Heal()
	u.expect("write a", nil)
}

func TestSlowSyncs(t *testing.T) {
	t.Parallel()
	disk := newDisk()
	u := startDiskUser(t, disk)
	u.expect("sync a", nil)
	const delay = 100 * time.Millisecond
	disk.SlowSyncs(delay)
	began := time.Now()
	if u.expect("sync a", nil); time.Since(began) < delay {
		t.Errorf("a sync took %v, want at least %v", time.Since(began), delay)
	}

	t.Log("writes are not held up, and Heal lets a sync go")
	disk.SlowSyncs(time.Hour)
	u.expect("write a", nil)
	u.expectHeld()
	disk.Heal()
	if err := u.answer(Patience); err != nil {
		t.Fatal(err)
	}

	t.Log("a process can be killed in the middle of a sync")
	disk.SlowSyncs(time.Hour)
	u.expectHeld()
	_ = u.Process.Kill()
	select {
	case <-u.exited:
		if u.err == nil || u.err.Error() != "signal: killed" {
			t.Errorf("it ended with %v", u.err)
		}
	case <-time.After(Patience):
		t.Fatal("it did not end")
	}
}

// schedd syncs its files with fdatasync, which TestDiskUser does not.
func TestFaultsReachEachFileOfAMember(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"state.db", "raft.db", "raft.journal"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			cluster := NewCluster(t, 1)
			cluster.UseFaultyDisks()
			m := cluster.Members[0]
			cluster.Start()
			fault, c := m.Disk.FailSync(file, 1), m.Client()
			// The write may fail. Stopping moves the journal to raft.db and flushes state.db.
			go func() { _, _ = c.Apply(t.Context(), &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}}) }()
			Eventually(t, "the write or the fault", func() error {
				if view, err := m.view(time.Second); fault.Fired() || err == nil && view.GetMembers()[0].GetRevision() > 0 {
					return nil
				}
				return errors.New("neither has happened")
			})
			_ = m.process.Process.Signal(syscall.SIGTERM) // it may have stopped by itself
			_ = m.Wait()
			if !fault.Fired() {
				t.Error("no sync of the file failed")
			}
		})
	}
}
