//go:build linux

package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/schedd-project/schedd/integration/harness"
)

// A fault is something that goes wrong with a member for a while, until undo.
type fault struct {
	name    string
	inflict func(s *suite, victim *harness.Member) (undo func())
}

var processFaults = []fault{
	{"kill", func(_ *suite, m *harness.Member) func() { m.Kill(); return m.Start }},
	{"pause", func(_ *suite, m *harness.Member) func() { m.Pause(); return m.Resume }},
	{"stop", func(_ *suite, m *harness.Member) func() { m.Stop(); return m.Start }},
	{"kill-all", killAll},
	{"lose-state-file", func(s *suite, m *harness.Member) func() {
		m.Kill()
		if err := os.Remove(filepath.Join(m.DataDir, stateFile)); err != nil {
			s.t.Fatal(err)
		}
		return m.Start
	}},
}

func killAll(s *suite, _ *harness.Member) (undo func()) {
	for _, m := range s.cluster.Members {
		m.Kill()
	}
	return func() {
		for _, m := range s.cluster.Members {
			m.Start()
		}
	}
}

var networkFaults = []fault{
	{"isolate", partition(func(n *harness.Network, m, other *harness.Member) { n.Split(m, other) })},
	{"mute", partition(func(n *harness.Network, m, other *harness.Member) { n.Cut(m, other) })},
	{"deafen", partition(func(n *harness.Network, m, other *harness.Member) { n.Cut(other, m) })},
	{"block-outgoing", partition(func(n *harness.Network, m, other *harness.Member) { n.Block(m, other) })},
	{"block-incoming", partition(func(n *harness.Network, m, other *harness.Member) { n.Block(other, m) })},
	{"cut-one-link", func(s *suite, m *harness.Member) func() {
		s.cluster.Network.Split(m, pick(s, s.cluster.Others(m)))
		return s.mendNetwork
	}},
}

// partition makes a fault that cuts the victim from every other member.
func partition(cut func(n *harness.Network, victim, other *harness.Member)) func(*suite, *harness.Member) func() {
	return func(s *suite, victim *harness.Member) func() {
		for _, other := range s.cluster.Others(victim) {
			cut(s.cluster.Network, victim, other)
		}
		return s.mendNetwork
	}
}

func (s *suite) mendNetwork() {
	pick(s, []func(){s.cluster.Network.Heal, s.cluster.Network.Reset})()
}

// inflictEachKind inflicts every kind of fault, in a random order. A third of
// the faults of a process overlap with one of the network, and the reverse.
func (s *suite) inflictEachKind() {
	steps := []func(){s.replace, s.restore, s.fallBehind, func() {
		to := pick(s, s.cluster.Others(s.cluster.Leader()))
		s.note("transfer", "to member "+to.Name)
		s.transfer(to)
	}}
	for _, f := range directedFaults {
		steps = append(steps, func() { s.inflictDirected(f) })
	}
	for _, families := range [][2][]fault{{processFaults, networkFaults}, {networkFaults, processFaults}} {
		for _, f := range families[0] {
			steps = append(steps, func() { s.inflictForAWhile(s.cluster.Leader(), s.perhapsWith(f, families[1])...) })
		}
	}
	if s.faultyDisks {
		steps = append(steps, s.diskSteps()...)
	}
	s.rng.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	for _, step := range steps {
		s.awaitProgress()
		step()
	}
}

func (s *suite) perhapsWith(f fault, others []fault) []fault {
	if s.rng.IntN(3) == 0 {
		return []fault{f, pick(s, others)}
	}
	return []fault{f}
}

// inflictForAWhile inflicts faults one on top of the other. Each lasts from less than an
// election timeout to more than a failover.
func (s *suite) inflictForAWhile(leader *harness.Member, faults ...fault) {
	var undos []func()
	for _, f := range faults {
		victim := s.victim(leader)
		s.note(f.name, "member "+victim.Name+", with "+leader.Name+" leading")
		undos = append(undos, f.inflict(s, victim))
		time.Sleep(between(s.rng, 100*time.Millisecond, 1200*time.Millisecond))
	}
	for _, undo := range undos {
		undo()
	}
}

// fallBehind keeps a member down until only a snapshot can bring it back. The other
// faults often end too soon for that on a slow machine.
func (s *suite) fallBehind() {
	leader := s.cluster.Leader()
	m := s.victim(leader)
	s.note("fall-behind", "member "+m.Name+", with "+leader.Name+" leading")
	m.Kill()
	// The second keptEntries allows for what is in its log and not yet applied.
	beyond := s.cluster.Leader().Status().GetAppliedIndex() + 2*keptEntries
	for _, other := range s.cluster.Others(m) {
		harness.Eventually(s.t, "member "+other.Name+" to drop its log", func() error {
			if at := other.Status().GetSnapshotIndex(); at <= beyond {
				return fmt.Errorf("its snapshot is of entry %d, and not beyond %d", at, beyond)
			}
			return nil
		})
	}
	m.Start()
}

// restore saves a backup and restores it, with a fault at some point of that.
func (s *suite) restore() {
	leader := s.cluster.Leader()
	s.note("restore", "with "+leader.Name+" leading")
	ctx, restored := harness.Context(s.t), make(chan error, 1)
	go func() { restored <- s.load.Restore(ctx) }()
	time.Sleep(between(s.rng, 0, 300*time.Millisecond))
	s.inflictForAWhile(leader, s.anyFault())
	if err := <-restored; err != nil {
		s.t.Fatal(err)
	}
}

func (s *suite) inflictDirected(f directed) {
	resume, err := s.load.Suspend(harness.Context(s.t))
	if err != nil {
		s.t.Fatal(err)
	}
	defer resume()
	s.note(f.name, "with the callers suspended")
	f.inflict(s)
}

// victim picks a member, and more often than not the leader.
func (s *suite) victim(leader *harness.Member) *harness.Member {
	anyone, aim := pick(s, s.cluster.Members), s.rng.IntN(2) == 0
	if aim && slices.Contains(s.cluster.Members, leader) {
		return leader
	}
	return anyone
}

func (s *suite) anyFault() fault { return pick(s, slices.Concat(processFaults, networkFaults)) }

// note counts a fault, and logs it on the history's clock.
func (s *suite) note(kind, detail string) {
	s.t.Helper()
	s.inflicted[kind]++
	s.t.Logf("%.3f s: %s: %s", s.load.Elapsed().Seconds(), kind, detail)
}

func pick[T any](s *suite, from []T) T { return from[s.rng.IntN(len(from))] }

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}
