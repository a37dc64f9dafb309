package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// printRemoved names the pods that groups gave up.
func (a *app) printRemoved(removed []*v1.Move, write writeFlags) {
	a.printFew(removed, "removed", write, func(m *v1.Move) string { return a.describeRemoval(m, write) })
}

// printDisplaced names the pods that a command has taken off their nodes.
func (a *app) printDisplaced(displaced []*v1.Move, write writeFlags) {
	a.printFew(displaced, "moved or pending", write, func(m *v1.Move) string { return a.describeDisplacement(m, write) })
}

func (a *app) describeDisplacement(m *v1.Move, write writeFlags) string {
	if m.To == "" {
		return fmt.Sprintf("pod %s taken off %s, now pending%s", a.podName(m.Namespace, m.Name), m.From, write.suffix())
	}
	return a.describeMove(m, write)
}

// printFew prints a line for each pod, or for the first if they are many.
func (a *app) printFew(pods []*v1.Move, what string, write writeFlags, describe func(*v1.Move) string) {
	shown := len(pods)
	if shown > fewPods {
		shown = fewPods / 2
	}
	for _, m := range byNamespaceAndName(pods)[:shown] {
		a.linef("%s", describe(m))
	}
	if rest := len(pods) - shown; rest > 0 {
		a.linef("  and %d more %s%s; -o json names them", rest, what, write.suffix())
	}
}

func (a *app) describeRemoval(m *v1.Move, write writeFlags) string {
	return fmt.Sprintf("pod %s removed from %s%s", a.podName(m.Namespace, m.Name), cmp.Or(m.From, "the queue"), write.suffix())
}

// noteLosses names the pods that lost their nodes to a command that prints no result.
func (a *app) noteLosses(evictions []*v1.Eviction, removed []*v1.Move, displaced ...*v1.Move) {
	for _, e := range evictions {
		a.notef("%s", a.describeEviction(e, writeFlags{}))
	}
	for _, m := range byNamespaceAndName(displaced) {
		a.notef("%s", a.describeDisplacement(m, writeFlags{}))
	}
	for _, m := range byNamespaceAndName(removed) {
		a.notef("%s", a.describeRemoval(m, writeFlags{}))
	}
}

// laterSteps counts what a change does to pods after its call has answered, which no
// response names.
type laterSteps struct {
	removed, updated int
	atLeast          bool // others may have come or gone, and hide some
	write            writeFlags
}

func (l laterSteps) lines() (lines []string) {
	add := func(count int, what string) {
		text := fmt.Sprintf("%s %s in later steps%s", counted(count, "more pod"), what, l.write.suffix())
		if l.atLeast {
			text = "at least " + text
		}
		if count > 0 {
			lines = append(lines, text)
		}
	}
	add(l.removed, "removed")
	add(l.updated, "updated or moved")
	return lines
}

// printLater is for a table, and follows printRemoved.
func (a *app) printLater(l laterSteps) {
	for _, line := range l.lines() {
		a.linef("  and %s", line)
	}
}

// noteLater is for the other formats, which have no field for it.
func (a *app) noteLater(l laterSteps) {
	if a.format == formatTable {
		return
	}
	for _, line := range l.lines() {
		a.notef("Not listed: %s.", line)
	}
}

// settleAndCount is settle, and counts the pods that the groups give up or update meanwhile.
func (a *app) settleAndCount(ctx context.Context, groups []*v1.Group) (later laterSteps, _ error) {
	answered := slices.Clone(groups)
	if err := a.settle(ctx, groups); err != nil {
		return later, err
	}
	for i, g := range answered {
		if !isWorking(g) {
			continue
		}
		was, is := g.GetStatus(), groups[i].GetStatus()
		gone := max(0, was.GetPlaced()+was.GetPending()-is.GetPlaced()-is.GetPending())
		removed := max(0, was.GetPlaced()-is.GetPlaced())
		// Those that are gone may all have been outdated.
		updated := max(0, was.GetOutdated()-is.GetOutdated()-gone)
		later.removed, later.updated = later.removed+int(removed), later.updated+int(updated)
		later.atLeast = later.atLeast || removed > 0 && g.Each != nil
	}
	return later, nil
}
