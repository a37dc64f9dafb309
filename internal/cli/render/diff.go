package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var diffWording = map[v1.ObjectDiff_Action]string{
	v1.ObjectDiff_ACTION_CREATED: "created", v1.ObjectDiff_ACTION_UPDATED: "updated", v1.ObjectDiff_ACTION_DELETED: "pruned",
}

// fates has what can happen to a pod, with what disrupts most first.
var fates = []v1.PodDiff_Action{
	v1.PodDiff_ACTION_REMOVED, v1.PodDiff_ACTION_MOVED, v1.PodDiff_ACTION_RESTARTED, v1.PodDiff_ACTION_UPDATED, v1.PodDiff_ACTION_CREATED, v1.PodDiff_ACTION_PLACED,
}

// Diff prints what an apply would change, or nothing. Old and new values start with - and +, which
// tools that colour patches understand. Unless all is set, it shows ten of many pods with one fate.
func Diff(out *output.Printer, r *v1.DiffResponse, all bool) {
	for _, o := range r.Objects {
		out.Linef("%s %s would be %s", strings.ToLower(o.Kind), out.Name(o), diffWording[o.Action])
		for _, f := range o.Fields {
			printField(out, f)
		}
	}
	if len(r.Pods) == 0 {
		if len(r.Objects) > 0 {
			out.Linef("")
			out.Linef("No pod would change.")
			printShortfalls(out, r)
		} else {
			warnOfShortfalls(out, r.Groups)
		}
		return
	}
	if len(r.Objects) > 0 {
		out.Linef("")
	}
	t := output.NewTable("POD", "WOULD BE", "NODE", "REASON")
	var counts []string
	for _, fate := range fates {
		pods := object.ByNamespaceAndName(slices.DeleteFunc(slices.Clone(r.Pods), func(p *v1.PodDiff) bool { return p.Action != fate }))
		word, shown := strings.ToLower(strings.TrimPrefix(fate.String(), "ACTION_")), len(pods)
		if shown > FewPods && !all {
			shown = FewPods / 2
		}
		for _, p := range pods[:shown] {
			t.Add(out.Name(p), word, whereabouts(p), p.Reason)
		}
		if rest := len(pods) - shown; rest > 0 {
			t.Add(fmt.Sprintf("  and %d more; --all shows them", rest))
		}
		if len(pods) > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", len(pods), word))
		}
	}
	out.PrintTable(t)
	out.Linef("")
	out.Linef("Pods: %s.", strings.Join(counts, ", "))
	printShortfalls(out, r)
}

// printShortfalls prints the groups that would not end whole, or would have fewer pods ready on the way.
func printShortfalls(out *output.Printer, r *v1.DiffResponse) {
	touched := map[object.Key]bool{}
	for _, p := range r.Pods {
		touched[object.NewKey(p.Namespace, p.Group)] = true
	}
	for _, g := range r.Groups {
		if touched[object.KeyOf(g)] && g.FewestReady != nil && g.GetFewestReady() < g.Status.GetReady() {
			out.Linef("Group %s would have as few as %d of %d ready.", out.Name(g), g.GetFewestReady(), g.Status.GetDesired())
		}
		if object.FallsShort(g.Status) {
			out.Linef("Group %s would end with %s", out.Name(g), shortfall(g.Status))
		}
	}
}

// warnOfShortfalls keeps an empty diff from being taken to mean that all runs as the input says.
func warnOfShortfalls(out *output.Printer, groups []*v1.GroupOutcome) {
	for _, g := range groups {
		if object.FallsShort(g.Status) {
			out.Notef("warning: group %s is stored as the input has it, but has %s", out.Name(g), shortfall(g.Status))
		}
	}
}

func shortfall(s *v1.GroupStatus) string {
	return strings.TrimSuffix(GroupCounts(s)+": "+s.GetReason(), ": ")
}

func whereabouts(p *v1.PodDiff) string {
	const waiting = "pending"
	switch p.Action {
	case v1.PodDiff_ACTION_MOVED:
		return p.From + " -> " + cmp.Or(p.To, waiting)
	case v1.PodDiff_ACTION_REMOVED:
		return cmp.Or(p.From, waiting)
	}
	return cmp.Or(p.To, waiting)
}

// printField prints a field's two values. Of long texts, such as the source of an imported service,
// it prints the lines from the first that differs to the last.
func printField(out *output.Printer, f *v1.FieldDiff) {
	was, is := linesOf(f.Before), linesOf(f.After)
	if len(was) <= 1 && len(is) <= 1 {
		printLines(out, "- "+f.Field+": ", was)
		printLines(out, "+ "+f.Field+": ", is)
		return
	}
	for len(was) > 0 && len(is) > 0 && was[0] == is[0] {
		was, is = was[1:], is[1:]
	}
	for len(was) > 0 && len(is) > 0 && was[len(was)-1] == is[len(is)-1] {
		was, is = was[:len(was)-1], is[:len(is)-1]
	}
	out.Linef("  %s:", f.Field)
	printLines(out, "-   ", was)
	printLines(out, "+   ", is)
}

func linesOf(value *string) []string {
	if value == nil {
		return nil
	}
	return strings.Split(cmp.Or(*value, `""`), "\n")
}

func printLines(out *output.Printer, prefix string, lines []string) {
	for _, line := range lines {
		out.Linef("%s%s", prefix, line)
	}
}
