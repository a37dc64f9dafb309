package write

import (
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func updateNodes(c *request.Compiler, r *v1.UpdateNodesRequest) Op {
	choice := c.NodeChoice(r.GetNodes(), r.GetSelector())
	validate.Labels(c.Field("setLabels"), r.GetSetLabels())
	for i, key := range r.GetRemoveLabels() {
		validate.LabelKey(c.Field("removeLabels").Index(i), key)
	}
	validate.Taints(c.Field("addTaints"), r.GetAddTaints())
	for i, taint := range r.GetRemoveTaints() {
		validate.LabelKey(c.Field("removeTaints").Index(i).Field("key"), taint.GetKey())
	}
	return newOp(func(w *Writer) (*v1.UpdateNodesResponse, error) {
		nodes, err := choice.Resolve(w.state)
		if err != nil {
			return nil, err
		}
		var e edit
		for _, old := range nodes {
			n, err := updatedNode(old, r, !w.state.AtFirstLevel())
			if err != nil {
				return nil, err
			}
			e.putNode(w.tx, n)
		}
		var warnings view.Warnings
		if w.state.AtFirstLevel() && len(r.GetSetLabels())+len(r.GetAddTaints()) > 0 {
			warnings.Add("", func() string {
				return "until every member is upgraded, registering a node again removes this; set it once more afterwards"
			})
		}
		warnOfDrift, err := e.run(w, &warnings)
		if err != nil {
			return nil, err
		}
		w.loop.Run(reconcile.AnyPriority)
		warnOfDrift()
		return &v1.UpdateNodesResponse{Changes: e.changes, Warnings: warnings.List()}, nil
	})
}

// updatedNode records what the operator has set only if marks is set.
func updatedNode(stored *placement.Node, r *v1.UpdateNodesRequest, marks bool) (*placement.Node, error) {
	old, n := stored.Object, view.EditableNode(stored)
	n.Labels = writableCopy(old.GetLabels())
	for _, key := range r.GetRemoveLabels() {
		delete(n.Labels, key)
	}
	maps.Copy(n.Labels, r.GetSetLabels())

	n.Taints = slices.Clone(old.GetTaints())
	for _, gone := range r.GetRemoveTaints() {
		n.Taints = slices.DeleteFunc(n.Taints, namedBy(gone))
	}
	for _, added := range r.GetAddTaints() {
		n.Taints = withTaint(n.Taints, added)
	}
	if marks {
		markAsOperators(n, r)
	}
	if r.Cordoned != nil {
		view.SetCordon(n, r.GetCordoned())
	}

	// Each addition was valid, but together with what was there they may be too many.
	var report validate.Report
	if validate.NodeGrowth(report.Field(fmt.Sprintf("(node %s)", n.GetName())), old, n); report.Err() != nil {
		return nil, report.Err()
	}
	return placement.CompileNode(n)
}

// namedBy matches the taints with a pattern's key and, if it has one, its effect.
func namedBy(pattern *v1.Taint) func(*v1.Taint) bool {
	return func(t *v1.Taint) bool {
		return t.GetKey() == pattern.GetKey() &&
			(pattern.GetEffect() == v1.Taint_EFFECT_UNSPECIFIED || pattern.GetEffect() == t.GetEffect())
	}
}
