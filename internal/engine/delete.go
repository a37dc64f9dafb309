package engine

import (
	"fmt"
	"strings"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) delete(r *v1.DeleteRequest) *Op {
	p.podRefs(p.Field("pods"), r.GetPods())
	for i := range r.GetGroups() {
		p.Field("groups").Index(i).Unsupported(true)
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

	var inUse []apierror.Violation
	for i, name := range r.GetNodes() {
		n := tx.Node(name)
		e.changes = append(e.changes, deleteChange(kindNode, "", name, n != nil))
		if held := tx.PodsOn(name); len(held) > 0 {
			inUse = append(inUse, apierror.Violation{
				Field:       fmt.Sprintf("nodes[%d]", i),
				Description: fmt.Sprintf("node %q holds %s; release them first", name, countPods(held)),
			})
		} else if n != nil {
			tx.DeleteNode(n)
		}
	}
	for i, name := range r.GetProfiles() {
		profile := tx.Profile(name)
		stored := profile != nil && !profile.Builtin()
		e.changes = append(e.changes, deleteChange(kindProfile, "", name, stored))
		if !stored {
			continue
		}
		if name != placement.DefaultProfile {
			if users := tx.PodsOfProfile(name); len(users) > 0 {
				inUse = append(inUse, apierror.Violation{
					Field:       fmt.Sprintf("profiles[%d]", i),
					Description: fmt.Sprintf("profile %q is used by %s; release them first", name, countPods(users)),
				})
				continue
			}
		}
		tx.DeleteProfile(profile)
	}
	if inUse != nil {
		return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_IN_USE, inUse...)
	}

	for _, name := range r.GetNamespaces() {
		n := tx.Namespace(name)
		e.changes = append(e.changes, deleteChange(kindNamespace, "", name, n != nil))
		if n != nil {
			e.exposeNamespace(tx, name)
			e.steps = append(e.steps, func() { tx.DeleteNamespace(n) })
		}
	}
	var w warnings
	e.run(tx, &w)
	return &v1.DeleteResponse{Changes: e.changes, Warnings: w.list()}, nil
}

// countPods reads like "5 pods (a, b, c, ...)".
func countPods(pods []*placement.Pod) string {
	const shown = 3
	var names []string
	for _, p := range pods[:min(len(pods), shown)] {
		names = append(names, qualified(p.Namespace, p.Name))
	}
	if len(pods) > shown {
		names = append(names, "...")
	}
	if len(pods) == 1 {
		return "1 pod (" + names[0] + ")"
	}
	return fmt.Sprintf("%d pods (%s)", len(pods), strings.Join(names, ", "))
}
