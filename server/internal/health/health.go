// Package health says whether a member can serve, and whether it should lead.
//
// No check waits for the state lock or for another member, so a member that is stuck can
// still say so.
package health

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

const checkInterval = 500 * time.Millisecond

// A Checker looks at the parts of a member that can fail.
type Checker struct {
	Dir       *datadir.Dir
	Node      *consensus.Node
	Sequencer *sequencer.Sequencer
	TLS       *listener.TLS
}

// Fault returns what keeps a member that has a leader from serving, or nil.
//
// A stalled decision is no OwnFault: its caller would retry at the next leader, and stall that too.
func (c Checker) Fault() error {
	return cmp.Or(c.OwnFault(), c.Sequencer.DecisionStalled(), c.Sequencer.Stalled(), c.TLS.Expired())
}

// OwnFault returns why another member would make a better leader, or nil.
func (c Checker) OwnFault() error {
	return cmp.Or(c.Dir.StateFault(), c.DiskFault(), c.Sequencer.Failing())
}

// DiskFault returns why the member cannot write its files, or nil.
func (c Checker) DiskFault() error {
	return cmp.Or(c.Dir.CheckLogExists(), c.Node.LogFault(), c.Dir.FSM.FlushErr())
}

// Monitor tells setServing whether the member has a leader and no fault, until ctx ends.
func (c Checker) Monitor(ctx context.Context, log *slog.Logger, setServing func(bool)) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for faulty := false; ; {
		leader, fault := c.Node.Leader(), c.Fault()
		setServing(leader.Name != "" && fault == nil)
		if fault != nil && !faulty {
			log.Error("unhealthy", "error", fault)
		} else if fault == nil && faulty {
			log.Info("healthy again")
		}
		faulty = fault != nil
		select {
		case <-leader.Changed:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
