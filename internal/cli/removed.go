package cli

import (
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
	a.printFew(displaced, "moved or pending", write, func(m *v1.Move) string {
		line := a.describeMove(m, write)
		if m.To == "" {
			line = fmt.Sprintf("pod %s taken off %s, now pending%s", a.podName(m.Namespace, m.Name), m.From, write.suffix())
		}
		if m.Reason != "" {
			line += ": " + m.Reason
		}
		return line
	})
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
	return fmt.Sprintf("pod %s removed from %s%s", a.podName(m.Namespace, m.Name), m.From, write.suffix())
}

// noteLosses names the pods that lost their nodes to a command that prints no result.
func (a *app) noteLosses(evictions []*v1.Eviction, removed []*v1.Move) {
	for _, e := range evictions {
		a.notef("%s", a.describeEviction(e, writeFlags{}))
	}
	for _, m := range byNamespaceAndName(removed) {
		a.notef("%s", a.describeRemoval(m, writeFlags{}))
	}
}

// laterRemovals counts the placed pods that a change removes after its call has
// answered, which no response names.
type laterRemovals struct {
	count   int
	atLeast bool // others may have come or gone, and hide some
	write   writeFlags
}

func (l laterRemovals) String() string {
	text := fmt.Sprintf("%s removed in later steps%s", counted(l.count, "more pod"), l.write.suffix())
	if l.atLeast {
		return "at least " + text
	}
	return text
}

// printLater is for a table, and follows printRemoved.
func (a *app) printLater(l laterRemovals) {
	if l.count > 0 {
		a.linef("  and %s", l)
	}
}

// noteLater is for the other formats, which have no field for it.
func (a *app) noteLater(l laterRemovals) {
	if l.count > 0 && a.format != formatTable {
		a.notef("Not listed: %s.", l)
	}
}

// settleAndCount is settle, and counts what the groups give up meanwhile.
func (a *app) settleAndCount(ctx context.Context, groups []*v1.Group) (later laterRemovals, _ error) {
	answered := slices.Clone(groups)
	if err := a.settle(ctx, groups); err != nil {
		return later, err
	}
	for i, g := range answered {
		if gone := g.GetStatus().GetPlaced() - groups[i].GetStatus().GetPlaced(); isWorking(g) && gone > 0 {
			later.count += int(gone)
			later.atLeast = later.atLeast || g.Each != nil
		}
	}
	return later, nil
}
