// Package logstore puts a journal in front of Raft's log in bbolt.
//
// A bbolt commit writes several pages and syncs twice, and every call waits for
// one. An append to the journal writes one run of blocks and syncs once. Entries
// move on to bbolt in bulk: when the journal is full, with an entry that is large,
// before any are deleted, and at Close.
//
// The log is what bbolt has, followed by the later entries of the journal's present
// lap. bbolt says which lap that is, and a lap ends only when bbolt has all of it.
package logstore

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/boltfile"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

const (
	// noLap means that bbolt has the whole log.
	noLap = 0
	// Beyond maxJournaled bytes, writing them twice costs more than the second sync.
	maxJournaled = journalBytes / 8
)

var lapKey = []byte("schedd.lap")

// bolt is a raftboltdb.BoltStore, or one with faults. A commit whose last sync
// fails has taken effect all the same.
type bolt interface {
	raft.LogStore
	raft.StableStore
	Close() error
}

// A Store is a raft.LogStore and raft.StableStore. It need not keep an entry's
// Extensions, which schedd does not use, or its AppendedAt, which is for metrics.
type Store struct {
	raft.StableStore
	db bolt

	// writing is held for any change of the log, and guards what follows.
	writing sync.Mutex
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

// Open reads the journal that belongs to db. Unless it fails, db is the Store's to
// use and to close.
func Open(db *raftboltdb.BoltStore, journalPath string) (_ *Store, err error) {
	s := &Store{StableStore: db, db: db}
	if s.lap, err = db.GetUint64(lapKey); err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, err
	}
	if s.last, err = db.LastIndex(); err != nil {
		return nil, err
	}
	var payloads [][]byte
	if s.journal, payloads, err = openJournal(journalPath, s.lap); err != nil {
		return nil, err
	}
	for _, payload := range payloads {
		if err := s.replay(payload); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", boltfile.ErrDamaged, err), s.journal.file.Close())
		}
	}
	return s, nil
}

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
		return raft.ErrLogNotFound // even if a failed commit has left it in bbolt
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
	s.writing.Lock()
	defer s.writing.Unlock()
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
	s.writing.Lock()
	defer s.writing.Unlock()
	// The journal would bring them back.
	if err := s.endLap(); err != nil {
		return err
	}
	return s.changeBolt(func() error { return s.db.DeleteRange(from, to) })
}

// Close leaves the whole log in bbolt if it can, and else the journal serves.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.endLap()
	return errors.Join(s.journal.file.Close(), s.db.Close())
}

// endLap leaves the whole log in bbolt, and nothing of worth in the journal.
func (s *Store) endLap() error {
	if err := s.dropFailed(); err != nil || s.lap == noLap {
		return err
	}
	s.appendable = false
	if err := s.moveToBolt(nil); err != nil {
		return err
	}
	if err := s.db.SetUint64(lapKey, noLap); err != nil {
		return err
	}
	s.lap = noLap
	return nil
}

func (s *Store) nextLap() error {
	if err := s.endLap(); err != nil {
		return err
	}
	// From here on bbolt may name the lap, even after an error.
	s.lap = newLap()
	if err := s.journal.begin(s.lap); err != nil {
		return err
	}
	err := s.db.SetUint64(lapKey, s.lap)
	s.appendable = err == nil
	return err
}

// dropFailed deletes what a failed commit has left beyond the end of the log. At
// the next start it would take the place of other entries, or follow them.
func (s *Store) dropFailed() error {
	last, err := s.db.LastIndex()
	if err != nil || last <= s.last {
		return err
	}
	return s.db.DeleteRange(s.last+1, last)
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
	if err := change(); err != nil {
		// It may be on disk all the same, and would then hide later records of this lap.
		s.appendable = false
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
