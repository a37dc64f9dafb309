//go:build linux

package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A fault is something that goes wrong until undo. It may come on top of any other.
type fault struct {
	name    string
	inflict func(r *run, victim *member) (undo func())
}

var (
	families = [][]fault{processFaults, networkFaults, messageFaults, diskFaults, operations}
	allKinds = slices.Concat(families...)
)

// chooseKinds returns the few kinds of fault that a run is to have. Two go by its
// number, so that a few runs have them all.
func chooseKinds(dice *rand.Rand, run int) (kinds []fault) {
	for _, family := range families {
		kinds = append(kinds, shuffled(dice, family)[:pick(dice, 0, 1)]...)
	}
	return append(kinds, allKinds[run%len(allKinds)], allKinds[(run+len(allKinds)/2)%len(allKinds)])
}

// episode inflicts a few faults, and undoes them in any order. Each step comes from a
// moment after the last to longer than a failover.
func (r *run) episode() {
	var standing []func()
	undoOne := func() {
		i := r.dice.IntN(len(standing))
		standing[i]()
		standing = slices.Delete(standing, i, i+1)
	}
	// Even when the test ends early, so that nothing waits for ever.
	defer func() {
		for len(standing) > 0 && !r.t.Failed() {
			undoOne()
			r.linger()
		}
	}()
	for range 1 + r.dice.IntN(8) {
		f, victim := pick(r.dice, r.kinds...), r.victim()
		r.inflicted[f.name]++
		what := fmt.Sprintf("%s on member %s", f.name, victim.name)
		r.log.printf("FAULT %s", what)
		undo := f.inflict(r, victim)
		standing = append(standing, func() {
			r.log.printf("UNDO %s", what)
			undo()
		})
		for r.linger(); len(standing) > 0 && r.dice.IntN(3) == 0; r.linger() {
			undoOne()
		}
	}
}

func (r *run) linger() {
	time.Sleep(between(r.dice, 0, pick(r.dice, 50*time.Millisecond, time.Second, time.Second, 3*time.Second)))
}

// victim picks a member, and more often than not the leader.
func (r *run) victim() *member {
	anyone := pick(r.dice, r.members...)
	if r.dice.IntN(2) == 0 {
		if leader := presentLeader(r.members); leader != nil {
			return leader
		}
	}
	return anyone
}

// someOf returns the victim alone, or every member.
func (r *run) someOf(victim *member) []*member {
	return pick(r.dice, []*member{victim}, r.members)
}

func all(undos []func()) func() {
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}
