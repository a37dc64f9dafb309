package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// MaxWarnings keeps a response readable, and describing them quick.
const MaxWarnings = 50

// Warnings gathers the warnings of one response.
type Warnings struct {
	kept    []*v1.Warning
	omitted int
	advice  meter.Advice
	// cutShort says that some went unlooked for.
	cutShort bool
}

// Look runs what looks for warnings, unless that has cost too much already, and reports
// whether it got to its end.
func (w *Warnings) Look(s *placement.State, look func()) bool {
	done := w.advice.Try(s.Work, look)
	w.cutShort = w.cutShort || !done
	return done
}

// LookAfresh gives Look its whole allowance again. It is for a comparison, whose first half
// must not use up the second.
func (w *Warnings) LookAfresh() { w.advice = meter.Advice{} }

// Add words a warning only if there is room for it.
func (w *Warnings) Add(field string, message func() string) {
	if len(w.kept) == MaxWarnings {
		w.omitted++
		return
	}
	w.kept = append(w.kept, &v1.Warning{Field: field, Message: message()})
}

// Len returns how many warnings have been kept.
func (w *Warnings) Len() int { return len(w.kept) }

// Overflowed reports whether any has been left out, so that looking for more is in vain.
func (w *Warnings) Overflowed() bool { return w.omitted > 0 }

// List returns the warnings for a response.
func (w *Warnings) List() []*v1.Warning {
	if w.omitted > 0 {
		return append(w.kept, &v1.Warning{Message: fmt.Sprintf("and at least %d more, since the search stopped here; audit lists all the pods that no longer hold", w.omitted)})
	}
	if w.cutShort {
		return append(w.kept, &v1.Warning{Message: "there was too much to check it all here, so some warnings may be missing; audit lists the pods that no longer hold"})
	}
	return w.kept
}

// Consult is Advise with advice that is yet to be worked out, if there is time for it.
func (w *Warnings) Consult(s *placement.State, field string, advise func() []*v1.Warning) {
	var advice []*v1.Warning
	if !w.Overflowed() && w.Look(s, func() { advice = advise() }) {
		w.Advise(field, advice)
	}
}

// Advise adds advice about the object at a field, leaving out what has been said.
func (w *Warnings) Advise(field string, advice []*v1.Warning) {
	for _, a := range advice {
		if !slices.ContainsFunc(w.kept, func(said *v1.Warning) bool {
			return said.GetMessage() == a.GetMessage() && strings.HasSuffix(said.GetField(), a.GetField())
		}) {
			w.Add(field+"."+a.GetField(), a.GetMessage)
		}
	}
}

// WatchDrift notes which invariants some pods break on their nodes. The function it returns
// warns of those that are still there, and have got worse.
func (w *Warnings) WatchDrift(e explain.Explainer, pods []*placement.Pod) func() {
	s := e.State
	if pods = slices.DeleteFunc(pods, placement.Pending.Has); len(pods) == 0 {
		return func() {}
	}
	before := map[*placement.Pod]placement.Violations{}
	pods = w.screen(s, pods, func(p *placement.Pod) { before[p] = s.Scheduler.Violations(p, placement.Invariants) })
	return func() {
		w.LookAfresh()
		var suspects []*placement.Pod
		w.screen(s, slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !p.Stored() }), func(p *placement.Pod) { suspects = append(suspects, p) })
		w.LookAfresh()
		for agenda := placement.NewAgenda(s.Work, suspects, placement.ComparePods); agenda.Len() > 0 && !w.Overflowed(); {
			p := agenda.Next()
			if !w.Look(s, func() {
				if s.Scheduler.Violations(p, placement.Invariants).WorseThan(before[p]) {
					w.Add("", func() string {
						return fmt.Sprintf("pod %s stays on %s", Qualified(p.Namespace, p.Name), OnNodeWhich(e, p))
					})
				}
			}) {
				return
			}
		}
	}
}

// screen calls suspect once for each of some pods that may break an invariant. It returns
// those that it had time to look at.
func (w *Warnings) screen(s *placement.State, pods []*placement.Pod, suspect func(*placement.Pod)) []*placement.Pod {
	const podsPerLook = 256
	screen, seen, looked := s.Scheduler.NewScreen(placement.Invariants), map[*placement.Pod]bool{}, 0
	for some := range slices.Chunk(pods, podsPerLook) {
		if !w.Look(s, func() {
			for _, p := range some {
				if screen.Suspects(p) && !seen[p] {
					seen[p] = true
					suspect(p)
				}
				looked++
			}
		}) {
			break
		}
	}
	return pods[:looked]
}

// OnNodeWhich reads like "n1, which lacks cpu".
func OnNodeWhich(e explain.Explainer, p *placement.Pod) string {
	return p.Node + ", which " + e.Complaint(p, placement.Invariants)
}

// Violation reads like "n1 does not match disk=ssd".
func Violation(e explain.Explainer, p *placement.Pod) string {
	return p.Node + " " + e.Complaint(p, placement.WhilePlaced)
}
