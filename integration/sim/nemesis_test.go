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
	// backgroundFaults are those that an episode may have from start to end, whatever its run.
	backgroundFaults = []fault{afterLogChange, {"depose-leaders", deposeLeaders}}
)

// chooseKinds returns the few kinds of fault that a run is to have. Two go by its
// number, so that a few runs have them all.
func chooseKinds(rng *rand.Rand, run int) (kinds []fault) {
	if names := strings.Split(*onlyKinds, ","); *onlyKinds != "" {
		return slices.DeleteFunc(slices.Clone(allKinds), func(f fault) bool { return !slices.Contains(names, f.name) })
	}
	for _, family := range families {
		kinds = append(kinds, shuffled(rng, family)[:pick(rng, 0, 1)]...)
	}
	return append(kinds, allKinds[run%len(allKinds)], allKinds[(run+len(allKinds)/2)%len(allKinds)])
}

// episode inflicts a few faults, and undoes them in any order. Each step comes from a
// moment after the last to longer than a failover.
func (r *run) episode() {
	var standing []func()
	undoOne := func() {
		i := r.rng.IntN(len(standing))
		standing[i]()
		standing = slices.Delete(standing, i, i+1)
	}
	for _, f := range backgroundFaults[:r.rng.IntN(len(backgroundFaults)+1)] {
		defer r.inflict(f)()
	}
	for range 1 + r.rng.IntN(8) {
		standing = append(standing, r.inflict(pick(r.rng, r.kinds...)))
		for r.waitRandomly(); len(standing) > 0 && r.rng.IntN(3) == 0; r.waitRandomly() {
			undoOne()
		}
	}
	for ; len(standing) > 0; r.waitRandomly() {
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

func (r *run) waitRandomly() {
	time.Sleep(between(r.rng, 0, pick(r.rng, 50*time.Millisecond, time.Second, time.Second, 3*time.Second)))
}

// victim picks a member, and more often than not the leader.
func (r *run) victim() *member {
	anyone := pick(r.rng, r.members...)
	if r.rng.IntN(2) == 0 {
		if leader := presentLeader(r.members); leader != nil {
			return leader
		}
	}
	return anyone
}

// someOf returns the victim alone, or every member.
func (r *run) someOf(victim *member) []*member {
	return pick(r.rng, []*member{victim}, r.members)
}

func all(undos []func()) func() {
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}
