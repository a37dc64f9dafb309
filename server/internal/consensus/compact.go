package consensus

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

const (
	// MinTrailingEntries spares a follower that is only a moment behind a snapshot.
	MinTrailingEntries = 2 * entriesPerRPC

	snapshotRetryPause = 5 * time.Second
)

// Compaction says when to take a snapshot, and how much of the log outlives it.
type Compaction struct {
	SnapshotEntries, TrailingEntries uint64
	// Bytes bounds both of those in size. It has a default.
	Bytes int64
}

// CompactLog takes a snapshot whenever the log has grown by enough entries or
// bytes. It returns when ctx ends.
func (n *Node) CompactLog(ctx context.Context) {
	log := n.Dir.Log
	enough := n.snapshotBytes()
	for log.Grew.Wait(ctx) {
		grown := log.SinceSnapshot()
		if grown.Entries < n.Compaction.SnapshotEntries && grown.Bytes < enough {
			continue
		}
		if err := n.TakeSnapshot(); err != nil {
			// Raft has logged any fault, or an alarm tells of it. The other two causes pass sooner.
			pause := snapshotRetryPause
			if errors.Is(err, raft.ErrNothingNewToSnapshot) || errors.Is(err, raftfsm.ErrRestoring) {
				pause = n.ElectionTimeout
			}
			wait.Sleep(ctx, pause)
			log.Grew.Raise()
			continue
		}
		log.Snapshotted(grown)
		enough = n.snapshotBytes()
	}
}

// snapshotBytes grows with the state, so that writing snapshots never costs
// much more than writing the log that they replace.
func (n *Node) snapshotBytes() int64 {
	newest, _ := n.Dir.Snapshots.Newest() // the snapshot store logs its errors
	return max(n.Compaction.Bytes, newest.Size)
}

// TakeSnapshot takes one now, and deletes the log up to the trailing entries.
func (n *Node) TakeSnapshot() error {
	n.Dir.Snapshots.Lock()
	defer n.Dir.Snapshots.Unlock()
	// Raft would refuse too, but with an error in the log.
	if n.Dir.FSM.Restoring() {
		return raftfsm.ErrRestoring
	}
	if fault := n.Dir.StateFault(); fault != nil {
		return fault
	}
	if err := n.raft.Snapshot().Error(); err != nil {
		return err
	}
	log := n.Dir.Log
	keep := max(MinTrailingEntries, log.Tail(datadir.Extent{Entries: n.Compaction.TrailingEntries, Bytes: n.Compaction.Bytes}))
	first, err := log.FirstIndex()
	last, _ := log.LastIndex() // it cannot fail
	if upTo := min(n.SnapshotIndex(), max(last, keep)-keep); err == nil && first > 0 && upTo >= first {
		if err = log.DeleteRange(first, upTo); err != nil {
			n.RaftLog.Error("cannot compact the log", "error", err)
		}
	}
	return err
}

// SnapshotIndex returns the label of the snapshot that Raft goes by, or 0.
func (n *Node) SnapshotIndex() uint64 {
	index, _ := strconv.ParseUint(n.raft.Stats()["last_snapshot_index"], 10, 64)
	return index
}
