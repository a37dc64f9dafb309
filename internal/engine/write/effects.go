package write

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// ReportEffects adds to a response what its request has done to other pods than
// those that it names. Call it once the controllers have run.
func (w *Writer) ReportEffects(response proto.Message, dryRun bool) {
	switch r := response.(type) {
	case *v1.PlaceResponse:
		r.Evictions = w.listEvictions(dryRun)
		r.Removed, _ = w.listLosses()
	case *v1.ScaleResponse:
		r.Evictions = w.listEvictions(dryRun)
		r.Removed, _ = w.listLosses()
	case *v1.ApplyResponse:
		r.Evictions, r.Warnings = w.listEvictions(dryRun), w.warnOfMoreRemovals(r.GetWarnings())
		r.Removed, r.Displaced = w.listLosses()
		evicted := map[string]bool{}
		for _, e := range r.GetEvictions() {
			evicted[e.GetMove().GetUid()] = true
		}
		r.Displaced = slices.DeleteFunc(r.GetDisplaced(), func(m *v1.Move) bool { return evicted[m.GetUid()] })
	case *v1.ResumeResponse:
		r.Removed, r.Displaced = w.listLosses()
	case *v1.UpdateNodesResponse:
		r.Removed, r.Displaced = w.listLosses()
		r.Warnings = w.warnOfMoreRemovals(r.GetWarnings())
	case *v1.DeleteResponse:
		r.Removed, r.Displaced = w.listLosses()
		r.Warnings = w.warnOfMoreRemovals(r.GetWarnings())
		asked := map[[2]string]bool{}
		for _, c := range r.GetChanges() {
			if c.GetKind() == view.KindPod {
				asked[[2]string{c.GetNamespace(), c.GetName()}] = true
			}
		}
		r.Removed = slices.DeleteFunc(r.GetRemoved(), func(m *v1.Move) bool { return asked[[2]string{m.GetNamespace(), m.GetName()}] })
	}
}

func (w *Writer) listEvictions(dryRun bool) (list []*v1.Eviction) {
	audience, listed := w.explainer.Audience, map[[2]uint64]bool{}
	for _, e := range w.loop.Searcher.Preemptions {
		pair := [2]uint64{e.Victim.ID, e.Preemptor.ID}
		if listed[pair] || !audience.Sees(e.Victim.Namespace) {
			continue
		}
		report := &v1.Eviction{Move: view.Move(e.Victim, "", "evicted"), EvictedFor: view.ShownTo(audience, view.Ref(e.Preemptor))}
		if now := w.state.Pod(e.Victim.Namespace, e.Victim.Name); now != nil && now.ID == e.Victim.ID {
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
func (w *Writer) listLosses() (removed, displaced []*v1.Move) {
	changes := w.loop.Unsealed()
	// Most calls only add pods.
	if !slices.ContainsFunc(changes, func(c placement.Change) bool {
		p, ok := c.Before.(*placement.Pod)
		return ok && reconcile.HasNode(p)
	}) {
		return nil, nil
	}
	for _, change := range view.PodChanges(changes) {
		switch p := change.Before; {
		case p == nil || !w.explainer.Audience.Sees(p.Namespace):
		case change.After == nil && p.Group != "" && reconcile.HasNode(p) && len(removed) < meter.MaxObjects:
			m := view.Move(p, "", "")
			m.From, removed = cmp.Or(p.Node, p.Pin), append(removed, m)
		case change.After != nil && p.Node != "" && change.After.Node != p.Node && len(displaced) < meter.MaxObjects:
			m := view.Move(p, change.After.Node, "")
			if e := change.After.Eviction; e.GetRevision() > w.state.Revision() {
				m.Reason = "evicted for " + view.NameFor(w.explainer.Audience, e.GetEvictedFor().GetNamespace(), e.GetEvictedFor().GetName())
			}
			displaced = append(displaced, m)
		}
	}
	return removed, displaced
}

// warnOfMoreRemovals warns of the groups that the request has not changed, and that lose
// more pods because of it than one batch removes. The others say so in their status.
func (w *Writer) warnOfMoreRemovals(said []*v1.Warning) []*v1.Warning {
	for g, surplus := range w.loop.Groups.NewlyShrinking {
		if g.EditRevision() <= w.state.Revision() && w.explainer.Audience.Sees(g.Namespace) && len(said) <= view.MaxWarnings {
			said = append(said, &v1.Warning{Message: fmt.Sprintf("group %s gives up %s more after this call",
				view.Qualified(g.Namespace, g.Name), view.Plural(surplus, "pod"))})
		}
	}
	if n := w.loop.Groups.EachLeftForLater(w.explainer.Audience); n > 0 {
		said = append(said, &v1.Warning{Message: fmt.Sprintf("there was no time to look at %s with each, which may gain or lose pods after this call", view.Plural(n, "group"))})
	}
	return said
}
