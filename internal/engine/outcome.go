package engine

import (
	"cmp"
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
		r.Evictions = b.listEvictions(dryRun)
		r.Removed, _ = b.listLosses()
	case *v1.ScaleResponse:
		r.Evictions = b.listEvictions(dryRun)
		r.Removed, _ = b.listLosses()
	case *v1.ApplyResponse:
		r.Evictions, r.Warnings = b.listEvictions(dryRun), b.warnOfMoreRemovals(r.GetWarnings())
		r.Removed, r.Displaced = b.listLosses()
		evicted := map[string]bool{}
		for _, e := range r.GetEvictions() {
			evicted[e.GetMove().GetUid()] = true
		}
		r.Displaced = slices.DeleteFunc(r.GetDisplaced(), func(m *v1.Move) bool { return evicted[m.GetUid()] })
	case *v1.ResumeResponse:
		r.Removed, r.Displaced = b.listLosses()
	case *v1.UpdateNodesResponse:
		r.Removed, r.Displaced = b.listLosses()
		r.Warnings = b.warnOfMoreRemovals(r.GetWarnings())
	case *v1.DeleteResponse:
		r.Removed, r.Displaced = b.listLosses()
		r.Warnings = b.warnOfMoreRemovals(r.GetWarnings())
		asked := map[[2]string]bool{}
		for _, c := range r.GetChanges() {
			if c.GetKind() == kindPod {
				asked[[2]string{c.GetNamespace(), c.GetName()}] = true
			}
		}
		r.Removed = slices.DeleteFunc(r.GetRemoved(), func(m *v1.Move) bool { return asked[[2]string{m.GetNamespace(), m.GetName()}] })
	}
}

func (b *Batch) listEvictions(dryRun bool) (list []*v1.Eviction) {
	audience, listed := b.explainer.Audience, map[[2]uint64]bool{}
	for _, e := range b.evictions {
		pair := [2]uint64{e.victim.ID, e.winner.ID}
		if listed[pair] || !audience.Sees(e.victim.Namespace) {
			continue
		}
		report := &v1.Eviction{Move: moveOf(e.victim, "", "evicted"), EvictedFor: shownTo(audience, refTo(e.winner))}
		if now := b.state.Pod(e.victim.Namespace, e.victim.Name); now != nil && now.ID == e.victim.ID {
			report.Move.To = now.Node
		}
		if dryRun {
			report.EvictedFor.Uid = ""
		}
		list, listed[pair] = append(list, report), true
	}
	return list
}

// listLosses returns the pods that had a node before the op: those of groups that are gone,
// and all that are not on it any more.
func (b *Batch) listLosses() (removed, displaced []*v1.Move) {
	changes := b.tx.Changes()[b.sealed:]
	// Most calls only add pods.
	if !slices.ContainsFunc(changes, func(c placement.Change) bool {
		p, ok := c.Before.(*placement.Pod)
		return ok && anchored(p)
	}) {
		return nil, nil
	}
	for _, f := range fatesIn(changes) {
		switch p := f.was; {
		case p == nil || !b.explainer.Audience.Sees(p.Namespace):
		case f.is == nil && p.Group != "" && anchored(p) && len(removed) < MaxObjects:
			m := moveOf(p, "", "")
			m.From, removed = cmp.Or(p.Node, p.Pin), append(removed, m)
		case f.is != nil && p.Node != "" && f.is.Node != p.Node && len(displaced) < MaxObjects:
			m := moveOf(p, f.is.Node, "")
			if e := f.is.Eviction; e.GetRevision() > b.state.Revision() {
				m.Reason = "evicted for " + nameFor(b.explainer.Audience, e.GetEvictedFor().GetNamespace(), e.GetEvictedFor().GetName())
			}
			displaced = append(displaced, m)
		}
	}
	return removed, displaced
}

// warnOfMoreRemovals speaks for the groups that the op has not changed, and that lose more
// pods because of it than one batch removes. The others say so in their status.
func (b *Batch) warnOfMoreRemovals(said []*v1.Warning) []*v1.Warning {
	for _, name := range slices.SortedFunc(maps.Keys(b.replaced), compareGroupNames) {
		g, p, before := b.state.Group(name.namespace, name.name), b.term.groups[name], b.replaced[name]
		if g != nil && p != nil && p.surplus > 0 && (before == nil || before.surplus < p.surplus) &&
			g.Revision <= b.state.Revision() && b.explainer.Audience.Sees(name.namespace) && len(said) <= maxWarnings {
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
