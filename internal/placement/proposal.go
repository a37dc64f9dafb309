package placement

import (
	"fmt"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A proposal is a transaction that has ended, and whose changes are still in the state. Its entry
// is nearly always the next thing to reach the state, and undoing them only to make them again
// would take longer than deciding did.
type proposal struct {
	tx    *Tx
	entry *storagev1.Entry
}

// Propose is Rollback, but puts off the undoing. Until Apply or Withdraw is called, nothing may be asked of
// the state but its position and digest. Those are as they were before the transaction.
func (tx *Tx) Propose() *storagev1.Entry {
	entry := tx.entry.finish(tx.start.revision)
	if entry == nil || tx.sealed < len(tx.log) {
		return tx.Rollback()
	}
	tx.State.SetPosition(tx.start.revision, tx.start.lastID)
	tx.State.proposal = &proposal{tx, entry}
	return entry
}

// Withdraw undoes the changes of a proposal, if there is one. Its entry can still be applied.
func (s *State) Withdraw() {
	if p := s.proposal; p != nil {
		s.proposal = nil
		p.tx.Rollback()
	}
}

// Proposes reports whether the state has the changes of this very entry already.
func (s *State) Proposes(e *storagev1.Entry) bool { return s.proposal != nil && s.proposal.entry == e }

// commitProposal is Apply for that entry.
func (s *State) commitProposal() []Revision {
	p := s.proposal
	s.proposal, s.Queue.backlog = nil, nil
	revisions := make([]Revision, len(p.entry.GetTransactions()))
	for i, t := range p.entry.GetTransactions() {
		changes := p.tx.entry.changes[i]
		for _, c := range changes {
			s.digestChange(c)
		}
		s.Work.addVisits(visitsPerLookup * len(changes))
		revisions[i] = s.endRevision(p.entry, t, changes)
	}
	s.indexer.trimIfDue()
	return revisions
}

// mustBeLoadable panics if a revision leaves a pod without its group or profile. A proposal is not
// decoded, so a bug would otherwise be stored and answered, and show only when the state is next loaded.
func (s *State) mustBeLoadable(changes []Change) {
	for _, c := range changes {
		if p, ok := c.After.(*Pod); ok && (s.Profile(p.Spec.Profile()) == nil || p.Group != "" && s.Group(p.Namespace, p.Group) == nil) {
			panic(fmt.Sprintf("pod %q would be stored without its group or profile", p.Name))
		}
	}
}
