package server

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"
)

// An inbox passes incoming RPCs to Raft, and makes one check that Raft cannot.
//
// A follower checks each request against the entry before it, which Raft looks for
// in the log unless it is the very last. A member that was sent a snapshot never had
// the entry that the snapshot ends with. If its answer to the next request is lost, it
// would refuse that request when it comes again, be sent the same snapshot, and so on
// until the leader takes another. A cluster that needs this member would stop for good.
type inbox struct {
	data *dataDir
	rpcs chan raft.RPC
}

func (in inbox) relay(ctx context.Context, incoming <-chan raft.RPC) {
	for {
		var rpc raft.RPC
		select {
		case rpc = <-incoming:
		case <-ctx.Done():
			return
		}
		if req, ok := rpc.Command.(*raft.AppendEntriesRequest); ok {
			in.amend(req)
		}
		select {
		case in.rpcs <- rpc:
		case <-ctx.Done():
			return
		}
	}
}

// amend spares req the check that Raft would wrongly fail.
func (in inbox) amend(req *raft.AppendEntriesRequest) {
	if !in.repeatsAfterSnapshot(req) {
		return
	}
	// This request vouches for no entry beyond its own.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.Entries[len(req.Entries)-1].Index)
	// With no entry before it, Raft checks only the entries themselves.
	req.PrevLogEntry, req.PrevLogTerm = 0, 0
}

// repeatsAfterSnapshot reports whether req overlaps the log, and follows an entry that
// only a snapshot holds, in the same history. An ordinary request costs no read of the disk.
func (in inbox) repeatsAfterSnapshot(req *raft.AppendEntriesRequest) bool {
	last, err := in.data.log.LastIndex()
	if err != nil || len(req.Entries) == 0 || req.PrevLogEntry == 0 || req.PrevLogEntry >= last {
		return false
	}
	if !errors.Is(in.data.log.GetLog(req.PrevLogEntry, new(raft.Log)), raft.ErrLogNotFound) {
		return false
	}
	if snapshot, err := in.data.newestSnapshot(); err == nil && snapshot.Index == req.PrevLogEntry {
		return snapshot.Term == req.PrevLogTerm
	}
	// A later snapshot may have replaced that one. Logs that share an entry share all before it.
	var first raft.Log
	return in.data.log.GetLog(req.Entries[0].Index, &first) == nil && first.Term == req.Entries[0].Term
}
