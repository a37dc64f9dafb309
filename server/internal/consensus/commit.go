package consensus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

var errNewTerm = fmt.Errorf("%w: the term has changed", outcome.ErrNotDone)

// commit waits for one log entry, and says whether a failure may have had an effect.
func commit(ctx context.Context, submit func() raft.Future) error {
	err := await(ctx, func() error {
		future := submit()
		err := future.Error()
		if applied, ok := future.(raft.ApplyFuture); ok && err == nil {
			err, _ = applied.Response().(error)
		}
		return err
	})
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrEnqueueTimeout) || errors.Is(err, raftfsm.ErrFenced) {
		return fmt.Errorf("%w: %w", outcome.ErrNotDone, err)
	}
	return err
}

// await waits for a Raft future, which has no deadline of its own.
func await(ctx context.Context, run func() error) error {
	done := make(chan error, 1)
	go func() { done <- run() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Append commits an entry from raftfsm.Encode. It returns nil only if that passed the fence.
func (n *Node) Append(ctx context.Context, data []byte) error {
	return commit(ctx, func() raft.Future { return n.raft.Apply(data, 0) })
}

// Barrier returns nil once an empty entry has been committed and applied in term,
// which the caller must have read from Term beforehand. Terms only grow, so if it is
// the same afterwards, it was the barrier's.
func (n *Node) Barrier(ctx context.Context, term uint64) error { return n.barrier(ctx, term, 0) }

func (n *Node) barrier(ctx context.Context, term uint64, enqueueTimeout time.Duration) error {
	err := commit(ctx, func() raft.Future { return n.raft.Barrier(enqueueTimeout) })
	if err == nil && n.Term() != term {
		return errNewTerm
	}
	return err
}

// BeginTerm returns nil once this member's state is fit to decide on in term.
func (n *Node) BeginTerm(ctx context.Context, term uint64) error {
	// A new leader has the earlier entries in its log, but not yet in its state.
	if !failpoint.Removed("election-barrier") {
		if err := n.Barrier(ctx, term); err != nil {
			return err
		}
	}
	return Admin{n, term}.FoundCluster(ctx)
}

// AsLeader runs change once no other is running, and all earlier entries are committed
// and applied. It returns outcome.ErrNotDone if this member does not lead.
func (n *Node) AsLeader(ctx context.Context, change func(Admin) error) error {
	select {
	case n.administering <- struct{}{}:
		defer func() { <-n.administering }()
	case <-ctx.Done():
		return outcome.ErrNotDone
	}
	admin := Admin{n, n.Term()}
	if err := admin.Confirm(ctx); err != nil {
		return err
	}
	return change(admin)
}

// An Admin makes changes to the cluster itself, which go around the sequencer. It is valid
// until AsLeader returns. Errors other than outcome.ErrNotDone are worded for the caller.
type Admin struct {
	node *Node
	term uint64
}

// Confirm commits a barrier, to show that the member still leads in the same term.
func (a Admin) Confirm(ctx context.Context) error {
	if a.node.barrier(ctx, a.term, RPCTimeout) != nil {
		return outcome.ErrNotDone
	}
	return nil
}

// Command commits an entry that has a command in place of facts.
func (a Admin) Command(ctx context.Context, e *storagev1.Entry) error {
	data, err := raftfsm.Encode(e, a.term)
	if err != nil {
		return outcome.Internal(err)
	}
	return commitChange(ctx, func() raft.Future { return a.node.raft.Apply(data, RPCTimeout) })
}

// FoundCluster commits the entry that a new cluster begins with, if that is still due.
func (a Admin) FoundCluster(ctx context.Context) error {
	if entry := a.node.Dir.FoundingEntry(); entry != nil && a.Command(ctx, entry) != nil {
		return outcome.ErrNotDone
	}
	return nil
}

// AddNonvoter adds a member that gets the log, and does not count towards a majority.
func (a Admin) AddNonvoter(ctx context.Context, id identity.ID, address string) error {
	// Raft wants every address to differ, and this may be one that a member has left.
	target := raft.ServerAddress(identity.Target(id, address))
	return commitChange(ctx, func() raft.Future { return a.node.raft.AddNonvoter(raft.ServerID(id), target, 0, RPCTimeout) })
}

// Promote makes a member a voter.
func (a Admin) Promote(ctx context.Context, m identity.Member) error {
	return commitChange(ctx, func() raft.Future {
		return a.node.raft.AddVoter(raft.ServerID(m.ID), raft.ServerAddress(m.Configured), 0, RPCTimeout)
	})
}

// Remove takes a member out of the cluster.
func (a Admin) Remove(ctx context.Context, id identity.ID) error {
	return commitChange(ctx, func() raft.Future { return a.node.raft.RemoveServer(raft.ServerID(id), 0, RPCTimeout) })
}

func commitChange(ctx context.Context, submit func() raft.Future) error {
	err := commit(ctx, submit)
	if err == nil || errors.Is(err, outcome.ErrNotDone) {
		return err
	}
	return outcome.Unconfirmed(err.Error())
}
