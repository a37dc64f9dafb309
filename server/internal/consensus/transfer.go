package consensus

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/server/internal/identity"
)

const (
	handOverTimeout = 3 * time.Second
	transferPoll    = time.Millisecond
)

var (
	errNoneCaughtUp = errors.New("the last entry was not taken in time")
	errStillLeads   = errors.New("no election followed")
)

// A Writer is what appends to the log, and must stop for a transfer of leadership.
type Writer interface {
	// Suspend keeps out every entry but the one that is in flight, if one is.
	Suspend() (resume func())
	// Idle reports whether no entry is in flight.
	Idle() bool
}

// TryTransfer stops writing, and tells the first candidate that has the whole log to
// stand for election. It returns nil once this member no longer leads in term.
//
// Raft's own transfer can block for good after tries that time out, and the member
// then refuses every write whenever it leads.
func (n *Node) TryTransfer(ctx context.Context, w Writer, term uint64, candidates identity.Members) error {
	defer w.Suspend()()
	deposed := func() bool { return !n.LeadsIn(term) }
	within := func(done func() bool) bool {
		for end := time.Now().Add(n.ElectionTimeout); !done(); {
			if time.Now().After(end) || !wait.Sleep(ctx, transferPoll) {
				return false
			}
		}
		return true
	}
	var next identity.Member
	caughtUp := func() (found bool) {
		if w.Idle() {
			last := logEnd{term, n.raft.LastIndex()}
			next, found = candidates.Find(func(m identity.Member) bool { return n.transport.headStart.lastAccepted(raft.ServerID(m.ID)) == last })
		}
		return found
	}
	if !within(func() bool { return deposed() || caughtUp() }) {
		return errNoneCaughtUp
	}
	if deposed() {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, n.ElectionTimeout)
	defer cancel()
	if err := await(asking, func() error { return n.transport.askToStand(next) }); err != nil {
		return err
	}
	if !within(deposed) {
		return errStillLeads
	}
	return nil
}

// AwaitSuccessor returns the name of the next leader, who may be any other member.
func (n *Node) AwaitSuccessor(ctx context.Context) (string, error) {
	for {
		leader := n.Leader()
		if leader.Name != "" && leader.Name != n.Dir.Roster.Self.Name() {
			n.Log.Info("handed leadership over", "leader", leader.Name)
			return leader.Name, nil
		}
		select {
		case <-leader.Changed:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// HandOver passes leadership on at shutdown, which spares the others an election
// timeout.
func (n *Node) HandOver(w Writer) {
	if !n.Leads() || n.onlyVoter() || n.transport.eligibility.unfit() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	// A member that has a fresh entry is alive.
	term := n.raft.CurrentTerm()
	err := commit(ctx, func() raft.Future { return n.raft.Barrier(0) })
	if err == nil {
		err = n.TryTransfer(ctx, w, term, n.Members().Without(n.Dir.Roster.Self).Voters())
	}
	if err == nil {
		_, err = n.AwaitSuccessor(ctx)
	}
	if err != nil {
		n.Log.Warn("could not hand leadership over", "error", err)
	}
}
