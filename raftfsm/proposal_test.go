package raftfsm

import (
	"errors"
	"testing"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// decide adds a node as a leader does, and returns the entry's bytes and the node as the state has it.
func (m *member) decide(name string, decidedIn uint64) (data []byte, decided *placement.Node) {
	m.t.Helper()
	n, err := placement.CompileNode(&v1.Node{Name: name})
	must(m.t, err)
	must(m.t, m.With(func(s *placement.State) {
		tx := s.Begin()
		tx.PutNode(*n)
		tx.Seal()
		decided = s.Node(name)
		data, err = m.Propose(tx.Propose(), decidedIn)
	}))
	must(m.t, err)
	return data, decided
}

func TestAProposalIsSeenOnlyOnceItIsCommitted(t *testing.T) {
	follower := newMember(t)
	follower.commitAll(1, 2)
	// Each ends with a and b in the log.
	for name, play := range map[string]func(*member){
		"committed": func(m *member) {
			data, decided := m.decide("b", term)
			must(m.t, m.applyData(20, data))
			must(m.t, m.With(func(s *placement.State) {
				if s.Node("b") != decided {
					m.t.Error("the change was undone and made again")
				}
			}))
		},
		"read meanwhile": func(m *member) {
			data, _ := m.decide("b", term)
			m.expect("a", 10)
			must(m.t, m.applyData(20, data))
		},
		"scrubbed meanwhile": func(m *member) {
			data, _ := m.decide("b", term)
			m.Scrub()
			must(m.t, m.applyData(20, data))
		},
		"overtaken by another leader's entry": func(m *member) {
			m.decide("c", term)
			m.commitAll(2)
		},
		"fenced": func(m *member) {
			before := m.LastCheckpoint()
			data, _ := m.decide("c", term-1)
			if err := m.applyData(15, data); !errors.Is(err, ErrFenced) {
				m.t.Fatalf("got %v", err)
			}
			if after := m.LastCheckpoint(); after.Digest != before.Digest || after.Revision != before.Revision {
				m.t.Errorf("the checkpoint went from %v to %v", before, after)
			}
			m.commitAll(2)
		},
		"never appended": func(m *member) {
			m.decide("c", term)
			data, _ := m.decide("b", term)
			must(m.t, m.applyData(20, data))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMember(t)
			m.commitAll(1)
			play(m)
			m.Scrub()
			m.expect("ab", 20)
			if got, want := m.LastCheckpoint(), follower.LastCheckpoint(); got != want {
				t.Errorf("the checkpoint is %v, and a follower's %v", got, want)
			}
			m.close()
			must(t, m.open(20))
			m.expect("ab", 20)
		})
	}
}
