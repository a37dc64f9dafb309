package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/fifo"
)

const (
	retainedSnapshots = 2
	// unfinishedSuffix is what Raft adds to the name of a snapshot while it is written.
	unfinishedSuffix = ".tmp"
)

// A snapshotStore is Raft's, made to leave nothing behind of a snapshot that failed.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir  string
	disk disk.Disk
	// changing is held to take a snapshot, to install one, or to rebuild the state from
	// one. Raft would let its own finish after the leader's, and take that for the newer.
	changing fifo.Mutex
}

func openSnapshotStore(dataDir string, d disk.Disk, logger *raftLogger) (*snapshotStore, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(dataDir, retainedSnapshots, logger)
	if err != nil {
		return nil, err
	}
	s := &snapshotStore{FileSnapshotStore: files, dir: filepath.Join(dataDir, snapshotsDir), disk: d, changing: fifo.NewMutex()}
	return s, s.removeUnfinished()
}

func (s *snapshotStore) removeUnfinished() error {
	return s.removeIf(func(name string) bool { return strings.HasSuffix(name, unfinishedSuffix) })
}

func (s *snapshotStore) removeIf(unwanted func(name string) bool) error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if entry.IsDir() && unwanted(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}

// newest returns zeros if there is none.
func (s *snapshotStore) newest() (raft.SnapshotMeta, error) {
	list, err := s.List()
	if len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

// Create begins a snapshot. There is only ever one under way.
func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, t)
	if err != nil {
		return nil, errors.Join(err, s.removeUnfinished())
	}
	return snapshotSink{sink, s}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	store *snapshotStore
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
func (s *snapshotStore) write(label raft.SnapshotMeta, content func(io.Writer) error) (string, error) {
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

// replaceAll leaves one snapshot in place of all. The caller holds changing.
func (s *snapshotStore) replaceAll(label raft.SnapshotMeta, content io.Reader) error {
	id, err := s.write(label, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil {
		return fmt.Errorf("store the snapshot: %w", err)
	}
	return s.removeIf(func(name string) bool { return name != id })
}
