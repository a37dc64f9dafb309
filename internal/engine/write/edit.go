package write

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An edit is a request's changes to nodes, profiles and namespaces. They are gathered before
// any is made, so that their effect on placed pods is judged on the joint result.
type edit struct {
	changes []*v1.Change
	steps   []func()
	// affected is the pods that may break a rule after the steps.
	affected []*placement.Pod
}

// run makes the changes. Call what it returns once the pods that will move have.
func (e *edit) run(w *Writer, warnings *view.Warnings) (warnOfDrift func()) {
	warnOfDrift = warnings.WatchDrift(w.explainer, e.affected)
	for _, step := range e.steps {
		step()
	}
	return warnOfDrift
}

// finishEdit runs an edit that is the last step of its request, and all that follows from it.
func (w *Writer) finishEdit(e *edit, warnings *view.Warnings) {
	warnOfDrift := e.run(w, warnings)
	w.loop.Run(reconcile.AnyPriority)
	warnOfDrift()
}

// labelsInUse refuses to take from a namespace a label that a rule compares with,
// since that would switch the rule off.
func labelsInUse(s *placement.State, field, name string, kept map[string]string) error {
	if user, label := userOfLabels(s, name, kept); user != "" {
		return request.Refuse(v1.ErrorReason_ERROR_REASON_IN_USE, field,
			"a rule of %s compares with the label %q of namespace %q; keep the label, or change the rule first", user, label, name)
	}
	return nil
}

// userOfLabels names a pod or group with a rule that compares with a label of a namespace that is not kept, if there is one.
func userOfLabels(s *placement.State, namespace string, kept map[string]string) (user, label string) {
	for _, label := range missingKeys(s.NamespaceLabels(namespace), kept) {
		switch o := s.Pods.UsingNamespaceLabel(namespace, label).(type) {
		case *placement.Group:
			return "group " + o.Name, label
		case *placement.Pod:
			return "pod " + o.Name, label
		}
	}
	return "", ""
}

// putNamespace and putProfile report whether they change an object that exists.
func (e *edit) putNamespace(tx *placement.Tx, n *v1.Namespace) (updates bool) {
	old := tx.State.Namespace(n.GetName())
	same := old != nil && proto.Equal(old.Object, n)
	change := putChange(view.KindNamespace, n.GetName(), old != nil, same)
	if old != nil {
		if gone := missingKeys(old.Object.GetQuota(), n.GetQuota()); len(gone) > 0 {
			change.Detail = "removed quota " + view.ListSome(gone)
		}
	}
	e.changes = append(e.changes, change)
	if !same {
		e.affectNamespace(tx, n.GetName())
		e.steps = append(e.steps, func() { tx.PutNamespace(n) })
	}
	return old != nil && !same
}

func (e *edit) deleteNamespace(tx *placement.Tx, n *placement.Namespace) {
	e.affectNamespace(tx, n.Object.GetName())
	e.steps = append(e.steps, func() { tx.DeleteNamespace(n) })
}

func (e *edit) affectNamespace(tx *placement.Tx, name string) {
	e.affected = slices.AppendSeq(e.affected, tx.State.Pods.Select(selector.Everything().InNamespace(name), placement.Placed))
}

func (e *edit) putProfile(tx *placement.Tx, p *placement.Profile) (updates bool) {
	name := p.Object.GetName()
	old := tx.State.Profile(name)
	same := old != nil && proto.Equal(old.Object, p.Object)
	e.changes = append(e.changes, putChange(view.KindProfile, name, old != nil, same))
	if same {
		return false
	}
	if p.Restricts() {
		e.affected = append(e.affected, tx.State.Pods.OfProfile(name)...)
	}
	e.steps = append(e.steps, func() { tx.PutProfile(*p) })
	return old != nil
}

func (e *edit) putNode(tx *placement.Tx, n *placement.Node) *v1.Change {
	old := tx.State.Node(n.Name())
	// The labels are what mostly differs, and far quicker to compare.
	same := old != nil && maps.Equal(old.Object.GetLabels(), n.Object.GetLabels()) && proto.Equal(old.Object, n.Object)
	change := putChange(view.KindNode, n.Name(), old != nil, same)
	e.changes = append(e.changes, change)
	if !same {
		if old != nil {
			change.Detail = describeRemovals(old.Object, n.Object)
		}
		e.affected = tx.State.Scheduler.AppendEndangered(e.affected, n)
		e.steps = append(e.steps, func() { tx.PutNode(*n) })
	}
	return change
}

// describeRemovals makes it plain that applying a node replaces it.
func describeRemovals(before, after *v1.Node) string {
	var parts []string
	note := func(what string, gone []string) {
		if len(gone) > 0 {
			parts = append(parts, what+" "+view.ListSome(gone))
		}
	}
	note("labels", missingKeys(before.GetLabels(), after.GetLabels()))
	note("capacity", missingKeys(before.GetCapacity(), after.GetCapacity()))
	note("taints", missingKeys(taintKeys(before), taintKeys(after)))
	if before.GetTtl() != nil && after.GetTtl() == nil {
		parts = append(parts, "ttl")
	}
	if parts == nil {
		return ""
	}
	return "removed " + strings.Join(parts, "; ")
}

func missingKeys(before, after map[string]string) (keys []string) {
	for key := range before {
		if _, kept := after[key]; !kept {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func taintKeys(n *v1.Node) map[string]string {
	keys := map[string]string{}
	for _, t := range n.GetTaints() {
		keys[t.GetKey()] = ""
	}
	return keys
}

func addDetail(c *v1.Change, detail string) {
	c.Detail = strings.TrimPrefix(c.GetDetail()+"; "+detail, "; ")
}

func putChange(kind, name string, existed, same bool) *v1.Change {
	change := &v1.Change{Kind: kind, Name: name, Action: v1.Change_ACTION_CREATED}
	if same {
		change.Action = v1.Change_ACTION_UNCHANGED
	} else if existed {
		change.Action = v1.Change_ACTION_UPDATED
	}
	return change
}

func deleteChange(kind, namespace, name string, existed bool) *v1.Change {
	change := &v1.Change{Kind: kind, Namespace: namespace, Name: name, Action: v1.Change_ACTION_UNCHANGED}
	if existed {
		change.Action = v1.Change_ACTION_DELETED
	}
	return change
}
