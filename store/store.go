// Package store keeps the state file: every record, and the Raft log index that
// the records reflect.
//
// The file is written behind. Raft's log is what makes an answer durable; the
// file makes a restart fast and is what snapshots are read from. Each flush is
// one synced transaction, so whenever the process dies, the file holds exactly
// the state as of some applied entry.
//
// After a failed sync, or once the file is found damaged, nothing more is read from
// it or written to it until it has been replaced.
//
// Stage, and the calls that replace the file, must come from one goroutine at a
// time. Everything else is safe for concurrent use.
//
// This package is outside the compatibility promise: its API may change in any release.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/fifo"
	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

var (
	// ErrDamaged means that a file or snapshot is not as it was written.
	ErrDamaged = boltfile.ErrDamaged
	// ErrNewerFormat means that a later version of schedd wrote the data.
	ErrNewerFormat = errors.New("written by a newer schedd")
)

// A Position says how far a set of records has come.
type Position struct {
	Index    uint64 // of the last Raft log entry applied
	Revision uint64
	LastID   uint64
	Level    uint32 // the cluster's feature level
	// ClusterID is empty unless the cluster's first leader drew one.
	ClusterID string
}

// FirstLevel is the feature level of a cluster that has never raised it.
const FirstLevel = 1

// CheckLevel fails with ErrNewerFormat if a cluster's feature level is more than
// a build supports.
func CheckLevel(level, supported uint32) error {
	if level <= supported {
		return nil
	}
	return fmt.Errorf("%w: it needs feature level %d and this version supports up to %d; run the newer version",
		ErrNewerFormat, level, supported)
}

// CheckFormat fails with ErrNewerFormat unless data has the one format that a build reads.
func CheckFormat(format, supported uint64) error {
	if format == supported {
		return nil
	}
	return fmt.Errorf("%w: it has format %d and this version reads format %d; run the newer version", ErrNewerFormat, format, supported)
}

// Options are what a Store is opened with.
type Options struct {
	// Level is the highest feature level whose records the caller can load.
	Level uint32
	Log   *slog.Logger
	// Disk defaults to the real one.
	Disk disk.Disk
	// Damaged, if set, is told why the open file can no longer be trusted. It must
	// not call the Store.
	Damaged func(error)
}

func (o Options) disk() disk.Disk { return cmp.Or[disk.Disk](o.Disk, disk.OS{}) }

// A Loader receives records in order of kind and then id. It may keep them, but of
// a pod's only what the Pod's fields hold. If the call it was given to fails, what it
// received must be thrown away.
type Loader func(...*storagev1.Record) error

// A Store is an open state file and the changes on their way to it.
type Store struct {
	path    string
	options Options

	// fileMu is held to write to the file or to replace it. It comes before mu.
	fileMu fifo.Mutex
	db     *bbolt.DB
	// damage is why db cannot be trusted, or nil.
	damage error
	// flushing is older than staged. It stays as it is until it has been written.
	flushing *changes
	// beforeFlush may be nil.
	beforeFlush func()

	mu            sync.Mutex
	room          *sync.Cond // signalled when WaitForRoom may have to wait no longer
	staged        *changes
	flushingBytes int
	flushingHeld  *Position // the heldAt of flushing
	flushErr      error
	unblocked     bool

	hurry   wait.Signal
	stop    chan struct{}
	stopped chan struct{}
}

// Open opens an existing state file, verifies it, and passes every record to
// load. It fails with fs.ErrNotExist or ErrDamaged if the file must be rebuilt.
func Open(path string, load Loader, o Options) (*Store, error) {
	db, at, err := openFile(path, o.Level, load)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return start(path, db, at, o), nil
}

// Create makes an empty state file, in place of any that is there.
func Create(path string, o Options) (*Store, error) {
	db, err := buildFile(o.disk(), path, fillWithNothing)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	return start(path, db, Position{Level: FirstLevel}, o), nil
}

func fillWithNothing(update updater) error {
	return update(func(tx *bbolt.Tx) error {
		_, err := recordBuckets(tx)
		return errors.Join(err, writeHeader(tx, Position{Level: FirstLevel}, 0))
	})
}

func start(path string, db *bbolt.DB, at Position, o Options) *Store {
	s := &Store{
		path: path, options: o, fileMu: fifo.NewMutex(), db: db, staged: newChanges(at),
		hurry: wait.NewSignal(), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	s.room = sync.NewCond(&s.mu)
	go s.flushInBackground()
	return s
}

// Position returns the position of what has been staged, flushed or not.
func (s *Store) Position() Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.staged.to
}

// Stage notes the facts of the log entry at index, to be written later. A nil
// entry only advances the index. The entry must not change afterwards. After an error nothing has been staged.
func (s *Store) Stage(index uint64, e *storagev1.Entry) error { return s.stage(index, e, false) }

// StageHeld is Stage for an entry that Acknowledged must not pass until the file has it.
func (s *Store) StageHeld(index uint64, e *storagev1.Entry) error { return s.stage(index, e, true) }

// Acknowledged is Position, but stops short of any entry from StageHeld that has yet to be written.
func (s *Store) Acknowledged() Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *cmp.Or(s.flushingHeld, s.staged.heldAt, &s.staged.to)
}

func (s *Store) stage(index uint64, e *storagev1.Entry, held bool) error {
	if err := CheckFacts(e); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if held && s.staged.heldAt == nil {
		s.staged.heldAt = new(s.staged.to)
	}
	s.staged.addEntry(index, e)
	if s.staged.bytes >= flushBytes {
		s.hurry.Raise()
	}
	return nil
}

// WaitForRoom blocks while too much is staged, so that a slow or full disk
// slows the member down rather than filling its memory.
func (s *Store) WaitForRoom() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.staged.bytes+s.flushingBytes >= maxUnflushedBytes && !s.unblocked {
		s.room.Wait()
	}
}

// Unblock ends all waiting for room, now and later. It lets a member shut down
// while its disk is full.
func (s *Store) Unblock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unblocked = true
	s.room.Broadcast()
}

// Err returns why the last flush failed, or nil if it did not.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flushErr
}

// BeforeFlush sets a function to call before staged changes are written. It must not call the Store.
func (s *Store) BeforeFlush(f func()) {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	s.beforeFlush = f
}

// Flush writes everything staged so far. If it fails with the file still sound, the
// changes are kept for the next attempt and the file stays at its old position.
func (s *Store) Flush() error {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	return s.flush()
}

func (s *Store) flush() error {
	if s.damage != nil {
		return s.damage
	}
	if err := s.writeFlushing(); err != nil {
		return err
	}
	s.mu.Lock()
	if s.staged.to != s.staged.from {
		s.flushing, s.flushingBytes, s.flushingHeld = s.staged, s.staged.bytes, s.staged.heldAt
		s.staged = newChanges(s.flushing.to)
	}
	s.mu.Unlock()
	return s.writeFlushing()
}

func (s *Store) writeFlushing() error {
	if s.flushing == nil {
		return nil
	}
	if s.beforeFlush != nil {
		s.beforeFlush()
	}
	failpoint.Crash("before a flush")
	err := boltfile.Guard(func() error { return updaterOf(s.options.disk(), s.db, s.path)(s.flushing.write) })
	if s.noticeDamage(err); s.damage != nil {
		return s.damage
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.flushErr = fmt.Errorf("write %s: %w", s.path, err)
		return s.flushErr
	}
	failpoint.Crash("flushed")
	s.forgetFlushing()
	return nil
}

// noticeDamage gives the file up if err calls for that. It needs fileMu.
//
// A commit whose last sync fails shows in the file all the same, so trying it again
// would count its records twice.
func (s *Store) noticeDamage(err error) {
	syncFailed := errors.Is(err, disk.ErrSync) && !failpoint.Removed("state-file-distrusted")
	if s.damage != nil || !syncFailed && !errors.Is(err, ErrDamaged) {
		return
	}
	s.damage = fmt.Errorf("%s: %w", s.path, err)
	if s.options.Damaged != nil {
		s.options.Damaged(s.damage)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held := cmp.Or(s.flushingHeld, s.staged.heldAt) // it stands until the file is replaced
	s.staged = newChanges(s.staged.to)
	s.staged.heldAt = held
	s.forgetFlushing()
}

// forgetFlushing needs both locks.
func (s *Store) forgetFlushing() {
	s.flushing, s.flushingBytes, s.flushingHeld, s.flushErr = nil, 0, nil, nil
	s.room.Broadcast()
}

// view flushes and then reads the file as it stands. Flushes go on meanwhile.
func (s *Store) view(read func(*bbolt.Tx) error) error {
	tx, err := s.beginAfterFlush()
	if err != nil {
		return err
	}
	db := tx.DB()
	if err = errors.Join(boltfile.Guard(func() error { return read(tx) }), tx.Rollback()); err != nil {
		s.fileMu.Lock()
		defer s.fileMu.Unlock()
		if s.db == db {
			s.noticeDamage(err)
		}
	}
	return err
}

func (s *Store) beginAfterFlush() (*bbolt.Tx, error) {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	if err := s.flush(); err != nil {
		return nil, err
	}
	return s.db.Begin(false)
}

// Load passes every record, staged ones included, to load.
func (s *Store) Load(load Loader) (at Position, err error) {
	err = s.view(func(tx *bbolt.Tx) (err error) {
		at, err = loadRecords(tx, s.options.Level, load)
		return err
	})
	return at, err
}

// SetAside moves the file to path, with all that is staged if it can be written.
// The file must then be replaced. If it has been moved already, that one stays.
func (s *Store) SetAside(path string) error {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	_ = s.flush() // it is only kept to be looked at
	if err := os.Rename(s.path, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.damage = cmp.Or(s.damage, fmt.Errorf("%s is being rebuilt", s.path))
	return nil
}

// Close flushes and closes the file, or removes it if it cannot be trusted. It must
// be called once.
func (s *Store) Close() error {
	s.Unblock()
	close(s.stop)
	<-s.stopped
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	err := s.flush()
	if s.damage != nil {
		return errors.Join(s.db.Close(), os.RemoveAll(s.path))
	}
	return errors.Join(err, s.db.Close())
}
