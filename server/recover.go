package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/raftfsm"
	"github.com/schedd-project/schedd/internal/store"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// scratchFile is the copy of the state file that a recovery works on.
const scratchFile = "recover.db"

// A Recovery says what Recover made of a data directory.
type Recovery struct {
	// Name is that of the cluster's one member.
	Name string
	// ClusterID is the cluster's new id.
	ClusterID string
	// KeptRevision is the last revision that the member had.
	KeptRevision uint64
	// Revision is the one that the cluster goes on from, which is far higher.
	Revision uint64

	_ struct{} // literals must name their fields, so that more can be added
}

// Recover makes a stopped member's data directory a paused cluster of one, for
// when a majority is lost for good. Every entry in its log counts as committed,
// and writes that never reached it are lost. The old members are refused from then
// on. If it is interrupted, the member does not start until it has been run again.
//
// Of the member's configuration it reads only DataDir and Logger.
func Recover(cfg Config) (result Recovery, err error) {
	if cfg.DataDir == "" {
		return result, errNoDataDir
	}
	dir, logger := cfg.DataDir, cmp.Or(cfg.Logger, slog.Default())
	d := &dataDir{}
	defer func() {
		if err = errors.Join(err, d.close()); err != nil {
			err = fmt.Errorf("data directory %s: %w", dir, err)
		}
	}()
	if !exists(filepath.Join(dir, logFile)) {
		return result, fmt.Errorf("there is no %s; give the directory of a member that has its data", logFile)
	}
	snapshot, err := d.openSnapshots(dir, newRaftLogger(logger))
	if err != nil {
		return result, err
	}
	if d.log, err = openRaftLog(filepath.Join(dir, logFile), snapshot.Index); err != nil {
		return result, err
	}
	identity, err := loadIdentity(d.log)
	if err != nil {
		return result, err
	}

	// This is Raft's RecoverCluster, with a jump between the replay and the snapshot.
	// The replay commits what the member never did, so it gets a file of its own.
	scratch := filepath.Join(dir, scratchFile)
	defer os.Remove(scratch)
	end, err := d.replayInto(scratch, filepath.Join(dir, stateFile), snapshot, logger)
	if err != nil {
		return result, err
	}
	result.KeptRevision = d.fsm.Position().Revision
	if err := d.jump(end); err != nil {
		return result, err
	}
	if err := d.secede(identity, end); err != nil {
		return result, err
	}
	result.Name, result.ClusterID, result.Revision = identity.Name, clusterID(identity.Cluster).String(), d.fsm.Position().Revision
	return result, nil
}

// secede makes the changes to the member's own files.
func (d *dataDir) secede(identity *storagev1.Identity, end *raft.Log) error {
	// The id changes first: under the old one, a second majority could reach the first.
	cluster := randomClusterID()
	identity.FormerClusters = append(identity.FormerClusters, clusterID(identity.Cluster).String())
	identity.Cluster, identity.Recovering = cluster[:], true
	if err := saveIdentity(d.log, identity); err != nil {
		return err
	}
	if err := d.snapshotAlone(identity, end); err != nil {
		return err
	}
	if err := d.log.DeleteRange(0, end.Index); err != nil {
		return err
	}
	identity.Recovering = false
	return saveIdentity(d.log, identity)
}

// replayInto opens d.fsm on a copy of the state file, and applies the whole log. It
// returns an entry with the index and term to follow everything in the directory.
func (d *dataDir) replayInto(scratch, state string, snapshot raft.SnapshotMeta, logger *slog.Logger) (*raft.Log, error) {
	last, err := d.log.LastIndex()
	if err != nil {
		return nil, err
	}
	if last <= bootstrapIndex && snapshot.Index == 0 {
		return nil, errors.New("this member never got any data; give the directory of one that did, or restore a backup into a new cluster")
	}
	if err := copyIfThere(scratch, state); err != nil {
		return nil, err
	}
	if d.fsm, err = raftfsm.Open(scratch, d.snapshots, last, store.Options{Level: raftfsm.FeatureLevel, Log: logger}); err != nil {
		return nil, err
	}
	d.fsm.Unblock()
	term := snapshot.Term
	for index := snapshot.Index + 1; index <= last; index++ {
		var entry raft.Log
		if err := d.log.GetLog(index, &entry); err != nil {
			return nil, err
		}
		if term = entry.Term; entry.Type == raft.LogCommand {
			d.fsm.Apply(&entry)
		}
	}
	return &raft.Log{Index: max(last, snapshot.Index, d.fsm.Position().Index) + 1, Term: term}, d.fsm.Err()
}

func (d *dataDir) jump(at *raft.Log) (err error) {
	entry := &storagev1.Entry{Command: &storagev1.Entry_Recover{Recover: &storagev1.Jump{Floor: revisionFloor(time.Now())}}}
	if at.Data, err = raftfsm.Encode(entry, at.Term); err == nil {
		err, _ = d.fsm.Apply(at).(error)
	}
	return err
}

// snapshotAlone stores the state with a membership of one.
func (d *dataDir) snapshotAlone(identity *storagev1.Identity, at *raft.Log) error {
	id := idOf(identity)
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: dialTarget(id, identity.Locations[string(id)].GetAddress())}}}
	_, addresses := raft.NewInmemTransport("") // it only encodes the address
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, at.Index, at.Term, alone, at.Index, addresses)
	if err != nil {
		return err
	}
	if _, err := d.fsm.WriteSnapshot(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func copyIfThere(to, from string) error {
	if !exists(from) {
		return os.RemoveAll(to)
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
