package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Without --all, a simulation has at most this many rows in a section, and names in a row.
const (
	simulationRows  = 15
	simulationNames = 5
)

// A simulation is a response that is being printed.
type simulation struct {
	out *output.Printer
	*v1.SimulateResponse
	all bool
}

// Simulation prints what would happen in order, with the worst first in each section, and
// ends with the verdict.
func Simulation(out *output.Printer, r *v1.SimulateResponse, all bool) {
	s := simulation{out, r, all}
	if len(s.FailedNodes) > 0 {
		failed := slices.SortedFunc(slices.Values(s.FailedNodes), object.CompareNames)
		s.out.Linef("Losing %s: %s", output.Count(len(failed), "node"), s.some(failed))
		s.out.Linef("")
	}
	s.printGroups()
	s.printMoves("MOVED", s.Moves)
	s.printMoves("PLACED", s.Placed)
	s.printMoves("REMOVED", s.Removed)
	s.printNeeds()
	s.printUnplaced()
	s.out.Linef("%s", s.verdict())
}

func (s simulation) some(names []string) string {
	if s.all {
		return strings.Join(names, ", ")
	}
	return prose.ListSome(names, simulationNames)
}

// shown returns how many of so many rows to print. It never leaves out just one,
// since saying so would take as much room.
func (s simulation) shown(rows int) int {
	if s.all || rows <= simulationRows+1 {
		return rows
	}
	return simulationRows
}

func (s simulation) section(t *output.Table) {
	s.out.PrintTable(t)
	s.out.Linef("")
}

// survival is the share of a group's pods that outlive the failure.
func survival(g *v1.GroupOutcome) float64 {
	if g.Before == 0 {
		return 1
	}
	return float64(g.Survivors) / float64(g.Before)
}

func (s simulation) printGroups() {
	groups := slices.DeleteFunc(object.ByNamespaceAndName(s.Groups), func(g *v1.GroupOutcome) bool {
		return !s.all && g.Survivors == g.Before && livePods(g.Status) == g.Before && !object.FallsShort(g.Status) && g.FewestReady == nil
	})
	if len(groups) == 0 {
		return
	}
	slices.SortStableFunc(groups, func(x, y *v1.GroupOutcome) int {
		return cmp.Or(order.TrueFirst(survival(x) == 0, survival(y) == 0), order.TrueFirst(object.FallsShort(x.Status), object.FallsShort(y.Status)), cmp.Compare(survival(x), survival(y)))
	})

	t, shown := output.NewTable("GROUP", "BEFORE", "SURVIVE", "FEWEST READY", "IN THE END", "NOTE"), s.shown(len(groups))
	for _, g := range groups[:shown] {
		before, survivors := "", ""
		if len(s.FailedNodes) > 0 {
			before, survivors = fmt.Sprint(g.Before), fmt.Sprint(g.Survivors)
		}
		fewest := ""
		if g.FewestReady != nil {
			fewest = fmt.Sprint(g.GetFewestReady())
		}
		t.Add(s.out.Name(g), before, survivors, fewest, GroupCounts(g.Status), groupNote(g))
	}
	if shown < len(groups) {
		wiped, short := 0, 0
		for _, g := range groups {
			if survival(g) == 0 {
				wiped++
			}
			if object.FallsShort(g.Status) {
				short++
			}
		}
		t.Add(fmt.Sprintf("… and %d more (--all lists them)", len(groups)-shown))
		t.Add(fmt.Sprintf("  of all %d: %d with no survivor, %d short in the end", len(groups), wiped, short))
	}
	if spared := len(s.Groups) - len(groups); spared > 0 && len(s.FailedNodes) > 0 {
		t.Add(fmt.Sprintf("(%s with no loss)", output.Count(spared, "other group")))
	}
	s.section(t)
}

func groupNote(g *v1.GroupOutcome) string {
	var notes []string
	if share := survival(g); share == 0 {
		notes = append(notes, "loses every pod")
	} else if share <= 0.5 {
		notes = append(notes, "loses half or more")
	}
	if g.FewestReady != nil && g.GetFewestReady() == 0 && g.Status.GetDesired() > 0 {
		notes = append(notes, "none is ready for a time")
	}
	// The reasons of pending pods have a section of their own.
	if g.Status.GetOutdated()+g.Status.GetViolating() > 0 && g.Status.GetPending() == 0 {
		notes = append(notes, g.Status.Reason)
	}
	return strings.Join(notes, "; ")
}

// printMoves lists the first moves, and if there are many, where they go in all.
func (s simulation) printMoves(title string, moves []*v1.Move) {
	if len(moves) == 0 {
		return
	}
	t, shown := output.NewTable(title, "FROM", "TO", "WHY"), s.shown(len(moves))
	if shown < len(moves) {
		shown = simulationNames // they are only examples then
	}
	for _, m := range object.ByNamespaceAndName(moves)[:shown] {
		t.Add(s.out.Name(m), m.From, m.To, WhyMoved(m))
	}
	if shown < len(moves) {
		t.Add(fmt.Sprintf("… and %d more (--all lists them)", len(moves)-shown))
		for _, end := range []struct {
			word string
			node func(*v1.Move) string
		}{{"from", (*v1.Move).GetFrom}, {"to", (*v1.Move).GetTo}} {
			if nodes := busiest(moves, end.node); len(nodes) > 0 {
				t.Add(fmt.Sprintf("  %s %s: %s", end.word, output.Count(len(nodes), "node"), s.some(nodes)))
			}
		}
	}
	s.section(t)
}

// busiest returns each node with its count of moves, as in "n1 (12)", largest first.
func busiest(moves []*v1.Move, node func(*v1.Move) string) []string {
	counts := map[string]int{}
	for _, m := range moves {
		counts[node(m)]++
	}
	delete(counts, "")
	nodes := slices.SortedFunc(maps.Keys(counts), func(x, y string) int { return cmp.Or(counts[y]-counts[x], object.CompareNames(x, y)) })
	for i, name := range nodes {
		nodes[i] = fmt.Sprintf("%s (%d)", name, counts[name])
	}
	return nodes
}

func (s simulation) printNeeds() {
	if len(s.Needs) == 0 {
		return
	}
	t := output.NewTable("TEMPLATE", "NODES TO ADD", "WITH SOFT RULES", "WITH MOVES")
	for _, need := range s.Needs {
		withMoves := ""
		if len(s.RoomMoves) > 0 {
			withMoves = fmt.Sprint(need.NeededWithMoves)
		}
		t.Add(need.Template, fmt.Sprint(need.Count), fmt.Sprint(need.CountForSoftRules), withMoves)
	}
	s.section(t)
	s.printMoves("TO MOVE", s.RoomMoves)
}

// printUnplaced gives each reason once, the commonest first.
func (s simulation) printUnplaced() {
	var reasons []string
	pods, stranded := map[string][]string{}, map[object.Key]*v1.Move{}
	for _, m := range s.Stranded {
		stranded[object.KeyOf(m)] = m
	}
	for _, pod := range object.ByNamespaceAndName(s.Unplaced) {
		name, reason := s.out.Name(pod), pod.GetStatus().GetReason()
		if m := stranded[object.KeyOf(pod)]; m != nil {
			name, reason = name+" (on "+m.From+", could go "+destination(m)+")", m.Reason
		} else if winner := pod.GetStatus().GetEvictedFor(); winner != nil {
			name += " (evicted for " + s.out.Scope.RefName(winner) + ")"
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

	s.out.Linef("UNPLACED")
	shown, rest := s.shown(len(reasons)), len(s.Unplaced)
	for _, reason := range reasons[:shown] {
		names := s.some(pods[reason])
		if n := len(pods[reason]); n > simulationNames {
			names += " (" + output.Count(n, "pod") + ")"
		}
		s.out.Linef("%s", names)
		s.out.Linef("  %s", reason)
		rest -= len(pods[reason])
	}
	if rest > 0 {
		s.out.Linef("… and %d more, for %d other reasons (--all lists them)", rest, len(reasons)-shown)
	}
	s.out.Linef("")
}

func destination(m *v1.Move) string {
	if m.To == "" {
		return "nowhere"
	}
	return "to " + m.To
}

func (s simulation) verdict() string {
	var outdated, violating int
	for _, g := range s.Groups {
		outdated += int(g.Status.GetOutdated())
		violating += int(g.Status.GetViolating())
	}
	var changes []string
	for _, c := range []struct {
		count      int
		noun, verb string
	}{
		{len(s.AddedNodes), "node", "added"}, {len(s.Moves), "pod", "moved"}, {len(s.Placed), "pod", "placed"},
		{len(s.Removed), "pod", "removed"}, {outdated, "pod", "left outdated"}, {violating, "pod", "left violating"},
	} {
		if c.count > 0 {
			changes = append(changes, output.Count(c.count, c.noun)+" "+c.verb)
		}
	}
	summary := cmp.Or(strings.Join(changes, ", "), "Nothing moves")
	if len(s.RoomMoves) > 0 {
		summary = "Without the moves under TO MOVE: " + cmp.Or(strings.Join(changes, ", "), "no change")
	}
	every := "Every"
	if n := countForced(s.Moves); n > 0 {
		summary += fmt.Sprintf(". Without force, %s would stay behind", output.Count(n, "bare or sticky pod"))
		every = "With it, every"
	}
	if n := countForced(s.Stranded); n > 0 {
		return fmt.Sprintf("%s. %s left unplaced; with --force, %d would move.", summary, output.Count(len(s.Unplaced), "pod"), n)
	}
	if len(s.Unplaced) > 0 {
		return fmt.Sprintf("%s. %s left unplaced.", summary, output.Count(len(s.Unplaced), "pod"))
	}
	return summary + ". " + every + " pod has a place."
}
