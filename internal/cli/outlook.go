package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Without --all, an outlook has at most so many rows in a section, and so many
// names in a row.
const (
	outlookRows  = 15
	outlookNames = 5
)

// An outlook is the result of a simulation, for people. It tells the story in order,
// puts the worst first within each section, and ends with the verdict.
type outlook struct {
	*app
	*v1.SimulateResponse
	all bool
}

func (o outlook) print() {
	if len(o.FailedNodes) > 0 {
		failed := slices.SortedFunc(slices.Values(o.FailedNodes), compareNames)
		o.linef("Losing %s: %s", counted(len(failed), "node"), o.some(failed))
		o.linef("")
	}
	o.printGroups()
	o.printMoves("MOVED", o.Moves)
	o.printMoves("PLACED", o.Placed)
	o.printMoves("REMOVED", o.Removed)
	o.printNeeds()
	o.printUnplaced()
	o.linef("%s", o.verdict())
}

func (o outlook) some(names []string) string {
	if o.all {
		return strings.Join(names, ", ")
	}
	return prose.ListSome(names, outlookNames)
}

// shown returns how many of so many rows to print. It never leaves out just one,
// since saying so would take as much room.
func (o outlook) shown(rows int) int {
	if o.all || rows <= outlookRows+1 {
		return rows
	}
	return outlookRows
}

func (o outlook) section(t *table) {
	o.printTable(t)
	o.linef("")
}

// survival is the share of a group's pods that outlive the failure.
func survival(g *v1.GroupOutcome) float64 {
	if g.Before == 0 {
		return 1
	}
	return float64(g.Survivors) / float64(g.Before)
}

func (o outlook) printGroups() {
	groups := slices.DeleteFunc(byNamespaceAndName(o.Groups), func(g *v1.GroupOutcome) bool {
		return !o.all && g.Survivors == g.Before && livePods(g.Status) == g.Before && !fallsShort(g.Status)
	})
	if len(groups) == 0 {
		return
	}
	slices.SortStableFunc(groups, func(x, y *v1.GroupOutcome) int {
		return cmp.Or(order.TrueFirst(survival(x) == 0, survival(y) == 0), order.TrueFirst(fallsShort(x.Status), fallsShort(y.Status)), cmp.Compare(survival(x), survival(y)))
	})

	t, shown := newTable("GROUP", "BEFORE", "SURVIVE", "IN THE END", "NOTE"), o.shown(len(groups))
	for _, g := range groups[:shown] {
		before, survivors := "", ""
		if len(o.FailedNodes) > 0 {
			before, survivors = itoa(g.Before), itoa(g.Survivors)
		}
		t.add(o.podName(g.Namespace, g.Name), before, survivors, groupCounts(g.Status), groupNote(g))
	}
	if shown < len(groups) {
		wiped, short := 0, 0
		for _, g := range groups {
			if survival(g) == 0 {
				wiped++
			}
			if fallsShort(g.Status) {
				short++
			}
		}
		t.add(fmt.Sprintf("… and %d more (--all lists them)", len(groups)-shown))
		t.add(fmt.Sprintf("  of all %d: %d with no survivor, %d short in the end", len(groups), wiped, short))
	}
	if spared := len(o.Groups) - len(groups); spared > 0 && len(o.FailedNodes) > 0 {
		t.add(fmt.Sprintf("(%s with no loss)", counted(spared, "other group")))
	}
	o.section(t)
}

func groupNote(g *v1.GroupOutcome) string {
	var notes []string
	if share := survival(g); share == 0 {
		notes = append(notes, "loses every pod")
	} else if share <= 0.5 {
		notes = append(notes, "loses half or more")
	}
	// The reasons of pending pods have a section of their own.
	if g.Status.GetOutdated()+g.Status.GetViolating() > 0 && g.Status.GetPending() == 0 {
		notes = append(notes, g.Status.Reason)
	}
	return strings.Join(notes, "; ")
}

// printMoves lists the first moves, and if there are many, where they go in all.
func (o outlook) printMoves(title string, moves []*v1.Move) {
	if len(moves) == 0 {
		return
	}
	t, shown := newTable(title, "FROM", "TO", "WHY"), o.shown(len(moves))
	if shown < len(moves) {
		shown = outlookNames // they are only examples then
	}
	for _, m := range byNamespaceAndName(moves)[:shown] {
		t.add(o.podName(m.Namespace, m.Name), m.From, m.To, whyMoved(m))
	}
	if shown < len(moves) {
		t.add(fmt.Sprintf("… and %d more (--all lists them)", len(moves)-shown))
		for _, end := range []struct {
			word string
			node func(*v1.Move) string
		}{{"from", (*v1.Move).GetFrom}, {"to", (*v1.Move).GetTo}} {
			if nodes := busiest(moves, end.node); len(nodes) > 0 {
				t.add(fmt.Sprintf("  %s %s: %s", end.word, counted(len(nodes), "node"), o.some(nodes)))
			}
		}
	}
	o.section(t)
}

// busiest returns each node with its count of moves, as in "n1 (12)", largest first.
func busiest(moves []*v1.Move, node func(*v1.Move) string) []string {
	counts := map[string]int{}
	for _, m := range moves {
		counts[node(m)]++
	}
	delete(counts, "")
	nodes := slices.SortedFunc(maps.Keys(counts), func(x, y string) int { return cmp.Or(counts[y]-counts[x], compareNames(x, y)) })
	for i, name := range nodes {
		nodes[i] = fmt.Sprintf("%s (%d)", name, counts[name])
	}
	return nodes
}

func (o outlook) printNeeds() {
	if len(o.Needs) == 0 {
		return
	}
	t := newTable("TEMPLATE", "NODES TO ADD", "WITH SOFT RULES")
	for _, need := range o.Needs {
		t.add(need.Template, itoa(need.Count), itoa(need.CountForSoftRules))
	}
	o.section(t)
}

// printUnplaced gives each reason once, the commonest first.
func (o outlook) printUnplaced() {
	var reasons []string
	pods, stranded := map[string][]string{}, map[nameKey]*v1.Move{}
	for _, m := range o.Stranded {
		stranded[keyOf(m.Namespace, m.Name)] = m
	}
	for _, pod := range byNamespaceAndName(o.Unplaced) {
		name, reason := o.podName(pod.Namespace, pod.Name), pod.GetStatus().GetReason()
		if m := stranded[keyOf(pod.Namespace, pod.Name)]; m != nil {
			name, reason = name+" (on "+m.From+", could go "+destination(m)+")", m.Reason
		} else if winner := pod.GetStatus().GetEvictedFor(); winner != nil {
			name += " (evicted for " + o.refName(winner) + ")"
		}
		if pods[reason] == nil {
			reasons = append(reasons, reason)
		}
		pods[reason] = append(pods[reason], name)
	}
	if len(reasons) == 0 {
		return
	}
	slices.SortStableFunc(reasons, func(x, y string) int { return len(pods[y]) - len(pods[x]) })

	o.linef("UNPLACED")
	shown, rest := o.shown(len(reasons)), len(o.Unplaced)
	for _, reason := range reasons[:shown] {
		names := o.some(pods[reason])
		if n := len(pods[reason]); n > outlookNames {
			names += " (" + counted(n, "pod") + ")"
		}
		o.linef("%s", names)
		o.linef("  %s", reason)
		rest -= len(pods[reason])
	}
	if rest > 0 {
		o.linef("… and %d more, for %d other reasons (--all lists them)", rest, len(reasons)-shown)
	}
	o.linef("")
}

func destination(m *v1.Move) string {
	if m.To == "" {
		return "nowhere"
	}
	return "to " + m.To
}

func (o outlook) verdict() string {
	var outdated, violating int
	for _, g := range o.Groups {
		outdated += int(g.Status.GetOutdated())
		violating += int(g.Status.GetViolating())
	}
	var changes []string
	for _, c := range []struct {
		count      int
		noun, verb string
	}{
		{len(o.AddedNodes), "node", "added"}, {len(o.Moves), "pod", "moved"}, {len(o.Placed), "pod", "placed"},
		{len(o.Removed), "pod", "removed"}, {outdated, "pod", "left outdated"}, {violating, "pod", "left violating"},
	} {
		if c.count > 0 {
			changes = append(changes, counted(c.count, c.noun)+" "+c.verb)
		}
	}
	summary := cmp.Or(strings.Join(changes, ", "), "Nothing moves")
	every := "Every"
	if n := countForced(o.Moves); n > 0 {
		summary += fmt.Sprintf(". Without force, %s would stay behind", counted(n, "bare or sticky pod"))
		every = "With it, every"
	}
	if n := countForced(o.Stranded); n > 0 {
		return fmt.Sprintf("%s. %s left unplaced; with --force, %d would move.", summary, counted(len(o.Unplaced), "pod"), n)
	}
	if len(o.Unplaced) > 0 {
		return fmt.Sprintf("%s. %s left unplaced.", summary, counted(len(o.Unplaced), "pod"))
	}
	return summary + ". " + every + " pod has a place."
}
