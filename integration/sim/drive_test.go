//go:build linux

package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/wait"
)

const (
	logFile, journalFile, stateFile = "raft.db", "raft.journal", "state.db"
	// snapshotFile is what a step calls any snapshot.
	snapshotFile = "snapshots"

	sectorBytes = 512
)

// A drive is a member's disk. The real files stand for the page cache, and the drive
// knows which parts of them a power cut would lose.
type drive struct {
	rng *rand.Rand
	// faults see every step before it is taken. They may wait, and may fail it.
	faults hooks[func(step) error]
	// worstCase makes it lose all that it may, where it would otherwise choose.
	worstCase atomic.Bool

	mu sync.Mutex
	// journal is what is durable of the journal, and unsynced what the next sync adds.
	journal  []byte
	unsynced []write
	// written has the data of the unsynced writes. A lap begins with megabytes, so it is reused.
	written []byte
	// oldMeta has the meta pages of each bbolt file whose last commit is not durable.
	// bbolt syncs all else first, and overwrites nothing that the old ones lead to.
	oldMeta map[string][]byte
}

type write struct{ offset, size int }

// A step is a write or a sync.
type step struct {
	// ctx ends with the process.
	ctx  context.Context
	file string
	sync bool
	// shows says that the change can be read, whatever becomes of the step.
	shows bool
}

// keep makes some of the unsynced sectors durable, and forgets the rest.
func (d *drive) keep(sector func() bool) {
	data := d.written
	for _, w := range d.unsynced {
		if short := w.offset + w.size - len(d.journal); short > 0 {
			d.journal = append(slices.Grow(d.journal, max(short, len(data))), make([]byte, short)...)
		}
		for at := 0; at < w.size; at += sectorBytes {
			if sector() {
				copy(d.journal[w.offset+at:], data[at:at+sectorBytes])
			}
		}
		data = data[w.size:]
	}
	d.unsynced, d.written = d.unsynced[:0], d.written[:0]
}

// someSectors chooses none, all, or each by chance.
func (d *drive) someSectors() func() bool {
	share := pick(d.rng, 0, 0, 0.5, 0.9, 1)
	return func() bool { return !d.worstCase.Load() && d.rng.Float64() < share }
}

// losePower leaves in dir only what a power cut would.
func (d *drive) losePower(dir string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keep(d.someSectors())
	var err error
	if d.journal != nil {
		err = os.WriteFile(filepath.Join(dir, journalFile), d.journal, 0o600)
	}
	for name, meta := range d.oldMeta {
		if !d.worstCase.Load() && d.rng.IntN(4) == 0 {
			continue // it got there all the same
		}
		if failure := overwrite(filepath.Join(dir, name), meta, 0); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	clear(d.oldMeta)
	return err
}

func overwrite(path string, data []byte, offset int) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, int64(offset))
	return errors.Join(err, file.Close())
}

// A mount is a drive as one process has it. It is a disk.Disk, which does nothing
// more once the process has been killed.
type mount struct {
	*drive
	alive context.Context
}

var errKilled = fmt.Errorf("%w: the process is dead", disk.ErrSync)

// take returns the error of a step that is not to be taken.
func (m mount) take(path string, s step) (err error) {
	s.ctx, s.file = m.alive, filepath.Base(path)
	if filepath.Base(filepath.Dir(path)) == snapshotFile {
		s.file = snapshotFile
	}
	if s.sync {
		wait.Sleep(m.alive, between(m.rng, 100*time.Microsecond, 2*time.Millisecond))
	}
	for _, fault := range m.faults.all() {
		if err == nil && m.alive.Err() == nil {
			err = fault(s)
		}
	}
	switch {
	case m.alive.Err() != nil:
		return errKilled
	case err != nil && s.sync:
		return disk.SyncError(path, err)
	case err != nil:
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

func (m mount) WriteAt(file *os.File, data []byte, offset int64) error {
	failure := m.take(file.Name(), step{})
	if errors.Is(failure, errKilled) {
		return failure
	} else if failure != nil {
		data = data[:m.rng.IntN(len(data)/sectorBytes+1)*sectorBytes]
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsynced, m.written = append(m.unsynced, write{int(offset), len(data)}), append(m.written, data...)
	_, err := file.WriteAt(data, offset)
	return errors.Join(failure, err)
}

// Sync fails as Linux's does: the sectors can still be read, and no later sync stores them.
func (m mount) Sync(file *os.File) error {
	err := m.take(file.Name(), step{sync: true, shows: true})
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		m.keep(func() bool { return true })
	} else if !errors.Is(err, errKilled) {
		m.keep(m.someSectors())
	}
	return err
}

func (m mount) Commit(path string, commit func() error) error {
	return m.change(path, func() error {
		if err := m.noteMeta(path); err != nil {
			return err
		}
		return commit()
	})
}

func (m mount) noteMeta(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	m.mu.Lock()
	defer m.mu.Unlock()
	if name := filepath.Base(path); m.oldMeta[name] == nil {
		m.oldMeta[name] = make([]byte, 2*os.Getpagesize())
		_, err = io.ReadFull(file, m.oldMeta[name])
	}
	return err
}

func (m mount) Publish(path string, publish func() error) error {
	return m.change(path, func() error {
		m.forgetMeta(path)
		return publish()
	})
}

func (m mount) forgetMeta(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.oldMeta, filepath.Base(path))
}

// change writes and syncs, makes that show, and syncs again.
func (m mount) change(path string, show func() error) error {
	for _, s := range []step{{}, {sync: true}} {
		if err := m.take(path, s); err != nil {
			return err
		}
	}
	if err := show(); err != nil {
		return err
	}
	err := m.take(path, step{sync: true, shows: true})
	if err == nil {
		m.forgetMeta(path)
	}
	return err
}
