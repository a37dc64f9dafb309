package write

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// visitsPerCopy is the cost of making the next version of a small node.
const visitsPerCopy = 60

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
			w.state.Work.Charge(meter.Cost(old.Size()) * visitsPerCopy)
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
		w.finishEdit(&e, &warnings)
		return &v1.UpdateNodesResponse{Changes: e.changes, Warnings: warnings.List()}, nil
	})
}

// updatedNode returns a node with a request's changes. If marks is set, it records them as
// the operator's.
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
	if validate.NodeGrowth(report.Field("(node "+n.GetName()+")"), old, n); report.Err() != nil {
		return nil, report.Err()
	}
	return placement.RecompileNode(stored, n)
}

// namedBy matches the taints with a pattern's key and, if it has one, its effect.
func namedBy(pattern *v1.Taint) func(*v1.Taint) bool {
	return func(t *v1.Taint) bool {
		return t.GetKey() == pattern.GetKey() &&
			(pattern.GetEffect() == v1.Taint_EFFECT_UNSPECIFIED || pattern.GetEffect() == t.GetEffect())
	}
}

// A node has two authors. Whoever applies it, often the host itself, declares what it
// is. An operator overrules that with UpdateNodes, and the stored node's status says
// which labels and taints are the operator's.

// A givenNode is a node as an Apply declares it.
type givenNode struct {
	*placement.Node
	keepsCordon bool
	// status is that of a saved copy, or nil. The stored node must have its revision.
	status *v1.NodeStatus
}

func taintID(t *v1.Taint) string { return t.GetKey() + ":" + t.GetEffect().String() }

// An override is one label or taint of the operator's that a declaration lacks, or has
// with another value.
type override struct {
	field, kind, name string
	declared          bool
}

// over returns the node as it is to replace a stored one, which may be nil. What an
// operator has set and that it is lost both outlast the node being registered again.
func (given givenNode) over(old *placement.Node) (*placement.Node, []override, error) {
	if old == nil || old.Object.GetStatus() == nil && !old.Object.GetCordoned() {
		return given.Node, nil, nil
	}
	object, status := view.EditableNode(given.Node), old.Object.GetStatus()
	if old.Object.GetCordoned() && !old.Object.GetDeclaredCordon() && (given.keepsCordon || object.GetDeclaredCordon()) {
		view.SetCordon(object, true)
	}
	view.SetNodeStatus(object, old.Lost() && object.GetTtl() != nil, status.GetOperatorLabels(), status.GetOperatorTaints())

	var overrides []override
	object.Labels, object.Taints = writableCopy(object.GetLabels()), slices.Clone(object.GetTaints())
	for _, key := range status.GetOperatorLabels() {
		kept := old.Object.GetLabels()[key]
		if value, declared := object.GetLabels()[key]; !declared || value != kept {
			overrides = append(overrides, override{fmt.Sprintf("labels[%q]", key), "label", key + "=" + kept, declared})
			object.Labels[key] = kept
		}
	}
	for _, kept := range old.Object.GetTaints() {
		at := slices.IndexFunc(object.GetTaints(), namedBy(kept))
		if !slices.Contains(status.GetOperatorTaints(), taintID(kept)) || at >= 0 && proto.Equal(object.GetTaints()[at], kept) {
			continue
		}
		overrides = append(overrides, override{"taints", "taint", taintID(kept), at >= 0})
		object.Taints = withTaint(object.GetTaints(), kept)
	}
	n, err := placement.CompileNode(object)
	return n, overrides, err
}

// restored returns a saved copy of a node that does not exist, with what an operator had
// set still the operator's.
func (given givenNode) restored() (*placement.Node, error) {
	object := view.EditableNode(given.Node)
	view.SetNodeStatus(object, false, given.status.GetOperatorLabels(), given.status.GetOperatorTaints())
	markAsOperators(object, nil)
	return placement.CompileNode(object)
}

// writableCopy is maps.Clone, but never nil.
func writableCopy(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return maps.Clone(m)
}

// withTaint puts a taint in a list, in place of any with its key and effect.
func withTaint(taints []*v1.Taint, added *v1.Taint) []*v1.Taint {
	if at := slices.IndexFunc(taints, namedBy(added)); at >= 0 {
		taints[at] = added
		return taints
	}
	return append(taints, added)
}

// putNodes adds the nodes of an Apply to an edit.
func (w *Writer) putNodes(nodes []givenNode, e *edit, c *conditions, warnings *view.Warnings) error {
	for i, given := range nodes {
		old := w.state.Node(given.Name())
		var err error
		if given.Node, err = given.besideAgent(old); err != nil {
			return err
		}
		n, overrides, err := given.over(old)
		if old == nil && !w.state.AtFirstLevel() && given.status != nil {
			n, err = given.restored()
		}
		if err != nil {
			return err
		}
		if old != nil && given.status.GetRevision() == old.Revision && n.Object.GetCordoned() && !given.Object.GetCordoned() {
			return request.Refuse(v1.ErrorReason_ERROR_REASON_INVALID, fmt.Sprintf("nodes[%d].cordoned", i),
				"leaving this out keeps the cordon; write cordoned: false, or use schedctl node uncordon")
		}
		for _, o := range overrides {
			field := fmt.Sprintf("nodes[%d].%s", i, o.field)
			// A copy of this very revision had it, so somebody means to change it.
			if given.status.GetRevision() == old.Revision {
				return request.Refuse(v1.ErrorReason_ERROR_REASON_INVALID, field,
					"an operator set the %s %s, and applying cannot change it; use schedctl node %[1]s", o.kind, o.name)
			}
			if o.declared {
				warnings.Add(field, func() string {
					return fmt.Sprintf("the node keeps the %s %s, which an operator set; to change it, use schedctl node %[1]s", o.kind, o.name)
				})
			}
		}
		if w.mustKeepTTL(old, n) {
			warnings.Add(fmt.Sprintf("nodes[%d].ttl", i), func() string {
				return fmt.Sprintf("the node keeps its ttl of %v, which an exclusive task may be counting on; "+
					"apply it again once that has stopped", old.Object.GetTtl().AsDuration())
			})
			object := view.EditableNode(n)
			object.Ttl = old.Object.GetTtl()
			if n, err = placement.CompileNode(object); err != nil {
				return err
			}
		}
		change := e.putNode(w.tx, n)
		if change.GetAction() == v1.Change_ACTION_UPDATED {
			c.check(revisionField("nodes", i), given.status.GetRevision(), old.Revision)
		}
		if kept := describeOverrides(overrides); kept != "" {
			addDetail(change, kept)
		}
	}
	return nil
}

// mustKeepTTL reports whether a node would lose some of the ttl that its exclusive tasks have. An agent
// that is cut off goes by the one that it knew, and the node must not be lost before that has run out.
// With no ttl it could be given any short one next.
func (w *Writer) mustKeepTTL(old, next *placement.Node) bool {
	return old != nil && !old.Lost() && next.Object.GetTtl().AsDuration() < old.Object.GetTtl().AsDuration() &&
		slices.ContainsFunc(w.state.Tasks.On(old.Name()), func(t *placement.Task) bool { return t.Spec.Exclusive() && t.Started && !t.Ended() })
}

func describeOverrides(overrides []override) string {
	if overrides == nil {
		return ""
	}
	names := make([]string, len(overrides))
	for i, o := range overrides {
		names[i] = o.kind + " " + o.name
	}
	return "kept the operator's " + view.ListSome(names)
}

// markAsOperators records in an updated node which labels and taints an operator has
// set, now or before.
func markAsOperators(n *v1.Node, r *v1.UpdateNodesRequest) {
	labels := slices.AppendSeq(slices.Clone(n.GetStatus().GetOperatorLabels()), maps.Keys(r.GetSetLabels()))
	labels = slices.DeleteFunc(labels, func(key string) bool {
		_, has := n.GetLabels()[key]
		return !has
	})
	var taints []string
	for _, t := range n.GetTaints() {
		if slices.Contains(n.GetStatus().GetOperatorTaints(), taintID(t)) || slices.ContainsFunc(r.GetAddTaints(), namedBy(t)) {
			taints = append(taints, taintID(t))
		}
	}
	slices.Sort(labels)
	slices.Sort(taints)
	view.SetNodeStatus(n, n.GetStatus().GetLost(), slices.Compact(labels), taints)
}
