package datadir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
)

// scratchFile is the copy of the state file that a recovery works on.
const scratchFile = "recover.db"

// A Recovery is the result of Recover. KeptRevision is the last that the member had, and
// Revision the one that the new cluster goes on from.
type Recovery struct {
	Name, ClusterID        string
	KeptRevision, Revision uint64
}

// Recover makes a stopped member's directory that of a paused cluster of one, with every
// entry in its log committed. If it is interrupted, Open fails until it has been run again.
func Recover(o Options) (result Recovery, err error) {
	d := &Dir{options: o}
	defer func() {
		if err = errors.Join(err, d.Close()); err != nil {
			err = fmt.Errorf("data directory %s: %w", o.Path, err)
		}
	}()
	if !d.Has(LogFile) {
		return result, fmt.Errorf("there is no %s; give the directory of a member that has its data", LogFile)
	}
	snapshot, err := d.lockAndFindSnapshot()
	if err != nil {
		return result, err
	}
	if d.Log, err = openLog(d.options.Disk, d.Path(LogFile), snapshot); err != nil {
		return result, err
	}
	record, err := identity.Load(d.Log)
	if err != nil {
		return result, err
	}

	if d.markedSuspect() {
		d.options.Log.Warn("this member differed from the others, or may have; check its pods before resuming, or recover another")
	}
	if d.Log.Incomplete() {
		d.options.Log.Warn("the end of this member's log is damaged, so its last writes may be lost")
	}

	// This is Raft's RecoverCluster, with a jump in revisions between the replay and the snapshot.
	// The replay commits what the member never did, so it gets a file of its own.
	scratch := d.Path(scratchFile)
	defer os.Remove(scratch)
	end, err := d.replayInto(scratch, snapshot)
	if err != nil {
		return result, err
	}
	result.KeptRevision = d.FSM.Position().Revision
	if err := d.jump(end); err != nil {
		return result, err
	}
	if err := d.becomeNewCluster(record, end); err != nil {
		return result, err
	}
	result.Name, result.ClusterID, result.Revision = record.Name, identity.ClusterID(record.Cluster).String(), d.FSM.Position().Revision
	return result, nil
}

// becomeNewCluster makes the changes to the member's own files.
func (d *Dir) becomeNewCluster(record *storagev1.Identity, end *raft.Log) error {
	// The id changes first: under the old one, a second majority could reach the first.
	failpoint.Crash("log replayed")
	cluster := identity.RandomClusterID()
	record.FormerClusters = append(record.FormerClusters, identity.ClusterID(record.Cluster).String())
	record.Cluster, record.Recovering = cluster[:], true
	if err := identity.Save(d.Log, record); err != nil {
		return err
	}
	failpoint.Crash("cluster id changed")
	if err := d.snapshotAlone(record, end); err != nil {
		return err
	}
	if err := d.Log.DeleteRange(0, end.Index); err != nil {
		return err
	}
	if err := d.Log.SetIncomplete(false); err != nil {
		return err
	}
	record.Recovering = false
	return identity.Save(d.Log, record)
}

// replayInto opens d.FSM on a copy of the state file, and applies the whole log. It
// returns an entry with the index and term to follow everything in the directory.
func (d *Dir) replayInto(scratch string, snapshot raft.SnapshotMeta) (*raft.Log, error) {
	last, err := d.Log.LastIndex()
	if err != nil {
		return nil, err
	}
	if last <= identity.BootstrapIndex && snapshot.Index == 0 {
		return nil, errors.New("this member never got any data; give the directory of one that did, or restore a backup into a new cluster")
	}
	if err := copyIfThere(scratch, d.Path(StateFile)); err != nil {
		return nil, err
	}
	if err := d.openState(scratch); err != nil {
		return nil, err
	}
	d.FSM.Unblock()
	term := snapshot.Term
	for index := snapshot.Index + 1; index <= last; index++ {
		var entry raft.Log
		if err := d.Log.GetLog(index, &entry); err != nil {
			return nil, err
		}
		if term = entry.Term; entry.Type == raft.LogCommand {
			d.FSM.Apply(&entry)
		}
	}
	d.FSM.Confirm(last) // from now on this member is the majority
	if fault := d.FSM.Fault(); fault != nil {
		return nil, fmt.Errorf("%w; recover another member, or restore a backup into a new cluster", fault)
	}
	return &raft.Log{Index: max(last, snapshot.Index, d.FSM.Position().Index) + 1, Term: term}, d.FSM.Err()
}

func (d *Dir) jump(at *raft.Log) (err error) {
	entry := &storagev1.Entry{Command: &storagev1.Entry_Recover{Recover: NewJump()}}
	if at.Data, err = raftfsm.Encode(entry, at.Term); err == nil {
		err, _ = d.FSM.Apply(at).(error)
	}
	return err
}

// snapshotAlone stores the state with a membership of one.
func (d *Dir) snapshotAlone(record *storagev1.Identity, at *raft.Log) error {
	id := identity.IDOf(record)
	address := identity.Target(id, record.Locations[string(id)].GetAddress())
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(address)}}}
	label := raft.SnapshotMeta{Index: at.Index, Term: at.Term, Configuration: alone, ConfigurationIndex: at.Index}
	_, err := d.Snapshots.write(label, func(w io.Writer) error {
		_, err := d.FSM.WriteSnapshot(w)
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

// NewJump returns a jump beyond every revision and record id that any
// cluster has given out by now, since none gives out a million a second for long.
// A fixed step beyond the backup would repeat if that backup were restored twice.
// It stays below 2^53, which JavaScript counts exactly, until the year 2255.
func NewJump() *storagev1.Jump { return &storagev1.Jump{Floor: uint64(max(0, time.Now().UnixMicro()))} }
