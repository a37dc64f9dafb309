package consensus

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

var errNoTakeOver = errors.New("the member cannot lead at present")

// An inbox passes incoming RPCs to Raft one at a time, and corrects what Raft would
// get wrong about them. docs/internals/write-path.md lists the corrections.
type inbox struct {
	raft        *raft.Raft
	log         raft.LogStore // as Raft has it
	dir         *datadir.Dir
	eligibility *eligibility
	logger      *slog.Logger
	// hangUp closes the connections that RPCs arrive on.
	hangUp func()

	rpcs       chan raft.RPC
	heartbeats chan raft.RPC

	// heard is the latest word from a leader. It is nil before the first, and after a request for a vote.
	heard atomic.Pointer[contact]
	// hearing is raised with each.
	hearing wait.Signal
}

// heartbeat answers at once, so that a slow disk here does not cost the leader its
// majority, and leaves the rest to Raft's main loop. The answer commits nothing.
//
// Raft's own handler would change the term beside that loop. A leader could then
// append in its successor's term, and overwrite entries that are committed.
func (in *inbox) heartbeat(rpc raft.RPC) {
	req, term := rpc.Command.(*raft.AppendEntriesRequest), in.raft.CurrentTerm()
	in.noteLeader(req)
	rpc.Respond(&raft.AppendEntriesResponse{Term: term, Success: req.Term >= term}, nil)
	select {
	case in.heartbeats <- rpc:
	default: // one is waiting already
	}
}

func (in *inbox) noteLeader(req *raft.AppendEntriesRequest) {
	if req.Term >= in.raft.CurrentTerm() {
		in.heard.Store(&contact{leader: raft.ServerID(req.ID), term: req.Term, at: time.Now()})
		in.hearing.Raise()
	}
}

// ask returns Raft's answer.
func (in *inbox) ask(ctx context.Context, rpc raft.RPC) raft.RPCResponse {
	answer := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answer
	select {
	case in.rpcs <- rpc:
	case <-ctx.Done():
	}
	select {
	case response := <-answer:
		return response
	case <-ctx.Done():
		return raft.RPCResponse{Error: raft.ErrTransportShutdown}
	}
}

func (in *inbox) serve(ctx context.Context, rpc raft.RPC) raft.RPCResponse {
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		in.noteLeader(req)
		// A leader fills a request unless its log ends there.
		reachesEnd := len(req.Entries) < entriesPerRPC
		response := in.appendEntries(ctx, req)
		if reachesEnd && appended(response) {
			in.dir.Log.MarkComplete(in.logger, "it has caught up with the leader")
		}
		return response
	case *raft.InstallSnapshotRequest:
		return in.installSnapshot(ctx, req, rpc.Reader)
	case *raft.RequestPreVoteRequest:
		if !in.mayVoteFor(req.ID, logEnd{req.LastLogTerm, req.LastLogIndex}) {
			return raft.RPCResponse{Response: &raft.RequestPreVoteResponse{Term: in.raft.CurrentTerm()}}
		}
		response := in.ask(ctx, rpc)
		if answer, ok := response.Response.(*raft.RequestPreVoteResponse); ok && answer.Granted {
			if last := in.heard.Load(); last != nil {
				last.backedAnother.Store(true)
			}
		}
		return response
	case *raft.RequestVoteRequest:
		in.heard.Store(nil)
		if !in.mayVoteFor(req.ID, logEnd{req.LastLogTerm, req.LastLogIndex}) {
			return raft.RPCResponse{Response: &raft.RequestVoteResponse{Term: in.raft.CurrentTerm()}}
		}
	case *raft.TimeoutNowRequest:
		if in.eligibility.unfit() != nil || in.dir.Log.Incomplete() {
			return raft.RPCResponse{Error: errNoTakeOver}
		}
	}
	return in.ask(ctx, rpc)
}

func (in *inbox) mayVoteFor(candidate []byte, end logEnd) bool {
	in.eligibility.noteCandidate(raft.ServerID(candidate), end)
	return in.eligibility.mayHelpElect(end, in.raft.GetConfiguration().Configuration())
}

func appended(response raft.RPCResponse) bool {
	answer, ok := response.Response.(*raft.AppendEntriesResponse)
	return ok && answer.Success
}

func (in *inbox) appendEntries(ctx context.Context, req *raft.AppendEntriesRequest) raft.RPCResponse {
	// A request says nothing of any entry beyond its own. Raft would commit up to the end of
	// the log, which may be left over from a leader that was deposed.
	if !failpoint.Removed("commit-clamp") {
		req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	}

	// What is committed is the same in every leader's log. Raft would look for it in
	// this one, and refuse the request for ever if only a snapshot has it.
	if committed := in.raft.AppliedIndex(); req.PrevLogEntry <= committed {
		req.Entries = slices.DeleteFunc(req.Entries, func(e *raft.Log) bool { return e.Index <= committed })
		req.PrevLogEntry, req.PrevLogTerm = 0, 0 // Raft then checks only the entries
	}
	return in.ask(ctx, raft.RPC{Command: req})
}

// installSnapshot follows the paper: a member that has the snapshot's last entry keeps
// its log, and any other drops all of it. Raft would install a snapshot that takes its
// state and membership back, and keep entries that were never committed.
func (in *inbox) installSnapshot(ctx context.Context, req *raft.InstallSnapshotRequest, content io.Reader) raft.RPCResponse {
	if !failpoint.Removed("snapshot-timeout") {
		content = timeoutReader{content, in.hangUp}
	}
	probe := &raft.AppendEntriesRequest{
		RPCHeader: req.RPCHeader, Term: req.Term, PrevLogEntry: req.LastLogIndex, PrevLogTerm: req.LastLogTerm, LeaderCommitIndex: req.LastLogIndex,
	}
	if !failpoint.Removed("old-snapshot-ignored") && appended(in.appendEntries(ctx, probe)) {
		_, err := io.Copy(io.Discard, content)
		return raft.RPCResponse{Response: &raft.InstallSnapshotResponse{Term: req.Term, Success: true}, Error: err}
	}

	in.dir.Snapshots.Lock()
	defer in.dir.Snapshots.Unlock()
	in.eligibility.installing.Store(true)
	defer in.eligibility.installing.Store(false)
	response := in.ask(ctx, raft.RPC{Command: req, Reader: content})
	if answer, ok := response.Response.(*raft.InstallSnapshotResponse); ok && answer.Success && !failpoint.Removed("log-dropped-after-snapshot") {
		response.Error = in.dropLog(ctx, req)
	}
	return response
}

// dropLog deletes the entries that a snapshot has overtaken. If it is cut short,
// datadir.Open finishes it at the next start.
func (in *inbox) dropLog(ctx context.Context, snapshot *raft.InstallSnapshotRequest) error {
	last, err := in.log.LastIndex()
	if err == nil && last > 0 {
		err = in.log.DeleteRange(0, snapshot.LastLogIndex-1)
	}
	// Raft remembers where its log ends, and only an append moves that. This one takes
	// the place of the rest. No leader sends it on, for want of the entry before.
	for err == nil && last >= snapshot.LastLogIndex {
		response := in.ask(ctx, raft.RPC{Command: &raft.AppendEntriesRequest{
			RPCHeader: snapshot.RPCHeader, Term: in.raft.CurrentTerm(),
			Entries: []*raft.Log{{Index: snapshot.LastLogIndex, Term: snapshot.LastLogTerm, Type: raft.LogNoop}},
		}})
		if appended(response) {
			break
		}
		if !wait.Sleep(ctx, outcome.RetryPause) {
			err = ctx.Err()
		}
	}
	return err
}

// A timeoutReader gives up on a sender that falls silent. Raft's main loop would
// wait for the rest of a snapshot until TCP did.
type timeoutReader struct {
	io.Reader
	hangUp func()
}

func (r timeoutReader) Read(p []byte) (int, error) {
	defer time.AfterFunc(RPCTimeout, r.hangUp).Stop()
	return r.Reader.Read(p)
}
