package logstore

import (
	"bytes"
	"cmp"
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

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	"github.com/schedd-project/schedd/store/boltfile"
)

const dbFile, journalFile = "db", "journal"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, on disk.Disk, dir string) (*Store, error) {
	// bbolt's own syncs are not under test.
	db, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, dbFile), BoltOptions: boltfile.Options(), NoSync: true})
	must(t, err)
	s, err := Open(on, db, filepath.Join(dir, dbFile), filepath.Join(dir, journalFile))
	if err != nil {
		must(t, db.Close())
	}
	return s, err
}

// An image is the two files as a power loss leaves them.
type image struct {
	db, journal []byte
	garbled     bool
}

// A mounted is a Store on a disk that knows what of its journal is durable.
type mounted struct {
	*Store
	*platter
	t   *testing.T
	dir string
}

type platter struct {
	disk.OS
	synced []byte
	// dirty are the writes that the next sync stores, or forgets if it fails.
	dirty []func()
	// beforeSync, if set, is told of each sync and can fail it. afterCommit does the same
	// for the last sync of a commit, and afterWrite for a write.
	beforeSync, afterCommit, afterWrite func() error
}

func tell(hook func() error) error {
	if hook == nil {
		return nil
	}
	return hook()
}

func (p *platter) WriteAt(file *os.File, data []byte, offset int64) error {
	data = bytes.Clone(data)
	p.dirty = append(p.dirty, func() { copy(p.synced[offset:], data) })
	return cmp.Or(p.OS.WriteAt(file, data, offset), tell(p.afterWrite))
}

func (p *platter) Sync(*os.File) error {
	err := tell(p.beforeSync)
	for _, store := range p.dirty {
		if err == nil {
			store()
		}
	}
	p.dirty = nil
	return err
}

func (p *platter) Commit(_ string, commit func() error) error {
	return cmp.Or(commit(), tell(p.afterCommit))
}

func mount(t *testing.T, from image) (*mounted, error) { return mountCached(t, from, from.journal) }

// mountCached is mount after a restart that has left cached in the page cache.
func mountCached(t *testing.T, from image, cached []byte) (*mounted, error) {
	d := &mounted{t: t, dir: t.TempDir(), platter: &platter{synced: make([]byte, journalBytes)}}
	copy(d.synced, from.journal)
	for name, content := range map[string][]byte{dbFile: from.db, journalFile: cached} {
		if content != nil {
			must(t, os.WriteFile(filepath.Join(d.dir, name), content, 0o600))
		}
	}
	var err error
	if d.Store, err = open(t, d.platter, d.dir); err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = d.Close() }) // most are closed already
	return d, nil
}

func failedSync() error { return disk.SyncError("file", errors.New("no sync")) }

func mustMount(t *testing.T, from image) *mounted {
	t.Helper()
	d, err := mount(t, from)
	must(t, err)
	return d
}

func (d *mounted) read(name string) []byte {
	content, err := os.ReadFile(filepath.Join(d.dir, name))
	must(d.t, err)
	return content
}

func (d *mounted) syncedImage() image {
	return image{db: d.read(dbFile), journal: slices.Clone(d.synced)}
}

// losePower leaves each sector that was not synced old, new or garbled.
func (d *mounted) losePower(dice *rand.Rand) image {
	left, written, mishaps := d.syncedImage(), d.read(journalFile), dice.IntN(3)
	for at := 0; at < len(written); at += sectorBytes {
		old, next := left.journal[at:at+sectorBytes], written[at:at+sectorBytes]
		if !bytes.Equal(old, next) && (mishaps == 0 || dice.IntN(4) > 0) {
			copy(old, next)
			if mishaps == 2 && dice.IntN(4) == 0 {
				old[dice.IntN(sectorBytes)] ^= 1
				left.garbled = true
			}
		}
	}
	return left
}

// holds reports whether the store has exactly these entries.
func (d *mounted) holds(want []*raft.Log) bool {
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
	*mounted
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
	s.mounted, s.term = mustMount(s.t, from), s.term+1
	if s.Incomplete() && !from.garbled {
		s.t.Fatal("a torn write was taken for damage")
	}
	must(s.t, s.SetIncomplete(false))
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
	case roll < 9: // a write fails, and another leader's entries follow
		failure := errors.New("no space")
		s.afterWrite = func() error { return failure }
		if err := s.StoreLog(entry(s.next, s.term, 2*blockBytes)); err == nil {
			s.log, s.next = append(s.log, entry(s.next, s.term, 2*blockBytes)), s.next+1 // it left a gap
		} else if !errors.Is(err, failure) {
			s.t.Fatal(err)
		}
		s.afterWrite, s.term = nil, s.term+1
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
	for seed := range testrun.Size[uint64](4, 1) {
		s := &story{mounted: mustMount(t, image{}), dice: rand.New(rand.NewPCG(seed, 0)), next: 1, term: 1}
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
	d.afterWrite = func() error { return errors.New("no space") }
	if d.StoreLogs([]*raft.Log{entry(2, 1, 100), entry(3, 1, 100)}) == nil {
		t.Fatal("it was acknowledged although the write failed")
	}
	must(t, d.StoreLog(large))
	if !mustMount(t, image{db: d.read(dbFile), journal: d.read(journalFile)}).holds([]*raft.Log{first, large}) {
		t.Error("an entry of term 1 follows one of term 2")
	}
}

func TestNothingIsWrittenAfterAFailedSync(t *testing.T) {
	for name, size := range map[string]int{"of the journal": 100, "of bbolt": 2 * maxJournaled} {
		t.Run(name, func(t *testing.T) {
			d := mustMount(t, image{})
			log := []*raft.Log{entry(1, 1, 100)}
			must(t, d.StoreLog(log[0]))
			d.beforeSync, d.afterCommit = failedSync, failedSync
			first := d.StoreLog(entry(2, 1, size))
			d.beforeSync, d.afterCommit = nil, nil
			for _, err := range []error{first, d.StoreLog(entry(2, 2, 100)), d.DeleteRange(1, 1), d.SetUint64([]byte("term"), 2), d.Err()} {
				if !errors.Is(err, disk.ErrSync) {
					t.Errorf("got %v, want ErrSync", err)
				}
			}
			<-d.Failed()
			if !d.holds(log) {
				t.Error("Raft can read an entry that failed")
			}
		})
	}
}

// After the restart the member acknowledges the entry, as it finds it in its log.
func TestARecordWhoseSyncFailedIsWrittenAgain(t *testing.T) {
	d := mustMount(t, image{})
	log := []*raft.Log{entry(1, 1, 100), entry(2, 1, 2*blockBytes)}
	must(t, d.StoreLog(log[0]))
	d.beforeSync = failedSync
	if d.StoreLog(log[1]) == nil {
		t.Fatal("it was acknowledged without a sync")
	}
	restarted, err := mountCached(t, d.syncedImage(), d.read(journalFile))
	must(t, err)
	if !restarted.holds(log) || !mustMount(t, restarted.syncedImage()).holds(log) {
		t.Error("the entry was not there after the restart, or not after a power cut that followed")
	}
}

func TestDamageToTheLastRecordIsNoticed(t *testing.T) {
	d := mustMount(t, image{})
	log := []*raft.Log{entry(1, 1, 100), entry(2, 1, blockBytes+600)}
	for _, l := range log {
		must(t, d.StoreLog(l))
	}
	const last = 2 * blockBytes
	spoilers := map[string]func([]byte){
		"a sector of zeros":     func(record []byte) { clear(record[sectorBytes : 2*sectorBytes]) },
		"its first block zeros": func(record []byte) { clear(record[:blockBytes]) },
		"all zeros from there":  func(record []byte) { clear(record) },
		"two records zeros":     nil,
	}
	for _, at := range []int{0, lapAt, lengthAt, lengthAt + 1, lengthAt + 2, lengthAt + 3, payloadAt, blockBytes + 500} {
		spoilers[fmt.Sprint("a bit of byte ", at)] = func(record []byte) { record[at] ^= 1 }
	}
	spoilers["a length that reaches further"] = func(record []byte) { record[lengthAt+2] ^= 0x40 }
	for name, spoil := range spoilers {
		left, want := d.syncedImage(), log[:1]
		if spoil == nil {
			clear(left.journal[blockBytes : last+2*blockBytes])
			want = nil
		} else {
			spoil(left.journal[last:])
		}
		damaged := mustMount(t, left)
		if !damaged.holds(want) || !damaged.Incomplete() {
			t.Errorf("%s: incomplete is %t", name, damaged.Incomplete())
		}
		must(t, damaged.Close())
		if !mustMount(t, image{db: damaged.read(dbFile)}).Incomplete() {
			t.Errorf("%s: a restart forgot the damage", name)
		}
	}
}

// The first feature level began a lap with an empty record, and filled in nothing.
func TestALapWithoutBlankSectors(t *testing.T) {
	d := mustMount(t, image{})
	log := []*raft.Log{entry(1, 1, 100)}
	must(t, d.StoreLog(log[0]))
	left := d.syncedImage()
	copy(left.journal, encodeRecord(d.lap, nil))
	clear(left.journal[2*blockBytes:])
	if whole := mustMount(t, left); !whole.holds(log) || whole.Incomplete() {
		t.Error("a whole lap was taken for damaged")
	}
	left.journal[blockBytes+50] ^= 1
	if !mustMount(t, left).Incomplete() {
		t.Error("a damaged record went unnoticed")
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
	s, err := open(t, disk.OS{}, t.TempDir())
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
