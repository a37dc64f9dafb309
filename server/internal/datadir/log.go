package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/wait"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/store"
	"github.com/schedd-project/schedd/store/boltfile"
	"github.com/schedd-project/schedd/store/logstore"
)

// logFormat is the version of the log file and of the directory around it.
const logFormat = 1

var formatKey = []byte("schedd.format")

const lostLogAdvice = `see "Replace a member" in docs/operations.md`

// A Log is Raft's log and stable store. It also checks what it reads,
// counts what it appends, and remembers whether the last append failed.
type Log struct {
	*logstore.Store
	// Grew is raised after each append.
	Grew wait.Signal

	mu        sync.Mutex
	growth    Extent // since the last snapshot
	appendErr error
}

// An Extent is the size of part of the log.
type Extent struct {
	Entries uint64
	Bytes   int64
}

func (g *Extent) add(l *raft.Log) {
	g.Entries++
	g.Bytes += int64(len(l.Data))
}

// openBolt commits an empty transaction, which also stores the one before if that
// one's last sync failed.
func openBolt(d disk.Disk, path string) (db *raftboltdb.BoltStore, err error) {
	committed := d.Commit(path, func() error {
		db, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltfile.Options(), MsgpackUseNewTimeFormat: true})
		return err
	})
	if err == nil && committed != nil && db != nil {
		_ = db.Close()
		db = nil
	}
	return db, cmp.Or(err, committed)
}

// createLog writes the log of a new member, whole or not at all. One that
// joins has no founders, and gets every entry from the leader.
func createLog(d disk.Disk, path string, record *storagev1.Identity, founders map[string]string) error {
	temporary := path + ".tmp"
	if err := os.RemoveAll(temporary); err != nil {
		return err
	}
	db, err := openBolt(d, temporary)
	if err == nil {
		err = errors.Join(db.SetUint64(formatKey, logFormat), identity.Save(db, record), bootstrap(db, identity.IDOf(record), founders), db.Close())
	}
	if err == nil {
		err = disk.Rename(d, temporary, path)
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", LogFile, err)
	}
	return nil
}

func bootstrap(db *raftboltdb.BoltStore, self identity.ID, founders map[string]string) error {
	if len(founders) == 0 {
		return nil
	}
	// Every founder must write the very same first entry.
	var members raft.Configuration
	for _, name := range slices.Sorted(maps.Keys(founders)) {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(founders[name])})
	}
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(self)
	return raft.BootstrapCluster(config, db, db, raft.NewDiscardSnapshotStore(), nil, members)
}

// openLog opens a log, which must carry on from the newest snapshot.
func openLog(d disk.Disk, path string, snapshot raft.SnapshotMeta) (*Log, error) {
	l := &Log{Grew: wait.NewSignal()}
	var db *raftboltdb.BoltStore
	err := boltfile.Check(path)
	if err == nil {
		err = boltfile.Guard(func() error {
			hasLastCommit, err := boltfile.BothMetaPagesSound(path)
			if err == nil && !hasLastCommit {
				err = logstore.MarkIncomplete(d, path)
			}
			if err != nil {
				return err
			}
			if db, err = openBolt(d, path); err != nil {
				return err
			}
			if err := checkLogFormat(db); err != nil {
				return err
			}
			if l.Store, err = logstore.Open(d, db, path, filepath.Join(filepath.Dir(path), journalFile)); err != nil {
				return err
			}
			if err := l.dropOvertaken(snapshot); err != nil {
				return err
			}
			return l.checkEntries(snapshot.Index)
		})
	}
	if err != nil && db != nil {
		// With db closed first, nothing is moved into a file that is damaged.
		_ = db.Close()
		if l.Store != nil {
			_ = l.Close()
		}
	}
	if errors.Is(err, boltfile.ErrDamaged) {
		return nil, fmt.Errorf("%s: %w; %s", LogFile, err, lostLogAdvice)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", LogFile, err)
	}
	return l, nil
}

func checkLogFormat(db *raftboltdb.BoltStore) error {
	format, err := db.GetUint64(formatKey)
	if err != nil {
		return fmt.Errorf("%w: it does not say what format it has", boltfile.ErrDamaged)
	}
	return store.CheckFormat(format, logFormat)
}

// dropOvertaken deletes entries that do not lead up to a snapshot, as a crash leaves
// them while one is installed. Some may never have been committed, and as a leader the
// member would send them to a follower that is as far behind.
func (l *Log) dropOvertaken(snapshot raft.SnapshotMeta) error {
	first, err := l.FirstIndex()
	if err != nil || first == 0 || first > snapshot.Index || failpoint.Removed("log-dropped-at-restart") {
		return err
	}
	var entry raft.Log
	switch err := l.GetLog(snapshot.Index, &entry); {
	case errors.Is(err, raft.ErrLogNotFound):
		return l.DeleteRange(0, snapshot.Index)
	case err != nil || entry.Term == snapshot.Term:
		return nil //nolint:nilerr // the snapshot makes up for a damaged entry
	}
	// If it is rather the snapshot that is wrong, what follows was acknowledged.
	if err := l.SetIncomplete(true); err != nil {
		return err
	}
	return l.DeleteRange(0, math.MaxUint64)
}

// MarkComplete records that a log which was incomplete is no longer. If that cannot be
// stored, it stays incomplete until the next call.
func (l *Log) MarkComplete(logger *slog.Logger, why string) {
	if l.Incomplete() && l.SetIncomplete(false) == nil {
		logger.Info("the log is no longer in doubt", "because", why)
	}
}

// checkEntries reads what Raft will read as it starts, when an error is a panic.
func (l *Log) checkEntries(snapshotIndex uint64) error {
	last, err := l.LastIndex()
	if err != nil {
		return err
	}
	for index := snapshotIndex + 1; index <= last; index++ {
		var entry raft.Log
		if err := l.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			return fmt.Errorf("%w: entry %d is neither in the log nor in a snapshot", boltfile.ErrDamaged, index)
		} else if err != nil {
			return err
		}
		l.growth.add(&entry)
	}
	return nil
}

// GetLog keeps a damaged entry from being applied or copied to other members.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	err := l.Store.GetLog(index, entry)
	switch {
	case errors.Is(err, raft.ErrLogNotFound):
		return err // unwrapped, as Raft compares it with ==
	case err != nil:
		return fmt.Errorf("entry %d: %w: %w", index, boltfile.ErrDamaged, err)
	case entry.Index != index || entry.Type == raft.LogCommand && raftfsm.Verify(entry.Data) != nil:
		return fmt.Errorf("entry %d: %w", index, boltfile.ErrDamaged)
	}
	return nil
}

// StoreLog appends one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries durably.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	err := l.Store.StoreLogs(entries)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.appendErr = err; err != nil {
		return err
	}
	for _, entry := range entries {
		l.growth.add(entry)
	}
	l.Grew.Raise()
	return nil
}

// AppendErr returns why the last append failed, or nil if it did not.
func (l *Log) AppendErr() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.appendErr
}

// SinceSnapshot returns what has been appended since the last snapshot.
func (l *Log) SinceSnapshot() Extent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.growth
}

// Snapshotted takes what a snapshot has covered off the count.
func (l *Log) Snapshotted(g Extent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.growth.Entries -= g.Entries
	l.growth.Bytes -= g.Bytes
}

// Tail returns how many of the newest entries fit within a limit.
func (l *Log) Tail(limit Extent) uint64 {
	var g Extent
	index, err := l.LastIndex()
	for ; err == nil && g.Entries < limit.Entries && g.Bytes < limit.Bytes; index-- {
		var entry raft.Log
		if err = l.GetLog(index, &entry); err == nil {
			g.add(&entry)
		}
	}
	return g.Entries
}
