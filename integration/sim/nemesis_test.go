//go:build linux

package sim

import (
	"math/rand/v2"
	"slices"
	"strings"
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
	// throughout are faults that an episode may have from start to end, whatever its run.
	throughout = []fault{mishaps, {"depose-leaders", deposeLeaders}}
)

// chooseKinds returns the few kinds of fault that a run is to have. Two go by its
// number, so that a few runs have them all.
func chooseKinds(dice *rand.Rand, run int) (kinds []fault) {
	if names := strings.Split(*onlyKinds, ","); *onlyKinds != "" {
		return slices.DeleteFunc(slices.Clone(allKinds), func(f fault) bool { return !slices.Contains(names, f.name) })
	}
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
	for _, f := range throughout[:r.dice.IntN(len(throughout)+1)] {
		defer r.inflict(f)()
	}
	for range 1 + r.dice.IntN(8) {
		standing = append(standing, r.inflict(pick(r.dice, r.kinds...)))
		for r.linger(); len(standing) > 0 && r.dice.IntN(3) == 0; r.linger() {
			undoOne()
		}
	}
	for ; len(standing) > 0; r.linger() {
		undoOne()
	}
}

func (r *run) inflict(f fault) (undo func()) {
	victim := r.victim()
	r.inflicted[f.name]++
	r.log.printf("FAULT %s, victim %s", f.name, victim.name)
	end := f.inflict(r, victim)
	return func() {
		r.log.printf("UNDO %s, victim %s", f.name, victim.name)
		end()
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
