package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/schedd-project/schedd/internal/boltfile"
)

const (
	dbFile, journalFile = "db", "journal"
	sectorBytes         = 512
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) (*Store, error) {
	// bbolt's own syncs are not under test.
	db, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, dbFile), BoltOptions: boltfile.Options(), NoSync: true})
	must(t, err)
	s, err := Open(db, filepath.Join(dir, journalFile))
	if err != nil {
		must(t, db.Close())
	}
	return s, err
}

// An image is the two files as a power loss leaves them.
type image struct{ db, journal []byte }

// A disk runs a Store, and knows how much of its journal has been synced.
type disk struct {
	*Store
	t      *testing.T
	dir    string
	synced []byte
	// beforeSync, if set, is told of each sync and can fail it.
	beforeSync func() error
}

func mount(t *testing.T, from image) (*disk, error) {
	d := &disk{t: t, dir: t.TempDir()}
	for name, content := range map[string][]byte{dbFile: from.db, journalFile: from.journal} {
		if content != nil {
			must(t, os.WriteFile(filepath.Join(d.dir, name), content, 0o600))
		}
	}
	var err error
	if d.Store, err = open(t, d.dir); err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = d.Close() }) // most are closed already
	d.synced = d.read(journalFile)
	d.journal.sync = func(*os.File) error {
		if d.beforeSync != nil {
			if err := d.beforeSync(); err != nil {
				return err
			}
		}
		d.synced = d.read(journalFile)
		return nil
	}
	return d, nil
}

func mustMount(t *testing.T, from image) *disk {
	t.Helper()
	d, err := mount(t, from)
	must(t, err)
	return d
}

func (d *disk) read(name string) []byte {
	content, err := os.ReadFile(filepath.Join(d.dir, name))
	must(d.t, err)
	return content
}

func (d *disk) syncedImage() image { return image{d.read(dbFile), slices.Clone(d.synced)} }

// losePower leaves each sector that was not synced old, new or garbled.
func (d *disk) losePower(dice *rand.Rand) image {
	left, written, mishaps := d.syncedImage(), d.read(journalFile), dice.IntN(3)
	for at := 0; at < journalBytes; at += sectorBytes {
		old, next := left.journal[at:at+sectorBytes], written[at:at+sectorBytes]
		if !bytes.Equal(old, next) && (mishaps == 0 || dice.IntN(4) > 0) {
			copy(old, next)
			if mishaps == 2 && dice.IntN(4) == 0 {
				old[dice.IntN(sectorBytes)] ^= 1
			}
		}
	}
	return left
}

// holds reports whether the store has exactly these entries.
func (d *disk) holds(want []*raft.Log) bool {
	first, err := d.FirstIndex()
	must(d.t, err)
	last, err := d.LastIndex()
	must(d.t, err)
	var got []*raft.Log
	for index := max(first, 1) - 1; index <= last+1; index++ {
		var entry raft.Log
		if err := d.GetLog(index, &entry); !errors.Is(err, raft.ErrLogNotFound) {
			must(d.t, err)
			got = append(got, &entry)
		}
	}
	return slices.EqualFunc(got, want, func(a, b *raft.Log) bool {
		return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	}) && (len(want) == 0 && first == 0 && last == 0 || first == want[0].Index && last == want[len(want)-1].Index)
}

func entry(index, term uint64, size int) *raft.Log {
	text := fmt.Sprintf("<%d %d>", index, term)
	return &raft.Log{Index: index, Term: term, Type: raft.LogType(term % 6), Data: bytes.Repeat([]byte(text), size/len(text))}
}

// A story is random use of a store, as Raft might make, beside what it should hold.
type story struct {
	*disk
	dice       *rand.Rand
	log        []*raft.Log
	next, term uint64
}

func (s *story) entries() []*raft.Log {
	entries := make([]*raft.Log, 1+s.dice.IntN(3))
	for i := range entries {
		size := []int{0, 100, 100, blockBytes, maxJournaled / 3, maxJournaled / 3, maxJournaled}[s.dice.IntN(7)]
		entries[i] = entry(s.next+uint64(i), s.term, s.dice.IntN(size+1))
	}
	return entries
}

func (s *story) append() {
	entries := s.entries()
	must(s.t, s.StoreLogs(entries))
	s.log, s.next = append(s.log, entries...), s.next+uint64(len(entries))
}

// restart goes on from an image, which may also hold some doubtful entries.
func (s *story) restart(from image, doubtful []*raft.Log) {
	must(s.t, s.Close())
	must(s.t, os.RemoveAll(s.dir))
	s.disk, s.term = mustMount(s.t, from), s.term+1
	if with := slices.Concat(s.log, doubtful); s.holds(with) {
		s.log, s.next = with, s.next+uint64(len(doubtful))
	}
}

func (s *story) step() {
	switch roll := s.dice.IntN(100); {
	case roll < 3: // power goes between two writes
		s.restart(s.losePower(s.dice), nil)
	case roll < 7: // or during one
		entries, left := s.entries(), image{}
		s.beforeSync = func() error {
			if left.db == nil || s.dice.IntN(2) == 0 {
				left = s.losePower(s.dice)
			}
			return nil
		}
		must(s.t, s.StoreLogs(entries))
		if left.db == nil {
			left = s.losePower(s.dice)
		}
		s.restart(left, entries)
	case roll < 9: // a sync fails, and another leader's entries follow
		failure := errors.New("no sync")
		s.beforeSync = func() error { return failure }
		if err := s.StoreLog(entry(s.next, s.term, 2*blockBytes)); err == nil {
			s.log, s.next = append(s.log, entry(s.next, s.term, 2*blockBytes)), s.next+1 // it left a gap
		} else if !errors.Is(err, failure) {
			s.t.Fatal(err)
		}
		s.beforeSync, s.term = nil, s.term+1
		s.append()
	case roll < 11 && len(s.log) > 0: // a new leader overrules the end
		keep := max(0, len(s.log)-1-s.dice.IntN(4))
		must(s.t, s.DeleteRange(s.log[keep].Index, s.log[len(s.log)-1].Index))
		s.log, s.next, s.term = s.log[:keep], s.log[keep].Index, s.term+1
	case len(s.log) > 150: // a snapshot covers the start
		cut := 100 + s.dice.IntN(len(s.log)-99)
		must(s.t, s.DeleteRange(s.log[0].Index, s.log[cut-1].Index))
		s.log = s.log[cut:]
	case roll < 12: // a snapshot arrives from the leader
		s.next += 10
		s.append()
	default:
		s.append()
	}
}

func TestNoPowerLossTakesAnAcknowledgedEntry(t *testing.T) {
	seeds := uint64(4)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		s := &story{disk: mustMount(t, image{}), dice: rand.New(rand.NewPCG(seed, 0)), next: 1, term: 1}
		for step := range 250 {
			if s.step(); !s.holds(s.log) {
				t.Fatalf("seed %d: wrong entries after step %d", seed, step)
			}
		}
	}
}

func TestEachLapLeavesTheLastBehind(t *testing.T) {
	d := mustMount(t, image{})
	var log []*raft.Log
	for laps := map[uint64]bool{}; len(laps) < 3; laps[d.lap] = true {
		log = append(log, entry(uint64(len(log)+1), 1, maxJournaled/2))
		must(t, d.StoreLog(log[len(log)-1]))
	}
	if len(d.recent) != 1 || !mustMount(t, d.syncedImage()).holds(log) {
		t.Errorf("wrong entries after %d appends, of which %d are only in the journal", len(log), len(d.recent))
	}
}

func TestAFailedAppendDoesNotComeBackAfterOthers(t *testing.T) {
	d := mustMount(t, image{})
	first, large := entry(1, 1, 100), entry(2, 2, 2*maxJournaled)
	must(t, d.StoreLog(first))
	d.beforeSync = func() error { return errors.New("no sync") }
	if d.StoreLogs([]*raft.Log{entry(2, 1, 100), entry(3, 1, 100)}) == nil {
		t.Fatal("it was acknowledged without a sync")
	}
	must(t, d.StoreLog(large))
	if !mustMount(t, image{d.read(dbFile), d.read(journalFile)}).holds([]*raft.Log{first, large}) {
		t.Error("an entry of term 1 follows one of term 2")
	}
}

// unsynced stores entries as bbolt does when its last sync fails.
type unsynced struct{ bolt }

func (u unsynced) StoreLogs(entries []*raft.Log) error {
	return errors.Join(u.bolt.StoreLogs(entries), errors.New("no sync"))
}

func TestAFailedCommitDoesNotHideOrFollowLaterEntries(t *testing.T) {
	for name, size := range map[string]int{"after one in the journal": 100, "after one in bbolt": 2 * maxJournaled} {
		t.Run(name, func(t *testing.T) {
			d := mustMount(t, image{})
			log := []*raft.Log{entry(1, 1, size), entry(2, 2, 100)}
			must(t, d.StoreLog(log[0]))
			sound := d.db
			d.db = unsynced{sound}
			if d.StoreLogs([]*raft.Log{entry(2, 1, 2*maxJournaled), entry(3, 1, 100)}) == nil {
				t.Fatal("it was acknowledged without a sync")
			}
			d.db = sound
			if !d.holds(log[:1]) {
				t.Error("Raft can read an entry that failed")
			}
			must(t, d.StoreLog(log[1]))
			if !mustMount(t, d.syncedImage()).holds(log) {
				t.Error("an entry that failed is back after a power loss")
			}
		})
	}
}

func TestDamageIsRefused(t *testing.T) {
	d := mustMount(t, image{})
	log := []*raft.Log{entry(1, 1, 100), entry(2, 1, 100), entry(3, 1, 100)}
	for _, l := range log {
		must(t, d.StoreLog(l))
	}
	other := mustMount(t, image{})
	must(t, other.StoreLogs(log))
	for want, spoil := range map[string]func(*image){
		"journal is missing":                        func(i *image) { i.journal = nil },
		"journal is 8192 bytes long":                func(i *image) { i.journal = i.journal[:2*blockBytes] },
		"journal has a wrong checksum at byte 4096": func(i *image) { i.journal[blockBytes+50] ^= 1 },
		"journal has a wrong checksum at byte 0":    func(i *image) { i.journal[lengthAt] ^= 0x80 },
		"goes on with entry 2 after 0":              func(i *image) { copy(i.journal[blockBytes:], i.journal[2*blockBytes:]) },
		"journal is wiped":                          func(i *image) { clear(i.journal) },
		"from another time or member":               func(i *image) { i.journal = other.synced },
	} {
		left := d.syncedImage()
		spoil(&left)
		if _, err := mount(t, left); !errors.Is(err, boltfile.ErrDamaged) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want damage: %s", err, want)
		}
	}

	must(t, d.Close())
	if !mustMount(t, image{db: d.read(dbFile)}).holds(log) {
		t.Error("a closed log needs its journal")
	}
}

func TestReadersSeeEntriesWhileTheyMove(t *testing.T) {
	s, err := open(t, t.TempDir())
	must(t, err)
	const entries = 200
	var readers sync.WaitGroup
	readers.Go(func() {
		for last := uint64(0); last < entries && !t.Failed(); {
			if last, _ = s.LastIndex(); last == 0 {
				continue
			}
			var got raft.Log
			first, err := s.FirstIndex()
			if err = errors.Join(err, s.GetLog(last, &got)); err != nil || first != 1 || got.Index != last {
				t.Errorf("the log runs from %d to %d, whose index is %d: %v", first, last, got.Index, err)
			}
		}
	})
	for index := range uint64(entries) {
		if err := s.StoreLog(entry(index+1, 1, maxJournaled/4)); err != nil {
			t.Error(err)
		}
	}
	readers.Wait()
	must(t, s.Close())
}
