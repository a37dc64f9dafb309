package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	backupfile "github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/fifo"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
)

const (
	retainedSnapshots = 2
	// unfinishedSuffix is what Raft adds to the name of a snapshot while it is written.
	unfinishedSuffix = ".tmp"
)

// Snapshots is Raft's snapshot store, made to leave nothing behind of a snapshot that failed.
type Snapshots struct {
	*raft.FileSnapshotStore
	// Mutex must be locked to take a snapshot, to install one, or to rebuild the state from
	// one. Raft would let its own finish after the leader's, and take that for the newer.
	fifo.Mutex
	dir  string
	disk disk.Disk
}

func openSnapshots(dir string, d disk.Disk, logger hclog.Logger) (*Snapshots, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, retainedSnapshots, logger)
	if err != nil {
		return nil, err
	}
	s := &Snapshots{FileSnapshotStore: files, dir: filepath.Join(dir, snapshotsDir), disk: d, Mutex: fifo.NewMutex()}
	return s, s.removeUnfinished()
}

func (s *Snapshots) removeUnfinished() error {
	return removeIf(s.dir, func(e fs.DirEntry) bool { return e.IsDir() && strings.HasSuffix(e.Name(), unfinishedSuffix) })
}

// Newest returns the newest snapshot's label, or zeros if there is none.
func (s *Snapshots) Newest() (raft.SnapshotMeta, error) {
	list, err := s.List()
	if len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

// Create begins a snapshot. There is only ever one under way.
func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, t)
	if err != nil {
		return nil, errors.Join(err, s.removeUnfinished())
	}
	// Raft names a snapshot by its last entry and the millisecond. Under a name that is taken
	// it would fail to finish, and Close would then remove the snapshot that has the name.
	if exists(filepath.Join(s.dir, sink.ID())) {
		if err := (snapshotSink{sink, s}).Cancel(); err != nil {
			return nil, err
		}
		time.Sleep(time.Millisecond)
		return s.Create(version, index, term, members, membersIndex, t)
	}
	return snapshotSink{sink, s}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	store *Snapshots
}

func (s snapshotSink) Cancel() error {
	return errors.Join(s.SnapshotSink.Cancel(), s.store.removeUnfinished())
}

func (s snapshotSink) Close() error {
	path := filepath.Join(s.store.dir, s.ID())
	err := s.store.disk.Publish(path, func() error {
		if err := s.SnapshotSink.Close(); err != nil {
			return err
		}
		return disk.SyncDir(path) // Raft syncs the files, and not their names
	})
	if err != nil {
		// It may have got its name all the same, and would count at the next start.
		return errors.Join(err, s.Cancel(), os.RemoveAll(path))
	}
	return nil
}

// write stores a snapshot under a label, and returns its id.
func (s *Snapshots) write(label raft.SnapshotMeta, content func(io.Writer) error) (string, error) {
	_, addresses := raft.NewInmemTransport("") // it only encodes them
	sink, err := s.Create(raft.SnapshotVersionMax, label.Index, label.Term, label.Configuration, label.ConfigurationIndex, addresses)
	if err != nil {
		return "", err
	}
	if err := content(sink); err != nil {
		return "", errors.Join(err, sink.Cancel())
	}
	return sink.ID(), sink.Close()
}

// replaceAll leaves one snapshot in place of all. The caller holds the lock.
func (s *Snapshots) replaceAll(label raft.SnapshotMeta, content io.Reader) error {
	id, err := s.write(label, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil {
		return fmt.Errorf("store the snapshot: %w", err)
	}
	return removeIf(s.dir, func(e fs.DirEntry) bool { return e.IsDir() && e.Name() != id })
}

// ReplaceSnapshots puts another member's backup in place of this one's snapshots, which
// may be as wrong as the state that they were taken from. It returns the backup's revision.
func (d *Dir) ReplaceSnapshots(file backupfile.File) (revision uint64, err error) {
	theirs, err := raftfsm.CheckBackup(file, d.options.FeatureLevel)
	if err != nil {
		return 0, err
	}
	_, content, err := backupfile.Open(file)
	if err != nil {
		return 0, err
	}
	d.Snapshots.Lock()
	defer d.Snapshots.Unlock()
	label, needed, err := d.snapshotLabel()
	if err != nil {
		return 0, err
	}
	if theirs.Index < needed {
		return 0, fmt.Errorf("it has yet to apply entry %d", needed)
	}
	return theirs.Revision, d.Snapshots.replaceAll(label, content)
}

// snapshotLabel returns the place in the log from which Raft would go on at a restart,
// and the entry that a snapshot must include to stand there. It may include more.
func (d *Dir) snapshotLabel() (label raft.SnapshotMeta, needed uint64, err error) {
	if label, err = d.Snapshots.Newest(); err != nil {
		return label, 0, err
	}
	if label.Index == 0 {
		var first raft.Log
		if err := d.Log.GetLog(identity.BootstrapIndex, &first); err != nil {
			return label, 0, err
		}
		return raft.SnapshotMeta{Index: first.Index, Term: first.Term, Configuration: raft.DecodeConfiguration(first.Data), ConfigurationIndex: first.Index}, 0, nil
	}
	// The last entries under a label may be barriers, which no state shows.
	if at, err := raftfsm.SnapshotPosition(d.Snapshots, label.ID); err == nil {
		return label, min(label.Index, at.Index), nil
	}
	var entry raft.Log
	for needed = label.Index; d.Log.GetLog(needed, &entry) == nil && entry.Type != raft.LogCommand; {
		needed--
	}
	return label, needed, nil
}
