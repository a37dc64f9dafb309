package search

import (
	"iter"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/placement"
)

// Each move restarts work, and a greedy search may pass a pod from node to node. So such a search is
// played to its end on trial, and then each pod goes straight to where it ended.

// rehearse repeats a round on trial until that finds nothing, and returns all its steps.
func (sh *Shifter) rehearse(round iter.Seq[[]Relocation]) (route [][]Relocation) {
	sh.attempt(func() bool {
		for before := -1; before != len(route); {
			before = len(route)
			for step := range round {
				sh.apply(step...)
				route = append(route, step)
			}
		}
		return false
	})
	return route
}

// straighten returns the first step of each pod of a route, with the pod's last node.
func straighten(route [][]Relocation) (steps [][]Relocation) {
	ends := map[uint64]string{}
	for _, m := range slices.Concat(route...) {
		ends[m.Pod.ID] = m.Node
	}
	for _, step := range route {
		var straight []Relocation
		for _, m := range step {
			if end, first := ends[m.Pod.ID]; first && end != m.Pod.Node {
				straight = append(straight, Relocation{m.Pod, end})
			}
			delete(ends, m.Pod.ID)
		}
		if straight != nil {
			steps = append(steps, straight)
		}
	}
	return steps
}

// directly yields the straightened steps of a route, each once it is sound. The caller may make a step
// before it asks for the next.
func (sh *Shifter) directly(route [][]Relocation, sound func(Relocation) bool) iter.Seq[[]Relocation] {
	return func(yield func([]Relocation) bool) {
		steps := straighten(route)
		all := len(steps)
		// One may need the room of another.
		for before := -1; before != len(steps); {
			var later [][]Relocation
			for _, step := range steps {
				if !sh.canMake(step, sound) {
					later = append(later, step)
				} else if !yield(step) {
					return
				}
			}
			before, steps = len(steps), later
		}
		// Rules can leave no way but the detour.
		if len(steps) == all && route != nil {
			yield(route[0])
		}
	}
}

func (sh *Shifter) canMake(step []Relocation, sound func(Relocation) bool) bool {
	s := sh.state
	return nil != sh.attempt(func() bool {
		for _, m := range step {
			if !m.Pod.Stored() || s.Scheduler.Violations(disrupt.AsMoved(s, m.Pod, m.Node), placement.Admission) != nil || !sound(m) {
				return false
			}
			sh.apply(m)
		}
		return true
	})
}
