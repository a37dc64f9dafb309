package cli

import (
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) printMoved(moves []*v1.Move, write writeFlags) {
	for _, m := range moves {
		a.linef("%s", a.describeMove(m, write))
	}
}

func (a *app) describeMove(m *v1.Move, write writeFlags) string {
	return fmt.Sprintf("pod %s moved from %s to %s%s", a.podName(m.Namespace, m.Name), m.From, m.To, write.suffix())
}

// printStaying says why each pod is not moved, and where it could go.
func (a *app) printStaying(remaining []*v1.Move, write writeFlags) {
	for _, m := range byNamespaceAndName(remaining) {
		line := fmt.Sprintf("pod %s stays on %s%s: %s", a.podName(m.Namespace, m.Name), m.From, write.suffix(), m.Reason)
		if m.To != "" {
			line += "; it could go to " + m.To
		}
		a.linef("%s", line)
	}
}

// adviseForce follows printStaying.
func (a *app) adviseForce(remaining []*v1.Move) {
	if forcible := countForced(remaining); forcible > 0 {
		a.notef("--force would move %s. schedd only records a move: the work is yours to restart.", counted(forcible, "pod"))
	}
}

// countForced counts the moves that have a destination and need force.
func countForced(moves []*v1.Move) (n int) {
	for _, m := range moves {
		if m.NeedsForce && m.To != "" {
			n++
		}
	}
	return n
}

func whyMoved(m *v1.Move) string {
	if m.NeedsForce {
		return m.Reason + " (needs force)"
	}
	return m.Reason
}

func (a *app) printEvictions(evictions []*v1.Eviction, write writeFlags) {
	for _, e := range evictions {
		a.linef("%s", a.describeEviction(e, write))
	}
}

func (a *app) describeEviction(e *v1.Eviction, write writeFlags) string {
	m, fate := e.GetMove(), "now pending"
	if m.GetTo() != "" {
		fate = "now on " + m.GetTo()
	}
	return fmt.Sprintf("pod %s evicted from %s for %s, %s%s",
		a.podName(m.GetNamespace(), m.GetName()), m.GetFrom(), a.refName(e.GetEvictedFor()), fate, write.suffix())
}
