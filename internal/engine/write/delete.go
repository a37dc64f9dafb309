package write

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func deleteCall(c *request.Compiler, r *v1.DeleteRequest) Op {
	request.Refs(c.Field("pods"), r.GetPods())
	request.Refs(c.Field("groups"), r.GetGroups())
	c.Names(c.Field("nodes"), r.GetNodes())
	c.Names(c.Field("profiles"), r.GetProfiles())
	c.Names(c.Field("namespaces"), r.GetNamespaces())
	wanted := deleteCondition(c, r)
	return newOp(func(w *Writer) (*v1.DeleteResponse, error) {
		if err := checkMatching(w.state, r, wanted); err != nil {
			return nil, err
		}
		return w.delete(r)
	})
}

func (w *Writer) delete(r *v1.DeleteRequest) (*v1.DeleteResponse, error) {
	pods, err := request.FindPods(w.state, "pods", r.GetPods())
	if err != nil {
		return nil, err
	}
	var e edit
	for i, ref := range r.GetPods() {
		e.changes = append(e.changes, deleteChange(view.KindPod, request.NamespaceOf(ref), ref.GetName(), pods[i] != nil))
		if pods[i] != nil {
			w.gate.Remove(pods[i], disrupt.Released)
		}
	}

	for i, ref := range r.GetGroups() {
		g := w.state.Group(request.NamespaceOf(ref), ref.GetName())
		if g != nil && !g.Deleting {
			if err := checkRevision(fmt.Sprintf("groups[%d].revision", i), ref.GetRevision(), g.EditRevision()); err != nil {
				return nil, err
			}
		}
		e.changes = append(e.changes, deleteChange(view.KindGroup, request.NamespaceOf(ref), ref.GetName(), g != nil))
		if g != nil {
			w.loop.Groups.Delete(g)
		}
	}

	var inUse validate.Report
	returning := w.returningTo(r.GetNodes())
	for i, name := range r.GetNodes() {
		n := w.state.Node(name)
		if e.changes = append(e.changes, deleteChange(view.KindNode, "", name, n != nil)); n != nil {
			w.deleteNode(inUse.Field("nodes").Index(i), n, returning[name])
		}
	}
	for i, name := range r.GetProfiles() {
		profile := w.state.Profile(name)
		stored := profile != nil && !profile.Builtin()
		if e.changes = append(e.changes, deleteChange(view.KindProfile, "", name, stored)); stored {
			w.deleteProfile(inUse.Field("profiles").Index(i), profile)
		}
	}
	if err := inUse.ErrAs(v1.ErrorReason_ERROR_REASON_IN_USE); err != nil {
		return nil, err
	}

	for i, name := range r.GetNamespaces() {
		if err := labelsInUse(w.state, fmt.Sprintf("namespaces[%d]", i), name, nil); err != nil {
			return nil, err
		}
		n := w.state.Namespace(name)
		e.changes = append(e.changes, deleteChange(view.KindNamespace, "", name, n != nil))
		if n != nil {
			e.deleteNamespace(w.tx, n)
		}
	}
	var warnings view.Warnings
	w.finishEdit(&e, &warnings)
	return &v1.DeleteResponse{Changes: e.changes, Warnings: warnings.List()}, nil
}

// returningTo returns, by node, the sticky pods that wait for some nodes.
func (w *Writer) returningTo(nodes []string) map[string][]*placement.Pod {
	returning := map[string][]*placement.Pod{}
	for _, p := range w.state.Members.Returning(among(nodes)) {
		returning[p.Pin] = append(returning[p.Pin], p)
	}
	return returning
}

// deleteNode queues the node's pods and deletes it, or fails its field. The pods
// that wait to return to it have their data there, and count as its own.
func (w *Writer) deleteNode(f validate.Field, n *placement.Node, returning []*placement.Pod) {
	pods := w.state.Nodes.PodsOn(n.Name())
	movable := func(p *placement.Pod) bool { return disrupt.Allows(w.state, p, disrupt.NodeDeleted) }
	if fixed := slices.DeleteFunc(slices.Concat(pods, returning), movable); len(fixed) > 0 {
		f.Fail("node %q holds %s that schedd may not move; release them first", n.Name(), w.countPods(fixed))
		return
	}
	for _, t := range w.state.Tasks.On(n.Name()) {
		// Ending an earlier one may have rewritten it.
		w.gate.EndTask(w.state.Tasks.WithID(t.Namespace, t.Name, t.ID), storagev1.Cause_CAUSE_NODE_DELETED)
	}
	for _, p := range pods {
		w.gate.Requeue(p, disrupt.NodeDeleted)
	}
	w.tx.DeleteNode(n)
}

// deleteProfile deletes a profile, or fails its field.
func (w *Writer) deleteProfile(f validate.Field, profile *placement.Profile) {
	if user, advice := w.userOfProfile(profile); user != "" {
		f.Fail("profile %q is used by %s; %s", profile.Object.GetName(), user, advice)
	} else {
		w.tx.DeleteProfile(profile)
	}
}

// userOfProfile names what keeps a profile from being deleted, if anything, and says what to do about it.
func (w *Writer) userOfProfile(profile *placement.Profile) (user, advice string) {
	// The built-in default takes over from a deleted one, so that is never in use.
	name := profile.Object.GetName()
	if name == model.DefaultProfile {
		return "", ""
	}
	for g := range w.state.Groups("", "") {
		if g.Spec.Profile() == name {
			return "group " + view.Qualified(g.Namespace, g.Name), "delete or change it first"
		}
		if good := reconcile.LastGoodVersion(g); good != nil && g.Progress.GetRolling() {
			if spec, err := w.state.Pods.SpecOf(good.GetSpec()); err == nil && spec.Profile() == name {
				return "the version that group " + view.Qualified(g.Namespace, g.Name) + " would roll back to", "wait until its rollout has ended"
			}
		}
	}
	if users := w.state.Pods.OfProfile(name); len(users) > 0 {
		return w.countPods(users), "release them first"
	}
	return "", ""
}

// countPods reads like "5 pods (a, b, c, ...)".
func (w *Writer) countPods(pods []*placement.Pod) string {
	var names []string
	// One more than are shown tells that there are more.
	for first := placement.NewAgenda(w.state.Work, pods, placement.ComparePods); first.Len() > 0 && len(names) <= placement.MaxExamples; {
		p := first.Next()
		names = append(names, view.Qualified(p.Namespace, p.Name))
	}
	return fmt.Sprintf("%s (%s)", view.Plural(len(pods), "pod"), view.ListSome(names))
}
