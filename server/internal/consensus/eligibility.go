package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

// stuckWriteRounds is how many election timeouts a leader's write may take before the
// others are left to elect another. Its heartbeats would keep them from that for ever.
const stuckWriteRounds = 20

var errInstalling = errors.New("it is installing a snapshot")

// A logEnd is the term and index of a log's last entry.
type logEnd struct{ term, index uint64 }

// before is Raft's test for whether one log may lack what another has committed.
func (e logEnd) before(other logEnd) bool {
	return cmp.Or(cmp.Compare(e.term, other.term), cmp.Compare(e.index, other.index)) < 0
}

// eligibility says when a member may lead and vote. Raft takes it that a member's disk
// and state are sound, and has no way to be told otherwise, so the transport
// withholds messages instead.
type eligibility struct {
	self       raft.ServerID
	log        *retryingLog
	dir        *datadir.Dir
	stuckAfter time.Duration
	installing atomic.Bool
	started    time.Time
	// lastResort is the term that the member stood for although it is suspect, or 0.
	lastResort atomic.Uint64

	mu sync.Mutex
	// candidates has the furthest that each member's log has reached when it asked for a vote.
	candidates map[raft.ServerID]logEnd
}

// unfit returns why the member must not lead at present, or nil.
func (e *eligibility) unfit() error { return cmp.Or(e.dir.StateFault(), e.logUnfit()) }

// unfitFor is unfit for leading one term's log, which a suspect member does as a last
// resort. It then decides nothing, and sends no snapshot.
//
// Members can be compared only at an entry that they have all applied. If the suspect
// ones have the longest logs, nothing more would ever be applied otherwise.
func (e *eligibility) unfitFor(term uint64) error {
	if fault := e.dir.FSM.Fault(); fault != nil && (fault.Kind != raftfsm.Suspect || term != e.lastResort.Load()) {
		return fault
	}
	return e.logUnfit()
}

// standFor notes a candidacy, given when the member last heard from a leader.
func (e *eligibility) standFor(term uint64, lastContact time.Time) {
	if e.dir.FSM.Fault() != nil && min(time.Since(lastContact), time.Since(e.started)) > e.stuckAfter {
		e.lastResort.Store(term)
	}
}

func (e *eligibility) logUnfit() error {
	if e.installing.Load() {
		return errInstalling
	}
	return cmp.Or(e.log.Err(), e.stuck())
}

func (e *eligibility) stuck() error {
	if e.log.busyFor() > e.stuckAfter && !failpoint.Removed("hung-leader-resigns") {
		return fmt.Errorf("a write to %s has taken over %v", datadir.LogFile, e.stuckAfter)
	}
	return nil
}

// noteCandidate notes a request for a vote or a pre-vote.
func (e *eligibility) noteCandidate(candidate raft.ServerID, end logEnd) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if known, ok := e.candidates[candidate]; !ok || known.before(end) {
		e.candidates[candidate] = end
	}
}

// mayHelpElect reports whether the member's vote may count for a candidate, which may
// be itself.
//
// If its log is incomplete, it may be the one member of the candidate's majority that
// had some committed entry. The leader that committed it has it too, so the member goes
// by the longest log of all. Those who ask for votes do not lead, and so can commit
// nothing more on the strength of what it once acknowledged.
func (e *eligibility) mayHelpElect(candidate logEnd, members raft.Configuration) bool {
	if !e.log.Incomplete() || failpoint.Removed("damaged-log-abstains") {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range members.Servers {
		if end, heard := e.candidates[m.ID]; m.Suffrage == raft.Voter && m.ID != e.self && (!heard || candidate.before(end)) {
			return false
		}
	}
	return len(members.Servers) > 0
}
