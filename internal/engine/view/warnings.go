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

// maxWatchedPods is how many pods one request checks for drift.
const maxWatchedPods = 20_000

// Warnings gathers the warnings of one response.
type Warnings struct {
	kept    []*v1.Warning
	omitted int
}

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
		return append(w.kept, &v1.Warning{Message: fmt.Sprintf("and at least %d more warnings", w.omitted)})
	}
	return w.kept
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
	pods = slices.DeleteFunc(pods, placement.Pending.Has)
	slices.SortFunc(pods, placement.ComparePods)
	pods = slices.Compact(pods)
	var before []placement.Violations // of as many pods as there is time for
	for wording := meter.ForWording(s.Work); len(before) < min(len(pods), maxWatchedPods) && !wording.Spent(); {
		before = append(before, s.Scheduler.Violations(pods[len(before)], placement.Invariants))
	}
	if len(before) < len(pods) {
		w.Add("", func() string {
			return "the change concerns too many pods to check them all here; audit lists any that no longer hold"
		})
	}
	return func() {
		for i, p := range pods[:len(before)] {
			if w.omitted == 0 && s.Pod(p.Namespace, p.Name) == p && s.Scheduler.Violations(p, placement.Invariants).WorseThan(before[i]) {
				w.Add("", func() string {
					return fmt.Sprintf("pod %s stays on %s", Qualified(p.Namespace, p.Name), OnNodeWhich(e, p))
				})
			}
		}
	}
}

// OnNodeWhich reads like "n1, which lacks cpu".
func OnNodeWhich(e explain.Explainer, p *placement.Pod) string {
	return p.Node + ", which " + e.Complaint(p, placement.Invariants)
}

// Violation reads like "n1 does not match disk=ssd".
func Violation(e explain.Explainer, p *placement.Pod) string {
	return p.Node + " " + e.Complaint(p, placement.WhilePlaced)
}
