package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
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

// FitsNowhere reports whether the pod has no node, and none would admit it.
func FitsNowhere(e *v1.Explanation) bool { return e.CurrentNode == "" && len(e.FeasibleNodes) == 0 }

// OnLostNode reports whether the pod is placed, on a node that is lost.
func OnLostNode(e *v1.Explanation) bool {
	return slices.ContainsFunc(e.Verdicts, func(v *v1.Verdict) bool {
		return v.Node == e.CurrentNode && slices.ContainsFunc(v.Causes, func(i int32) bool { return e.Causes[i].Kind == v1.Cause_KIND_LOST })
	})
}

// Explanations prints where each pod can go, and why not elsewhere. Unless all is set, a
// large cluster is shown by examples.
func Explanations(out *output.Printer, explanations []*v1.Explanation, all bool) {
	for i, e := range explanations {
		if i > 0 {
			out.Linef("")
			out.Linef("%s", strings.Repeat("─", 72))
			out.Linef("")
		}
		out.Linef("%s", headline(out.Name(e), e))
		if e.CurrentNode != "" && e.BestNode != "" && e.Reason != "" {
			out.Linef("It has not started: %s.", e.Reason)
		}
		if text := Standing(e.Queue); text != "" {
			out.Linef("It waits: %s.", text)
		}
		if e.EndTime != nil {
			out.Linef("Its time limit runs out at %s.", timeIfSet(e.EndTime))
		}
		e = biggestFirst(e)
		causes := shownCauses(e, all)
		printCauses(out, e, causes)
		if FitsNowhere(e) {
			printObstacles(out, e, causes)
		}
		printVerdicts(out, e, causes, all)
	}
}

func headline(name string, e *v1.Explanation) string {
	admitted := fmt.Sprintf("It fits on %d of %s", len(e.FeasibleNodes), output.Count(e.TotalNodes, "node"))
	switch {
	case FitsNowhere(e):
		return fmt.Sprintf("Pod %s fits nowhere: %s", name, e.Reason)
	case e.CurrentNode == "":
		return fmt.Sprintf("Pod %s would go to %s. %s.", name, e.BestNode, admitted)
	case OnLostNode(e):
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

func causeNumber(index int32) string { return "#" + fmt.Sprint(index+1) }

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

func printCauses(out *output.Printer, e *v1.Explanation, causes []numberedCause) {
	if len(causes) == 0 {
		return
	}
	t := output.NewTable("CAUSE", "REFUSES", "WHOSE", "RULE")
	for _, c := range causes {
		t.Add(causeNumber(c.index), output.Count(c.RefusedNodes, "node"), whose(c.Cause), c.Rule)
		if c.Detail != "" {
			t.Add("", "", "", "  "+c.Detail)
		}
		if len(c.Pods) > 0 && c.Owner != v1.Cause_OWNER_PLACED_POD && c.Owner != v1.Cause_OWNER_WAITING_POD { // whose rule already names them
			names := object.Map(c.Pods, func(pod string) string { return strings.TrimPrefix(pod, out.Scope.Current()+"/") })
			t.Add("", "", "", "  pods in the way include "+strings.Join(names, ", "))
		}
	}
	if hidden := len(e.Causes) - len(causes); hidden > 0 {
		t.Add(fmt.Sprintf("… and %s; --all shows them", output.Count(hidden, "more cause")))
	}
	out.Linef("")
	out.PrintTable(t)
}

func whose(c *v1.Cause) string {
	switch c.Owner {
	case v1.Cause_OWNER_POD:
		return strings.TrimSpace("its own " + strings.TrimPrefix(c.Field, "own."))
	case v1.Cause_OWNER_PROFILE:
		return strings.TrimSpace("its profile's " + c.Field)
	case v1.Cause_OWNER_PLACED_POD:
		return "a placed pod's"
	case v1.Cause_OWNER_NAMESPACE:
		return "its namespace's"
	case v1.Cause_OWNER_WAITING_POD:
		return "a waiting pod's"
	}
	return "the node's"
}

// printObstacles names the causes that alone keep the pod off some node.
func printObstacles(out *output.Printer, e *v1.Explanation, causes []numberedCause) {
	if len(causes) == 0 {
		return
	}
	out.Linef("")
	if !slices.ContainsFunc(e.Causes, func(c *v1.Cause) bool { return c.SoleNodes > 0 }) {
		out.Linef("No single rule or resource is in the way: every node has two or more causes.")
	}
	for _, c := range causes {
		if c.SoleNodes > 0 {
			out.Linef("On %s, only %s is in the way: %s", output.Count(c.SoleNodes, "node"), causeNumber(c.index), c.Rule)
		}
	}
}

func printVerdicts(out *output.Printer, e *v1.Explanation, causes []numberedCause, all bool) {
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
		return cmp.Or(cmp.Compare(len(x.Causes), len(y.Causes)), object.CompareNames(x.Node, y.Node))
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
	t := output.NewTable("NODE", "RANK", "POINTS", "EXCESS", "LOAD", "PODS", "REFUSED BY")
	addRows := func(verdicts []*v1.Verdict, predicate string) {
		hidden := 0
		for _, v := range verdicts {
			if shown(v) {
				t.Add(verdictRow(e, v, showExcess)...)
			} else {
				hidden++
			}
		}
		if hidden > 0 {
			t.Add(fmt.Sprintf("… and %d more %s; --all shows them", hidden, predicate))
		}
	}
	addRows(feasible, "where it fits")
	addRows(refused, "where it does not fit")
	out.Linef("")
	out.PrintTable(t)

	if len(feasible) > 0 && len(e.Weights) > 0 {
		out.Linef("")
		out.Linef("POINTS come from:")
		for i, weight := range e.Weights {
			out.Linef("  %s %s", weightNumber(i), weight)
		}
	}
	if showExcess {
		out.Linef("")
		out.Linef("EXCESS is how far the pod would overshoot each soft spread, in this order:")
		for _, spread := range e.SoftSpreads {
			out.Linef("  %s", spread)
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

func weightNumber(index int) string { return "w" + fmt.Sprint(index+1) }

// points reads like "5 (w1 +10, w2 -5)".
func points(v *v1.Verdict) string {
	var parts []string
	for i, n := range v.PointsByWeight {
		if n != 0 {
			parts = append(parts, fmt.Sprintf("%s %+d", weightNumber(i), n))
		}
	}
	if len(parts) == 0 {
		return fmt.Sprint(v.Points)
	}
	return fmt.Sprintf("%d (%s)", v.Points, strings.Join(parts, ", "))
}

func verdictRow(e *v1.Explanation, v *v1.Verdict, showExcess bool) []string {
	node := v.Node
	if node == e.CurrentNode {
		node += " (here)"
	}
	load, pods := fmt.Sprintf("%.0f%%", 100*v.Load), fmt.Sprint(v.Pods)
	if v.Rank > 0 {
		var excess []string
		if showExcess {
			for _, n := range v.Excess {
				excess = append(excess, fmt.Sprint(n))
			}
		}
		return []string{node, fmt.Sprint(v.Rank), points(v), strings.Join(excess, ","), load, pods, ""}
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
