package engine

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// reportOutcome adds to a response what the present op has done to other pods than
// those that it names.
func (b *Batch) reportOutcome(response proto.Message, dryRun bool) {
	switch r := response.(type) {
	case *v1.PlaceResponse:
		r.Evictions, r.Removed = b.listEvictions(dryRun), b.listRemoved()
	case *v1.ApplyResponse:
		r.Evictions, r.Removed, r.Warnings = b.listEvictions(dryRun), b.listRemoved(), b.warnOfMoreRemovals(r.GetWarnings())
	case *v1.ScaleResponse:
		r.Evictions, r.Removed = b.listEvictions(dryRun), b.listRemoved()
	case *v1.ResumeResponse:
		r.Removed = b.listRemoved()
	case *v1.UpdateNodesResponse:
		r.Removed, r.Warnings = b.listRemoved(), b.warnOfMoreRemovals(r.GetWarnings())
	case *v1.DeleteResponse:
		asked := map[groupName]bool{}
		for _, c := range r.GetChanges() {
			if c.GetKind() == kindPod {
				asked[groupName{c.GetNamespace(), c.GetName()}] = true
			}
		}
		r.Removed = slices.DeleteFunc(b.listRemoved(), func(m *v1.Move) bool { return asked[groupName{m.GetNamespace(), m.GetName()}] })
		r.Warnings = b.warnOfMoreRemovals(r.GetWarnings())
	}
}

func (b *Batch) listEvictions(dryRun bool) (list []*v1.Eviction) {
	audience := b.tx.Audience()
	for _, e := range b.evictions {
		if !audience.Sees(e.victim.Namespace) {
			continue
		}
		report := &v1.Eviction{Move: moveOf(e.victim, "", "evicted"), EvictedFor: shownTo(audience, refTo(e.winner))}
		if now := b.tx.Pod(e.victim.Namespace, e.victim.Name); now != nil && now.ID == e.victim.ID {
			report.Move.To = now.Node
		}
		if dryRun {
			report.EvictedFor.Uid = ""
		}
		list = append(list, report)
	}
	return list
}

// listRemoved returns the pods of groups that had a node before the op, and are gone.
func (b *Batch) listRemoved() (list []*v1.Move) {
	changes := b.tx.Changes()[b.sealed:]
	if !slices.ContainsFunc(changes, func(c placement.Change) bool {
		p, ok := c.Before.(*placement.Pod)
		return ok && c.After == nil && p.Group != ""
	}) {
		return nil
	}
	for _, f := range fatesIn(changes) {
		if p := f.was; p != nil && f.is == nil && p.Group != "" && anchored(p) && b.tx.Audience().Sees(p.Namespace) && len(list) < MaxObjects {
			m := moveOf(p, "", "")
			if m.From == "" {
				m.From = p.Pin
			}
			list = append(list, m)
		}
	}
	return list
}

// warnOfMoreRemovals speaks for the groups that the op has not changed, and that lose more
// pods because of it than one batch removes. The others say so in their status.
func (b *Batch) warnOfMoreRemovals(said []*v1.Warning) []*v1.Warning {
	for _, name := range slices.SortedFunc(maps.Keys(b.replaced), compareGroupNames) {
		g, p, before := b.tx.Group(name.namespace, name.name), b.term.groups[name], b.replaced[name]
		if g != nil && p != nil && p.surplus > 0 && (before == nil || before.surplus < p.surplus) &&
			g.Revision <= b.tx.Revision() && b.tx.Audience().Sees(name.namespace) && len(said) <= maxWarnings {
			said = append(said, &v1.Warning{Message: fmt.Sprintf("group %s gives up %s more after this call",
				qualified(name.namespace, name.name), plural(p.surplus, "pod"))})
		}
	}
	return said
}

// A fate is one pod as it was before some changes and as it is after. Either may be nil.
type fate struct{ was, is *placement.Pod }

func (f fate) pod() *placement.Pod {
	if f.is != nil {
		return f.is
	}
	return f.was
}

// arrived reports whether the pod has a node that it did not start on.
func (f fate) arrived() bool {
	return f.is != nil && f.is.Node != "" && (f.was == nil || f.was.Node != f.is.Node)
}

// fatesIn returns those of the pods that have changed, by namespace and name.
func fatesIn(changes []placement.Change) (fates []fate) {
	index := map[uint64]int{}
	for _, c := range changes {
		p, ok := c.Subject().(*placement.Pod)
		if !ok {
			continue
		}
		if _, seen := index[p.ID]; !seen {
			was, _ := c.Before.(*placement.Pod)
			index[p.ID], fates = len(fates), append(fates, fate{was: was})
		}
		fates[index[p.ID]].is, _ = c.After.(*placement.Pod)
	}
	fates = slices.DeleteFunc(fates, func(f fate) bool { return f.pod() == nil })
	slices.SortStableFunc(fates, func(a, b fate) int { return placement.ComparePods(a.pod(), b.pod()) })
	return fates
}
