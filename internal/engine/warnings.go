package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxWarnings keeps a response readable, and describing them quick.
const maxWarnings = 50

// maxWatchedPods is how many pods one request checks for drift.
const maxWatchedPods = 20_000

// warnings gathers the warnings of one response.
type warnings struct {
	kept    []*v1.Warning
	omitted int
}

// add words a warning only if there is room for it.
func (w *warnings) add(field string, message func() string) {
	if len(w.kept) == maxWarnings {
		w.omitted++
		return
	}
	w.kept = append(w.kept, &v1.Warning{Field: field, Message: message()})
}

func (w *warnings) list() []*v1.Warning {
	if w.omitted > 0 {
		return append(w.kept, &v1.Warning{Message: fmt.Sprintf("and at least %d more warnings", w.omitted)})
	}
	return w.kept
}

// advise adds advice about the object at a field, leaving out what has been said.
func (w *warnings) advise(field string, advice []*v1.Warning) {
	for _, a := range advice {
		if !slices.ContainsFunc(w.kept, func(said *v1.Warning) bool {
			return said.GetMessage() == a.GetMessage() && strings.HasSuffix(said.GetField(), a.GetField())
		}) {
			w.add(field+"."+a.GetField(), a.GetMessage)
		}
	}
}

func (w *warnings) advisePods(e explain.Explainer, candidates []*candidate) {
	s := e.State
	var last *model.Spec
	wording := allowanceOf(s)
	for _, c := range candidates {
		if w.omitted > 0 || wording.past(maxWordingToil) {
			return
		}
		field := func() string { return fmt.Sprintf("pods[%d]", c.index) }
		if c.Spec.Shared() != last {
			if advice := explain.AdvisePod(s, &c.Pod); advice != nil {
				w.advise(field()+".spec", advice)
			}
			last = c.Spec.Shared()
		}
		if c.Pin != "" && s.Node(c.Pin) == nil {
			w.add(field()+".node", func() string {
				return fmt.Sprintf("node %q is not registered%s", c.Pin, similarNode(s, c.Pin, len(w.kept)))
			})
		}
		if !c.Adopted {
			continue
		}
		if p := s.Pod(c.Namespace, c.Name); p != nil && p.Node != "" && s.Scheduler.Violations(p, placement.Invariants) != nil {
			w.add(field(), func() string { return "adopted on " + complaint(e, p) })
		}
	}
}

// watchDrift notes what their nodes hold against some pods. The function it
// returns warns of those that are still there and have got worse.
func (w *warnings) watchDrift(e explain.Explainer, pods []*placement.Pod) func() {
	s := e.State
	pods = slices.DeleteFunc(pods, placement.Pending.Has)
	slices.SortFunc(pods, placement.ComparePods)
	pods = slices.Compact(pods)
	all := len(pods) <= maxWatchedPods
	pods = pods[:min(len(pods), maxWatchedPods)]
	before, wording := make([]placement.Violations, 0, len(pods)), allowanceOf(s)
	for i, p := range pods {
		if wording.past(maxWordingToil) {
			all, pods = false, pods[:i]
			break
		}
		before = append(before, s.Scheduler.Violations(p, placement.Invariants))
	}
	if !all {
		w.add("", func() string {
			return "the change concerns too many pods to check them all here; audit lists any that no longer hold"
		})
	}
	return func() {
		for i, p := range pods {
			if w.omitted == 0 && s.Pod(p.Namespace, p.Name) == p && s.Scheduler.Violations(p, placement.Invariants).WorseThan(before[i]) {
				w.add("", func() string {
					return fmt.Sprintf("pod %s stays on %s", qualified(p.Namespace, p.Name), complaint(e, p))
				})
			}
		}
	}
}

// complaint reads like "n1, which lacks cpu".
func complaint(e explain.Explainer, p *placement.Pod) string {
	return p.Node + ", which " + e.Complaint(p, placement.Invariants)
}

// namesShown is how many names a message lists.
const namesShown = 3

// qualified names a pod as briefly as is unambiguous.
func qualified(namespace, name string) string {
	if namespace == defaultNamespace {
		return name
	}
	return namespace + "/" + name
}
