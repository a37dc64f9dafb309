package engine

import (
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
)

// progress is how far the leader has got with one revision of a group. It only
// saves work: what is left to do always follows from the state.
type progress struct {
	revision uint64
	// unfinished says that pods may remain to be added or removed.
	unfinished       bool
	missing, surplus int

	// Outdated pods are tried in passes. The first moves none, because a pod may
	// fit where it is once the others have changed.
	passes int
	todo   []*placement.Pod
	// changesAtPass is the term's count when the latest pass began.
	changesAtPass uint64
}

// toMake returns how many pods the group was last known to lack.
func (p *progress) toMake() int {
	if p == nil {
		return 0
	}
	return p.missing
}

// judged reports whether every outdated pod has had its chance to move.
func (p *progress) judged() bool { return p.passes > 2 || p.passes == 2 && len(p.todo) == 0 }

func (t *LeaderState) isDue(p *progress) bool {
	return p.unfinished || !p.judged() || len(p.todo) > 0 || p.changesAtPass != t.changes
}

// attendTo brings a group in line as far as the request's budget goes.
// If nodes is set, nothing about the group has changed elsewhere.
func (b *Batch) attendTo(g *placement.Group, nodes nodeNames) {
	old := b.saveProgress(g)
	p := &progress{revision: g.Revision}
	known := old != nil && old.revision == g.Revision
	if known {
		*p = *old
	}
	budget := max(0, min(b.budget, maxChunk))
	// A caller that only brushes against a large change does not wait for it.
	if known && p.unfinished && b.state.Members.Of(g).Len() > maxChunk {
		budget = 0
	}
	if old != nil && (!known || old.unfinished) {
		nodes = nil
	}
	b.budget -= b.reconcile(g, p, nodes, budget, !known)
}

// postpone leaves a group to later batches, unseen.
func (b *Batch) postpone(g *placement.Group) {
	old := b.saveProgress(g)
	b.term.groups[nameOf(g)] = &progress{revision: g.Revision, unfinished: true, missing: old.toMake()}
}

// saveProgress returns a group's progress, and keeps it in case the op is undone.
func (b *Batch) saveProgress(g *placement.Group) *progress {
	name := nameOf(g)
	if _, saved := b.replaced[name]; !saved {
		if b.replaced == nil {
			b.replaced = map[groupName]*progress{}
		}
		b.replaced[name] = b.term.groups[name]
	}
	return b.term.groups[name]
}

// forgetProgress goes with undoing an op.
func (b *Batch) forgetProgress() {
	if b.patrols != nil {
		b.term.patrols, b.term.sendings = b.patrols, b.sendings
	}
	for name, old := range b.replaced {
		if old == nil {
			delete(b.term.groups, name)
		} else {
			b.term.groups[name] = old
		}
	}
}

// continueGroups spends one chunk on the groups that have work left, in turns.
func (b *Batch) continueGroups() {
	t := b.term
	budget := maxChunk
	for _, name := range inTurns(t.groups, t.isDue, t.turn) {
		if budget <= 0 {
			break
		}
		t.turn = name
		if g := b.state.Group(name.namespace, name.name); g != nil {
			budget -= 1 + b.reconcile(g, t.groups[name], nil, budget, true)
		} else {
			delete(t.groups, name)
		}
	}
	b.noticed = len(b.tx.Changes())
}

// inTurns returns the groups that are due, starting after the one last served.
func inTurns[T any](groups map[groupName]T, isDue func(T) bool, last groupName) []groupName {
	due := slices.DeleteFunc(slices.Collect(maps.Keys(groups)), func(name groupName) bool { return !isDue(groups[name]) })
	slices.SortFunc(due, compareGroupNames)
	next, served := slices.BinarySearchFunc(due, last, compareGroupNames)
	if served {
		next++
	}
	return slices.Concat(due[next:], due[:next])
}

// reconcile removes, updates and adds a group's pods, and returns the work done.
// The term keeps the progress if anything is left.
func (b *Batch) reconcile(g *placement.Group, p *progress, nodes nodeNames, budget int, mayUpdate bool) (work int) {
	cost, toil := costOf(g.Spec.Size()), b.state.Work.Visits()
	budget = (budget + cost - 1) / cost
	plan := planFor(b.state, g, nodes, budget)
	if work = b.shrink(g, plan, budget); work >= plan.surplus && mayUpdate {
		// Pods that cannot be updated must not keep new ones from being added.
		share := budget - work
		if plan.missing > 0 {
			share -= share / 2
		}
		work += b.updateOutdated(g, p, share)
	}
	added := 0
	if work >= plan.surplus {
		added = b.grow(g, plan, budget-work)
	}
	p.unfinished, p.missing = work < plan.surplus || added < plan.missing, plan.missing-added
	p.surplus = max(0, plan.surplus-work)

	work += b.regroup(g)
	members := b.state.Members.Of(g)
	if g.Deleting && members.Len() == 0 {
		b.tx.DeleteGroup(g)
	}
	if p.unfinished || members.Outdated.Len() > 0 {
		b.term.groups[nameOf(g)] = p
	} else {
		delete(b.term.groups, nameOf(g))
	}
	return max((work+added)*cost, (b.state.Work.Visits()-toil)/visitsPerWork)
}
