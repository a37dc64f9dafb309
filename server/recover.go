package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/machine"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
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
	cfg = Config{DataDir: cfg.DataDir, Logger: cfg.Logger, machine: machine.Real()}.withDefaults()
	dir := cfg.DataDir
	d := &dataDir{}
	defer func() {
		if err = errors.Join(err, d.close()); err != nil {
			err = fmt.Errorf("data directory %s: %w", dir, err)
		}
	}()
	if !exists(filepath.Join(dir, logFile)) {
		return result, fmt.Errorf("there is no %s; give the directory of a member that has its data", logFile)
	}
	snapshot, err := d.openSnapshots(cfg, newRaftLogger(cfg.Logger))
	if err != nil {
		return result, err
	}
	if d.log, err = openRaftLog(cfg.machine.Disk, filepath.Join(dir, logFile), snapshot); err != nil {
		return result, err
	}
	identity, err := loadIdentity(d.log)
	if err != nil {
		return result, err
	}

	if d.markedSuspect() {
		cfg.Logger.Warn("this member differed from the others, or may have; check its pods before resuming, or recover another")
	}
	if d.log.Incomplete() {
		cfg.Logger.Warn("the end of this member's log is damaged, so its last writes may be lost")
	}

	// This is Raft's RecoverCluster, with a jump between the replay and the snapshot.
	// The replay commits what the member never did, so it gets a file of its own.
	scratch := filepath.Join(dir, scratchFile)
	defer os.Remove(scratch)
	end, err := d.replayInto(cfg, scratch, snapshot)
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
	failpoint.Crash("log replayed")
	cluster := randomClusterID()
	identity.FormerClusters = append(identity.FormerClusters, clusterID(identity.Cluster).String())
	identity.Cluster, identity.Recovering = cluster[:], true
	if err := saveIdentity(d.log, identity); err != nil {
		return err
	}
	failpoint.Crash("cluster id changed")
	if err := d.snapshotAlone(identity, end); err != nil {
		return err
	}
	if err := d.log.DeleteRange(0, end.Index); err != nil {
		return err
	}
	if err := d.log.SetIncomplete(false); err != nil {
		return err
	}
	identity.Recovering = false
	return saveIdentity(d.log, identity)
}

// replayInto opens d.fsm on a copy of the state file, and applies the whole log. It
// returns an entry with the index and term to follow everything in the directory.
func (d *dataDir) replayInto(cfg Config, scratch string, snapshot raft.SnapshotMeta) (*raft.Log, error) {
	last, err := d.log.LastIndex()
	if err != nil {
		return nil, err
	}
	if last <= bootstrapIndex && snapshot.Index == 0 {
		return nil, errors.New("this member never got any data; give the directory of one that did, or restore a backup into a new cluster")
	}
	if err := copyIfThere(scratch, filepath.Join(cfg.DataDir, stateFile)); err != nil {
		return nil, err
	}
	if err := d.openState(cfg, scratch); err != nil {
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
	d.fsm.Confirm(last) // from now on this member is the majority
	if fault := d.fsm.Fault(); fault != nil {
		return nil, fmt.Errorf("%w; recover another member, or restore a backup into a new cluster", fault)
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
	label := raft.SnapshotMeta{Index: at.Index, Term: at.Term, Configuration: alone, ConfigurationIndex: at.Index}
	_, err := d.snapshots.write(label, func(w io.Writer) error {
		_, err := d.fsm.WriteSnapshot(w)
		return err
	})
	return err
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
