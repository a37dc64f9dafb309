//go:build unix

package harness

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// AnyFile stands for every file and directory, where a Disk takes a file's name.
const AnyFile = "*"

// A Disk makes one member's syncs and writes slow or fail. It works on any build,
// since the kernel hands it the member's system calls.
//
// Files are named without their directory, such as "state.db". As on a real disk,
// a fault outlasts a restart. The methods are safe for concurrent use, whether or
// not the member runs.
type Disk struct {
	mu      sync.Mutex
	delay   time.Duration
	healed  chan struct{} // closed and replaced by Heal
	failing []*SyncFault
	full    []string
}

// A SyncFault is one sync that is to fail.
type SyncFault struct {
	file  string
	left  int // syncs until it fires; the Disk's lock guards it
	fired atomic.Bool
}

// Fired reports whether the member has been given the error.
func (f *SyncFault) Fired() bool { return f.fired.Load() }

// CanFaultDisks returns why UseFaultyDisk would skip the test, or nil.
func CanFaultDisks() error {
	if err := canIntercept(); err != nil {
		return fmt.Errorf("disk faults need seccomp user notifications: %w", err)
	}
	return nil
}

// UseFaultyDisk gives the member a Disk, which is healthy at first. The member
// must be stopped. It skips the test on anything but Linux 5.19 or later, on amd64
// or arm64, and where the kernel refuses.
func (m *Member) UseFaultyDisk() {
	m.tb.Helper()
	if err := CanFaultDisks(); err != nil {
		m.tb.Skip(err)
	}
	if m.process != nil {
		m.tb.Fatalf("give member %s a faulty disk: it is running", m.Name)
	}
	m.Disk = newDisk()
}

// UseFaultyDisks is UseFaultyDisk for every member, those added later too.
func (c *Cluster) UseFaultyDisks() {
	c.tb.Helper()
	c.forAllMembers((*Member).UseFaultyDisk)
}

func newDisk() *Disk { return &Disk{healed: make(chan struct{})} }

// SlowSyncs makes every later sync take this much longer.
func (d *Disk) SlowSyncs(by time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.delay = by
}

// FailSync makes the nth sync of a file from now fail with EIO, where 1 is the
// next. What was written stays in the page cache, and later syncs succeed.
func (d *Disk) FailSync(file string, nth int) *SyncFault {
	d.mu.Lock()
	defer d.mu.Unlock()
	fault := &SyncFault{file: file, left: nth}
	d.failing = append(d.failing, fault)
	return fault
}

// FailWrites makes every write to a file fail with ENOSPC, even one over bytes
// that it has. It reaches only writes at an offset, which are all those of
// state.db, raft.db and raft.journal. For a snapshot's, see LimitFileSize.
func (d *Disk) FailWrites(file string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.full = append(d.full, file)
}

// Heal ends every fault, and lets the syncs that are being held up go on.
func (d *Disk) Heal() {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.healed)
	d.delay, d.healed, d.failing, d.full = 0, make(chan struct{}), nil, nil
}

// A verdict is what becomes of one system call.
type verdict struct {
	delay  time.Duration
	healed <-chan struct{} // ends the delay early
	errno  syscall.Errno   // 0 lets the call run
	fires  []*SyncFault
}

func (d *Disk) judgeSync(file string) verdict {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := verdict{delay: d.delay, healed: d.healed}
	d.failing = slices.DeleteFunc(d.failing, func(f *SyncFault) bool {
		if f.file != file && f.file != AnyFile {
			return false
		}
		if f.left--; f.left > 0 {
			return false
		}
		v.errno, v.fires = syscall.EIO, append(v.fires, f)
		return true
	})
	return v
}

func (d *Disk) judgeWrite(file string) verdict {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(d.full, file) || slices.Contains(d.full, AnyFile) {
		return verdict{errno: syscall.ENOSPC}
	}
	return verdict{}
}
