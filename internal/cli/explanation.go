package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// How much of an explanation is shown without --all.
const (
	fewNodes         = 20 // up to here, every node is shown anyway
	bestNodes        = 5
	examplesPerCause = 3
	mostExamples     = 12
	mostCauses       = 10
)

func (a *app) printExplanations(explanations []*v1.Explanation, all bool) {
	for i, e := range explanations {
		if i > 0 {
			a.linef("")
			a.linef("%s", strings.Repeat("─", 72))
			a.linef("")
		}
		a.linef("%s", headline(a.podName(e.Namespace, e.Name), e))
		e = biggestFirst(e)
		causes := shownCauses(e, all)
		a.printCauses(e, causes)
		if fitsNowhere(e) {
			a.printObstacles(e, causes)
		}
		a.printVerdicts(e, causes, all)
	}
}

func headline(name string, e *v1.Explanation) string {
	admitted := fmt.Sprintf("It fits on %d of %s", len(e.FeasibleNodes), counted(e.TotalNodes, "node"))
	switch {
	case fitsNowhere(e):
		return fmt.Sprintf("Pod %s fits nowhere: %s", name, e.Reason)
	case e.CurrentNode == "":
		return fmt.Sprintf("Pod %s would go to %s. %s.", name, e.BestNode, admitted)
	case onLostNode(e):
		return fmt.Sprintf("Pod %s is on %s, which is lost. %s.", name, e.CurrentNode, admitted)
	case !slices.Contains(e.FeasibleNodes, e.CurrentNode):
		return fmt.Sprintf("Pod %s is on %s, which would not admit it now. %s.", name, e.CurrentNode, admitted)
	case e.BestNode != e.CurrentNode:
		return fmt.Sprintf("Pod %s is on %s. %s; placed now, it would go to %s.", name, e.CurrentNode, admitted, e.BestNode)
	}
	return fmt.Sprintf("Pod %s is on %s. %s.", name, e.CurrentNode, admitted)
}

// A numberedCause is a cause as the tables refer to it.
type numberedCause struct {
	*v1.Cause
	index int32
}

func causeNumber(index int32) string { return "#" + itoa(index+1) }

// biggestFirst returns e with its causes ordered by how many nodes they refuse.
func biggestFirst(e *v1.Explanation) *v1.Explanation {
	e = proto.CloneOf(e)
	checked := slices.Clone(e.Causes)
	slices.SortStableFunc(e.Causes, func(x, y *v1.Cause) int { return cmp.Compare(y.RefusedNodes, x.RefusedNodes) })
	indexOf := make(map[*v1.Cause]int32, len(e.Causes))
	for i, c := range e.Causes {
		indexOf[c] = int32(i)
	}
	for _, v := range e.Verdicts {
		for i, old := range v.Causes {
			v.Causes[i] = indexOf[checked[old]]
		}
		slices.Sort(v.Causes)
	}
	return e
}

// shownCauses returns the causes to list. Of too many, it keeps those whose
// removal would help most.
func shownCauses(e *v1.Explanation, all bool) []numberedCause {
	causes := make([]numberedCause, len(e.Causes))
	for i, c := range e.Causes {
		causes[i] = numberedCause{Cause: c, index: int32(i)}
	}
	if all || len(causes) <= mostCauses {
		return causes
	}
	slices.SortStableFunc(causes, func(x, y numberedCause) int {
		return cmp.Or(cmp.Compare(y.SoleNodes, x.SoleNodes), cmp.Compare(y.RefusedNodes, x.RefusedNodes))
	})
	causes = causes[:mostCauses]
	slices.SortFunc(causes, func(x, y numberedCause) int { return cmp.Compare(x.index, y.index) })
	return causes
}

func (a *app) printCauses(e *v1.Explanation, causes []numberedCause) {
	if len(causes) == 0 {
		return
	}
	t := newTable("CAUSE", "REFUSES", "WHOSE", "RULE")
	for _, c := range causes {
		t.add(causeNumber(c.index), counted(c.RefusedNodes, "node"), whose(c.Cause), c.Rule)
		if c.Detail != "" {
			t.add("", "", "", "  "+c.Detail)
		}
		if len(c.Pods) > 0 && c.Owner != v1.Cause_OWNER_PLACED_POD { // whose rule already names them
			names := make([]string, len(c.Pods))
			for i, pod := range c.Pods {
				names[i] = strings.TrimPrefix(pod, a.currentNamespace()+"/")
			}
			t.add("", "", "", "  pods in the way include "+strings.Join(names, ", "))
		}
	}
	if hidden := len(e.Causes) - len(causes); hidden > 0 {
		t.add(fmt.Sprintf("… and %s; --all shows them", counted(hidden, "more cause")))
	}
	a.linef("")
	a.printTable(t)
}

func whose(c *v1.Cause) string {
	switch c.Owner {
	case v1.Cause_OWNER_POD:
		return strings.TrimSpace("its own " + strings.TrimPrefix(c.Field, "own."))
	case v1.Cause_OWNER_PROFILE:
		return strings.TrimSpace("its profile's " + c.Field)
	case v1.Cause_OWNER_PLACED_POD:
		return "a placed pod's"
	}
	return "the node's"
}

// printObstacles names the causes that are, on some node, the only one.
func (a *app) printObstacles(e *v1.Explanation, causes []numberedCause) {
	if len(causes) == 0 {
		return
	}
	a.linef("")
	if !slices.ContainsFunc(e.Causes, func(c *v1.Cause) bool { return c.SoleNodes > 0 }) {
		a.linef("No single rule or resource is in the way: every node has two or more causes.")
	}
	for _, c := range causes {
		if c.SoleNodes > 0 {
			a.linef("On %s, only %s is in the way: %s", counted(c.SoleNodes, "node"), causeNumber(c.index), c.Rule)
		}
	}
}

func (a *app) printVerdicts(e *v1.Explanation, causes []numberedCause, all bool) {
	if len(e.Verdicts) == 0 {
		return
	}
	var feasible, refused []*v1.Verdict
	for _, v := range e.Verdicts {
		if v.Rank > 0 {
			feasible = append(feasible, v)
		} else {
			refused = append(refused, v)
		}
	}
	// The nodes that come nearest to admitting the pod go first.
	slices.SortFunc(refused, func(x, y *v1.Verdict) int {
		return cmp.Or(cmp.Compare(len(x.Causes), len(y.Causes)), compareNames(x.Node, y.Node))
	})

	shown := func(*v1.Verdict) bool { return true }
	if !all && len(e.Verdicts) > fewNodes {
		examples := examplesOf(causes, refused)
		shown = func(v *v1.Verdict) bool {
			return v.Node == e.CurrentNode || examples[v] || 0 < v.Rank && v.Rank <= bestNodes
		}
	}

	showExcess := slices.ContainsFunc(feasible, func(v *v1.Verdict) bool {
		return shown(v) && slices.ContainsFunc(v.Excess, func(n int64) bool { return n != 0 })
	})
	t := newTable("NODE", "RANK", "POINTS", "EXCESS", "LOAD", "PODS", "REFUSED BY")
	addRows := func(verdicts []*v1.Verdict, predicate string) {
		hidden := 0
		for _, v := range verdicts {
			if shown(v) {
				t.add(verdictRow(e, v, showExcess)...)
			} else {
				hidden++
			}
		}
		if hidden > 0 {
			t.add(fmt.Sprintf("… and %d more %s; --all shows them", hidden, predicate))
		}
	}
	addRows(feasible, "where it fits")
	addRows(refused, "where it does not fit")
	a.linef("")
	a.printTable(t)

	if len(feasible) > 0 && len(e.Weights) > 0 {
		a.linef("")
		a.linef("POINTS come from:")
		for i, weight := range e.Weights {
			a.linef("  %s %s", weightNumber(i), weight)
		}
	}
	if showExcess {
		a.linef("")
		a.linef("EXCESS is how far the pod would overshoot each soft spread, in this order:")
		for _, spread := range e.SoftSpreads {
			a.linef("  %s", spread)
		}
	}
}

// examplesOf picks the first few refused nodes for each cause.
func examplesOf(causes []numberedCause, refused []*v1.Verdict) map[*v1.Verdict]bool {
	examples := map[*v1.Verdict]bool{}
	for _, c := range causes {
		wanted := min(examplesPerCause, max(1, mostExamples/len(causes)))
		for _, v := range refused {
			if wanted > 0 && slices.Contains(v.Causes, c.index) {
				examples[v] = true
				wanted--
			}
		}
	}
	return examples
}

func weightNumber(index int) string { return "w" + itoa(index+1) }

// points reads like "5 (w1 +10, w2 -5)".
func points(v *v1.Verdict) string {
	var parts []string
	for i, n := range v.PointsByWeight {
		if n != 0 {
			parts = append(parts, fmt.Sprintf("%s %+d", weightNumber(i), n))
		}
	}
	if len(parts) == 0 {
		return itoa(v.Points)
	}
	return fmt.Sprintf("%d (%s)", v.Points, strings.Join(parts, ", "))
}

func verdictRow(e *v1.Explanation, v *v1.Verdict, showExcess bool) []string {
	node := v.Node
	if node == e.CurrentNode {
		node += " (here)"
	}
	load, pods := fmt.Sprintf("%.0f%%", 100*v.Load), itoa(v.Pods)
	if v.Rank > 0 {
		var excess []string
		if showExcess {
			for _, n := range v.Excess {
				excess = append(excess, itoa(n))
			}
		}
		return []string{node, itoa(v.Rank), points(v), strings.Join(excess, ","), load, pods, ""}
	}

	// The first cause is spelled out, and the numbers keep the line short.
	by := ""
	for i, index := range v.Causes {
		switch i {
		case 0:
			by = causeNumber(index) + " " + e.Causes[index].Rule
		case 1:
			by += "; also " + causeNumber(index)
		default:
			by += ", " + causeNumber(index)
		}
	}
	return []string{node, "", "", "", load, pods, by}
}
