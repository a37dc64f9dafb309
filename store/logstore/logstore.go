// Package logstore puts a journal in front of Raft's log in bbolt.
//
// A bbolt commit writes several pages and syncs twice, and every call waits for
// one. An append to the journal writes one run of blocks and syncs once. Entries
// move on to bbolt in bulk: when the journal is full, with an entry that is large,
// before any are deleted, and at Close.
//
// The log is what bbolt has, followed by the later entries of the journal's present
// lap. bbolt says which lap that is, and a lap ends only when bbolt has all of it.
//
// After a sync has failed, a Store refuses every change with disk.ErrSync. Opening
// it again writes anew whatever that sync may have left out.
package logstore

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/fifo"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

const (
	// noLap means that bbolt has the whole log.
	noLap = 0
	// Beyond maxJournaled bytes, writing them twice costs more than the second sync.
	maxJournaled = journalBytes / 8
)

var (
	lapKey        = []byte("schedd.lap")
	incompleteKey = []byte("schedd.incomplete")
)

// A Store is a raft.LogStore and raft.StableStore. It need not keep an entry's
// Extensions, which schedd does not use, or its AppendedAt, which is for metrics.
type Store struct {
	db         *raftboltdb.BoltStore
	path       string // of db
	disk       disk.Disk
	incomplete atomic.Bool
	// sound ends when a sync fails, with that failure as its cause.
	sound context.Context
	fail  context.CancelCauseFunc

	// writing is held for any change, and guards what follows.
	writing fifo.Mutex
	journal *journal
	lap     uint64
	// appendable is unset if there is no lap, or if a record of it may be torn.
	appendable bool

	mu sync.RWMutex
	// recent is the entries that only the journal has, and last the log's last index.
	// Changing them takes both locks.
	recent []*raft.Log
	last   uint64
}

// Open reads the journal that belongs to db, which is the file at dbPath. Unless it
// fails, db is the Store's to use and to close.
func Open(d disk.Disk, db *raftboltdb.BoltStore, dbPath, journalPath string) (_ *Store, err error) {
	s := &Store{db: db, path: dbPath, disk: d, writing: fifo.NewMutex()}
	s.sound, s.fail = context.WithCancelCause(context.Background())
	if s.lap, err = s.number(lapKey); err != nil {
		return nil, err
	}
	incomplete, err := s.number(incompleteKey)
	if err != nil {
		return nil, err
	}
	s.incomplete.Store(incomplete != 0)
	if s.last, err = db.LastIndex(); err != nil {
		return nil, err
	}
	var found lapContents
	if s.journal, found, err = openJournal(d, journalPath, s.lap); err != nil {
		return nil, err
	}
	for _, payload := range found.payloads {
		if err := s.replay(payload); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", boltfile.ErrDamaged, err), s.journal.file.Close())
		}
	}
	if found.damagedTail {
		if err := s.SetIncomplete(true); err != nil {
			return nil, errors.Join(err, s.journal.file.Close())
		}
	}
	return s, nil
}

// number returns 0 for a key that was never set.
func (s *Store) number(key []byte) (uint64, error) {
	n, err := s.db.GetUint64(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return 0, nil
	}
	return n, err
}

// Incomplete reports whether damage may have taken entries from the end of the log
// that had been acknowledged. It stays so across restarts, until SetIncomplete.
func (s *Store) Incomplete() bool { return s.incomplete.Load() }

// SetIncomplete durably changes what Incomplete reports.
func (s *Store) SetIncomplete(incomplete bool) error {
	var stored uint64
	if incomplete {
		stored = 1
	}
	err := s.SetUint64(incompleteKey, stored)
	if err == nil {
		s.incomplete.Store(incomplete)
	}
	return err
}

// MarkIncomplete is SetIncomplete for a file with a damaged meta page, before it is
// opened. Opening it commits, which overwrites the only sign of the damage.
func MarkIncomplete(d disk.Disk, dbPath string) error {
	db, err := bbolt.Open(dbPath, 0o600, boltfile.Options())
	if err != nil {
		return err
	}
	return errors.Join(d.Commit(dbPath, func() error {
		return db.Update(func(tx *bbolt.Tx) error {
			// This is how raft-boltdb stores a number.
			values, err := tx.CreateBucketIfNotExists([]byte("conf"))
			if err != nil {
				return err
			}
			return values.Put(incompleteKey, binary.BigEndian.AppendUint64(nil, 1))
		})
	}), db.Close())
}

// Get returns raftboltdb.ErrKeyNotFound for a key that was never set.
func (s *Store) Get(key []byte) ([]byte, error) { return s.db.Get(key) }

// GetUint64 is Get for a number.
func (s *Store) GetUint64(key []byte) (uint64, error) { return s.db.GetUint64(key) }

// Set returns once the value is durable.
func (s *Store) Set(key, value []byte) error {
	return s.change(func() error { return s.commit(func() error { return s.db.Set(key, value) }) })
}

// SetUint64 is Set for a number.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.change(func() error { return s.setNumber(key, value) })
}

func (s *Store) setNumber(key []byte, value uint64) error {
	return s.commit(func() error { return s.db.SetUint64(key, value) })
}

func (s *Store) commit(transaction func() error) error { return s.disk.Commit(s.path, transaction) }

// change runs one change at a time, and none after a failed sync.
func (s *Store) change(write func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	err := write()
	if errors.Is(err, disk.ErrSync) && !failpoint.Removed("log-distrusted") {
		s.fail(err)
	}
	return err
}

// Failed is closed when a sync has failed.
func (s *Store) Failed() <-chan struct{} { return s.sound.Done() }

// Err returns the sync that failed, or nil.
func (s *Store) Err() error { return context.Cause(s.sound) }

func (s *Store) replay(payload []byte) error {
	var record storagev1.Append
	if err := proto.Unmarshal(payload, &record); err != nil {
		return err
	}
	for _, l := range record.Logs {
		if l.Index > s.last+1 {
			return fmt.Errorf("its journal goes on with entry %d after %d", l.Index, s.last)
		}
		if l.Index == s.last+1 {
			s.recent = append(s.recent, &raft.Log{Index: l.Index, Term: l.Term, Type: raft.LogType(l.Type), Data: l.Data})
			s.last++
		}
	}
	return nil
}

// FirstIndex returns 0 for an empty log.
func (s *Store) FirstIndex() (uint64, error) {
	// In this order, an entry that is moving is seen in one place or the other.
	s.mu.RLock()
	recent := s.recent
	s.mu.RUnlock()
	first, err := s.db.FirstIndex()
	if err == nil && first == 0 && len(recent) > 0 {
		first = recent[0].Index
	}
	return first, err
}

// LastIndex returns 0 for an empty log.
func (s *Store) LastIndex() (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.last, nil
}

// GetLog returns raft.ErrLogNotFound for an entry that is not in the log.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	s.mu.RLock()
	recent, last := s.recent, s.last
	s.mu.RUnlock()
	if index > last {
		return raft.ErrLogNotFound // even if a failed sync has left it in bbolt
	}
	if len(recent) == 0 || index < recent[0].Index {
		return s.db.GetLog(index, entry)
	}
	*entry = *recent[index-recent[0].Index]
	return nil
}

// StoreLog is StoreLogs for one entry.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs returns once the entries are durable. They must not change afterwards.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	return s.change(func() error { return s.append(entries) })
}

func (s *Store) append(entries []*raft.Log) error {
	if !s.appendable {
		// A record that failed may be whole on disk, and must not follow other entries.
		if err := s.endLap(); err != nil {
			return err
		}
	}
	record, bytes := &storagev1.Append{}, 0
	for i, l := range entries {
		// After a snapshot from the leader, Raft leaves a gap.
		if bytes += len(l.Data); bytes > maxJournaled || l.Index != s.last+1+uint64(i) {
			return s.moveToBolt(entries)
		}
		record.Logs = append(record.Logs, &storagev1.Append_Log{Index: l.Index, Term: l.Term, Type: uint32(l.Type), Data: l.Data})
	}
	payload, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	if !s.appendable || !s.journal.hasRoom(payload) {
		if err := s.nextLap(); err != nil {
			return err
		}
	}
	if err := s.journal.append(s.lap, payload); err != nil {
		s.appendable = false
		return err
	}
	s.set(append(s.recent, entries...), s.last+uint64(len(entries)))
	return nil
}

// DeleteRange deletes the entries from one index to another, both included.
func (s *Store) DeleteRange(from, to uint64) error {
	failpoint.Crash("before cutting the log")
	defer failpoint.Crash("log cut")
	return s.change(func() error {
		// The journal would bring them back.
		if err := s.endLap(); err != nil {
			return err
		}
		return s.changeBolt(func() error { return s.db.DeleteRange(from, to) })
	})
}

// Close leaves the whole log in bbolt if it can, and else the journal serves.
func (s *Store) Close() error {
	_ = s.change(s.endLap)
	return errors.Join(s.journal.file.Close(), s.db.Close())
}

// endLap leaves the whole log in bbolt, and nothing of worth in the journal.
func (s *Store) endLap() error {
	if s.lap == noLap {
		return nil
	}
	s.appendable = false
	if err := s.moveToBolt(nil); err != nil {
		return err
	}
	failpoint.Crash("journal moved")
	if err := s.setNumber(lapKey, noLap); err != nil {
		return err
	}
	s.lap = noLap
	return nil
}

func (s *Store) nextLap() error {
	if err := s.endLap(); err != nil {
		return err
	}
	failpoint.Crash("lap ended")
	lap := newLap()
	if err := s.journal.begin(lap); err != nil {
		return err
	}
	failpoint.Crash("lap begun")
	if err := s.setNumber(lapKey, lap); err != nil {
		return err
	}
	s.lap, s.appendable = lap, true
	return nil
}

// moveToBolt stores the recent entries and then others, in one transaction.
func (s *Store) moveToBolt(others []*raft.Log) error {
	entries := slices.Concat(s.recent, others)
	if len(entries) == 0 {
		return nil
	}
	return s.changeBolt(func() error { return s.db.StoreLogs(entries) })
}

// changeBolt runs a change after which bbolt has the whole log.
func (s *Store) changeBolt(change func() error) error {
	if err := s.commit(change); err != nil {
		return err
	}
	last, err := s.db.LastIndex()
	if err == nil {
		s.set(nil, last)
	}
	return err
}

func (s *Store) set(recent []*raft.Log, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent, s.last = recent, last
}

func newLap() uint64 {
	var random [8]byte
	rand.Read(random[:])
	return max(binary.BigEndian.Uint64(random[:]), noLap+1)
}
