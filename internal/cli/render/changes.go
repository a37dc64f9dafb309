// Package render turns the API's responses into text for people.
//
// It needs a printer and never a connection, and prints only what it is given. The
// commands choose between this and JSON or YAML.
package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// FewPods is the most pods that are printed one by one.
const FewPods = 20

// Changes prints what a write did, or would do, a line for each object.
type Changes struct {
	Out    *output.Printer
	DryRun bool
}

// Suffix marks each line of a dry run.
func (c Changes) Suffix() string {
	if c.DryRun {
		return " (dry run)"
	}
	return ""
}

// line prints what happened, and any detail after a colon.
func (c Changes) line(happened, detail string) {
	if detail != "" {
		detail = ": " + detail
	}
	c.Out.Linef("%s%s%s", happened, c.Suffix(), detail)
}

// A Wording says what happened to an object, by action.
type Wording map[v1.Change_Action]string

// Objects prints what was created, updated or deleted.
func (c Changes) Objects(words Wording, changes ...*v1.Change) {
	for _, change := range changes {
		c.line(strings.ToLower(change.Kind)+" "+c.Out.Name(change)+" "+words[change.Action], change.Detail)
	}
}

// Groups prints how far each group has got.
func (c Changes) Groups(groups ...*v1.Group) {
	for _, g := range groups {
		c.line("group "+c.Out.Name(g)+": "+GroupCounts(g.Status), g.GetStatus().GetReason())
	}
}

// NoteRollouts says which groups have only readiness left to wait for.
func (c Changes) NoteRollouts(groups ...*v1.Group) {
	for _, g := range groups {
		if !c.DryRun && object.AwaitsReadiness(g.GetStatus()) {
			c.Out.Notef("The rollout of group %s goes on as its tasks become ready. To follow it: schedctl rollout status %s",
				c.Out.Name(g), object.Argument(g))
		}
	}
}

// Placements prints a line for each pod. Of three or more that wait for the same reason, all
// but the first share a line. With noQueue, a pod without a node was refused.
func (c Changes) Placements(pods []*v1.Pod, noQueue bool) {
	alike := map[string][]string{}
	for _, pod := range pods {
		if object.IsPending(pod) {
			reason := pod.GetStatus().GetReason()
			alike[reason] = append(alike[reason], c.Out.Name(pod))
		}
	}
	for _, pod := range pods {
		name, status, reason := c.Out.Name(pod), pod.GetStatus(), pod.GetStatus().GetReason()
		same := alike[reason]
		collapsed := object.IsPending(pod) && len(same) >= 3
		node := status.GetNode()
		if status.GetNodeLost() {
			node += ", which is lost"
		}
		if end := status.GetEndTime(); end != nil {
			node += " until " + timeIfSet(end)
		}
		switch {
		case collapsed && name != same[0]:
			continue
		case status.GetNode() != "" && status.GetExisted():
			c.Out.Linef("pod %s already on %s%s", name, node, c.Suffix())
		case status.GetNode() != "" && pod.Adopt:
			c.Out.Linef("pod %s adopted on %s%s", name, node, c.Suffix())
		case status.GetNode() != "":
			c.Out.Linef("pod %s placed on %s%s", name, node, c.Suffix())
		case status.GetExisted():
			c.Out.Linef("pod %s still pending%s: %s", name, c.Suffix(), reason)
		case noQueue:
			c.Out.Linef("pod %s refused%s: %s", name, c.Suffix(), status.GetReason())
		default:
			c.Out.Linef("pod %s pending%s: %s", name, c.Suffix(), reason)
		}
		if collapsed {
			c.Out.Linef("  and %d more for the same reason: %s", len(same)-1, prose.ListSome(same[1:], 10))
		}
	}
	c.holds(pods)
}

// holds says what room the pods hold, in notes, since programs expect one result for each pod.
// Those of a set all show its hold, so the first speaks for them.
func (c Changes) holds(pods []*v1.Pod) {
	said := map[string]bool{}
	for _, pod := range pods {
		if held := heldRoom(pod.GetStatus().GetQueue()); held != "" && !said[held] {
			said[held] = true
			c.Out.Notef("pod %s %s%s", c.Out.Name(pod), held, c.Suffix())
		}
	}
}

// Moves prints the moves that were asked for.
func (c Changes) Moves(moves []*v1.Move) {
	for _, m := range moves {
		c.line(describeMove(c.Out, m), "")
	}
}

// Waiting says what each stored move waits for.
func (c Changes) Waiting(moves []*v1.Move) {
	for _, m := range object.ByNamespaceAndName(moves) {
		line := fmt.Sprintf("pod %s waits to move from %s", c.Out.Name(m), m.From)
		if m.To != "" {
			line += " to " + m.To
		}
		c.line(line, m.Reason)
	}
}

// Staying says why each pod is not moved, and where it could go.
func (c Changes) Staying(remaining []*v1.Move) {
	for _, m := range object.ByNamespaceAndName(remaining) {
		line := fmt.Sprintf("pod %s stays on %s%s: %s", c.Out.Name(m), m.From, c.Suffix(), m.Reason)
		if m.To != "" {
			line += "; it could go to " + m.To
		}
		c.Out.Linef("%s", line)
	}
}

// AdviseForce says how many of the pods that stay --force would move.
func (c Changes) AdviseForce(remaining []*v1.Move) {
	if forcible := countForced(remaining); forcible > 0 {
		c.Out.Notef("--force would move %s. schedd only records a move: the work is yours to restart.", output.Count(forcible, "pod"))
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

// WhyMoved gives the reason for a move, and says if it needs force.
func WhyMoved(m *v1.Move) string {
	if m.NeedsForce {
		return m.Reason + " (needs force)"
	}
	return m.Reason
}

// SideEffects prints the pods that lost their nodes to a write.
func (c Changes) SideEffects(evictions []*v1.Eviction, displaced, removed []*v1.Move) {
	for _, e := range evictions {
		c.line(describeEviction(c.Out, e), "")
	}
	c.printFew(displaced, "moved or pending", describeMove)
	c.printFew(removed, "removed", describeRemoval)
}

// printFew prints a line for each pod, or for the first few if they are many.
func (c Changes) printFew(pods []*v1.Move, what string, describe func(*output.Printer, *v1.Move) string) {
	shown := len(pods)
	if shown > FewPods {
		shown = FewPods / 2
	}
	for _, m := range object.ByNamespaceAndName(pods)[:shown] {
		c.line(describe(c.Out, m), "")
	}
	if rest := len(pods) - shown; rest > 0 {
		c.Out.Linef("  and %d more %s%s; -o json names them", rest, what, c.Suffix())
	}
}

// NoteSideEffects is SideEffects on stderr and in full, for a command that prints no result.
func NoteSideEffects(out *output.Printer, evictions []*v1.Eviction, displaced, removed []*v1.Move) {
	for _, e := range evictions {
		out.Notef("%s", describeEviction(out, e))
	}
	for _, m := range object.ByNamespaceAndName(displaced) {
		out.Notef("%s", describeMove(out, m))
	}
	for _, m := range object.ByNamespaceAndName(removed) {
		out.Notef("%s", describeRemoval(out, m))
	}
}

func describeMove(out *output.Printer, m *v1.Move) string {
	if m.To == "" {
		return fmt.Sprintf("pod %s taken off %s, now pending", out.Name(m), m.From)
	}
	line := fmt.Sprintf("pod %s moved from %s to %s", out.Name(m), m.From, m.To)
	if m.MovedFor != nil {
		line += " for " + out.Name(m.MovedFor)
	}
	return line
}

func describeRemoval(out *output.Printer, m *v1.Move) string {
	return fmt.Sprintf("pod %s removed from %s", out.Name(m), cmp.Or(m.From, "the queue"))
}

func describeEviction(out *output.Printer, e *v1.Eviction) string {
	m, fate := e.GetMove(), "now pending"
	if m.GetTo() != "" {
		fate = "now on " + m.GetTo()
	}
	return fmt.Sprintf("pod %s evicted from %s for %s, %s", out.Name(m), m.GetFrom(), out.Scope.RefName(e.GetEvictedFor()), fate)
}

// LaterSteps counts what a change does to pods after its call has answered, which no
// response names.
type LaterSteps struct {
	Removed, Updated int
	AtLeast          bool // other pods may have come or gone, and hide some
}

func (c Changes) laterLines(l LaterSteps) (lines []string) {
	add := func(count int, what string) {
		text := fmt.Sprintf("%s %s in later steps%s", output.Count(count, "more pod"), what, c.Suffix())
		if l.AtLeast {
			text = "at least " + text
		}
		if count > 0 {
			lines = append(lines, text)
		}
	}
	add(l.Removed, "removed")
	add(l.Updated, "updated or moved")
	return lines
}

// Later prints the counts, as a continuation of SideEffects.
func (c Changes) Later(l LaterSteps) {
	for _, line := range c.laterLines(l) {
		c.Out.Linef("  and %s", line)
	}
}

// NoteLater stands in for Later in JSON and YAML, which have no field for it.
func (c Changes) NoteLater(l LaterSteps) {
	if c.Out.Format == output.Text {
		return
	}
	for _, line := range c.laterLines(l) {
		c.Out.Notef("Not listed: %s.", line)
	}
}

// Warnings prints the server's warnings, each once.
func Warnings(out *output.Printer, warnings []*v1.Warning, where locate.Locator) {
	lines := object.Map(warnings, func(w *v1.Warning) string { return where.Describe(w.GetField(), w.GetMessage()).String() })
	for _, line := range object.Distinct(lines) {
		out.Notef("warning: %s", line)
	}
}
