package engine

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) delete(r *v1.DeleteRequest) *Op {
	p.podRefs(p.Field("pods"), r.GetPods())
	seen := validate.Unique{}
	for i, ref := range r.GetGroups() {
		groupRef(p.Field("groups").Index(i), ref)
		seen.Check(p.Field("groups"), i, namespaceOf(ref)+"/"+ref.GetName())
	}
	p.names(p.Field("nodes"), r.GetNodes())
	p.names(p.Field("profiles"), r.GetProfiles())
	p.names(p.Field("namespaces"), r.GetNamespaces())
	return writing(func(b *Batch) (*v1.DeleteResponse, error) { return b.delete(r) })
}

func (b *Batch) delete(r *v1.DeleteRequest) (*v1.DeleteResponse, error) {
	tx := b.tx
	pods, err := findPods(tx.State, "pods", r.GetPods())
	if err != nil {
		return nil, err
	}
	var e edit
	for i, ref := range r.GetPods() {
		e.changes = append(e.changes, deleteChange(kindPod, namespaceOf(ref), ref.GetName(), pods[i] != nil))
		if pods[i] != nil {
			tx.DeletePod(pods[i])
		}
	}

	for i, ref := range r.GetGroups() {
		g := tx.State.Group(namespaceOf(ref), ref.GetName())
		if g != nil && !g.Deleting {
			if err := checkRevision(fmt.Sprintf("groups[%d].revision", i), ref.GetRevision(), g.Revision); err != nil {
				return nil, err
			}
		}
		e.changes = append(e.changes, deleteChange(kindGroup, namespaceOf(ref), ref.GetName(), g != nil))
		if g != nil {
			b.deleteGroup(g)
		}
	}

	var inUse []apierror.Violation
	refuse := func(list string, i int, why string) {
		if why != "" {
			inUse = append(inUse, apierror.Violation{Field: fmt.Sprintf("%s[%d]", list, i), Description: why})
		}
	}
	returning := map[string][]*placement.Pod{}
	for _, p := range tx.State.Members.Returning(among(r.GetNodes())) {
		returning[p.Pin] = append(returning[p.Pin], p)
	}
	for i, name := range r.GetNodes() {
		n := tx.State.Node(name)
		if e.changes = append(e.changes, deleteChange(kindNode, "", name, n != nil)); n != nil {
			refuse("nodes", i, b.deleteNode(n, returning[name]))
		}
	}
	for i, name := range r.GetProfiles() {
		profile := tx.State.Profile(name)
		stored := profile != nil && !profile.Builtin()
		if e.changes = append(e.changes, deleteChange(kindProfile, "", name, stored)); stored {
			refuse("profiles", i, b.deleteProfile(profile))
		}
	}
	if inUse != nil {
		return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_IN_USE, inUse...)
	}

	for i, name := range r.GetNamespaces() {
		if err := labelsInUse(tx.State, fmt.Sprintf("namespaces[%d]", i), name, nil); err != nil {
			return nil, err
		}
		n := tx.State.Namespace(name)
		e.changes = append(e.changes, deleteChange(kindNamespace, "", name, n != nil))
		if n != nil {
			e.exposeNamespace(tx, name)
			e.steps = append(e.steps, func() { tx.DeleteNamespace(n) })
		}
	}
	var w warnings
	warnOfDrift, err := e.run(b, &w)
	if err != nil {
		return nil, err
	}
	b.advance(anyPriority)
	warnOfDrift()
	return &v1.DeleteResponse{Changes: e.changes, Warnings: w.list()}, nil
}

// deleteNode queues the node's pods and deletes it, or says why it cannot. The pods
// that wait to return to it have their data there, and count as its own.
func (b *Batch) deleteNode(n *placement.Node, returning []*placement.Pod) (whyNot string) {
	pods := b.state.Nodes.PodsOn(n.Name())
	if fixed := slices.DeleteFunc(slices.Concat(pods, returning), b.movable); len(fixed) > 0 {
		return fmt.Sprintf("node %q holds %s that schedd may not move; release them first", n.Name(), countPods(fixed))
	}
	for _, p := range pods {
		b.unplace(p)
	}
	b.tx.DeleteNode(n)
	return ""
}

// deleteProfile deletes a profile, or says why it cannot.
func (b *Batch) deleteProfile(profile *placement.Profile) (whyNot string) {
	// The built-in default takes over from a deleted one, so that is never in use.
	if name := profile.Object.GetName(); name != model.DefaultProfile {
		for g := range b.state.Groups("", "") {
			if g.Spec.Profile() == name {
				return fmt.Sprintf("profile %q is used by group %s; delete or change it first", name, qualified(g.Namespace, g.Name))
			}
		}
		if users := b.state.Pods.OfProfile(name); len(users) > 0 {
			return fmt.Sprintf("profile %q is used by %s; release them first", name, countPods(users))
		}
	}
	b.tx.DeleteProfile(profile)
	return ""
}

// countPods reads like "5 pods (a, b, c, ...)".
func countPods(pods []*placement.Pod) string {
	names := make([]string, len(pods))
	for i, p := range pods {
		names[i] = qualified(p.Namespace, p.Name)
	}
	return fmt.Sprintf("%s (%s)", plural(len(pods), "pod"), prose.ListSome(names, namesShown))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
