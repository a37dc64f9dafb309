package kubernetes

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// templateHash is the label by which a Deployment tells its ReplicaSets apart. It
// also ends their names.
const templateHash = "pod-template-hash"

type ownerReference struct {
	source
	APIVersion string `k8s:"apiVersion"`
	Kind       string `k8s:"kind"`
	Name       string `k8s:"name"`
	Controller bool   `k8s:"controller"`
}

func (ownerReference) unread() []string { return []string{"uid", "blockOwnerDeletion"} }

type ownerID struct{ kind, namespace, name string }

// controller returns the object's controller, or an empty one unless that is a workload.
// A static pod's is its Node.
func (m metadata) controller() ownerReference {
	for _, ref := range m.OwnerReferences {
		if ref.Controller && isBuiltIn(ref.APIVersion) && slices.Contains(workloadKinds, ref.Kind) {
			return ref
		}
	}
	return ownerReference{}
}

// imply adds a workload that is not in the input, at the place of what it owns.
func (im *Importer) imply(id ownerID, owned document.Origin) *workload {
	if id.name == "" {
		owned.Errorf(owned.Line(""), "metadata.ownerReferences: the %s that owns it has no name", id.kind)
	}
	w := &workload{ownerID: id, origin: document.NewOrigin(owned.About(id.kind, id.name), owned.Line("")), implied: true}
	w.rollout, w.read = defaultRollout(id.kind, ""), func() *workloadManifest { return &workloadManifest{} }
	im.workloads, im.owners[id] = append(im.workloads, w), w
	return w
}

// deploymentOf returns the Deployment that a ReplicaSet is a revision of, if any.
func (w *workload) deploymentOf() (id ownerID, ok bool) {
	ref := w.meta.controller
	return ownerID{kindDeployment, w.namespace, ref.name}, w.kind == kindReplicaSet && ref.kind == kindDeployment
}

// foldReplicaSets leaves one group for a Deployment and its ReplicaSets. If the
// Deployment is not in the input, they stand for it, with the newest template.
func (im *Importer) foldReplicaSets() {
	for _, set := range im.workloads {
		id, ok := set.deploymentOf()
		if !ok || set.idle {
			continue
		}
		set.idle = true
		d := im.owners[id]
		if d == nil {
			d = im.imply(id, set.origin)
		}
		if !d.implied {
			continue
		}
		d.replicas += set.replicas
		if set.meta.created >= d.meta.created {
			d.origin = document.NewOrigin(set.origin.Scope, set.origin.Line(""))
			d.meta, d.read, d.selector = set.meta, set.read, withoutKey(set.selector, templateHash)
		}
	}
}

// ownerOf returns the workload whose group a pod belongs in, or nil.
func (im *Importer) ownerOf(p *knownPod) *workload {
	if im.options.InferGroups && p.static {
		if w := im.owners[p.staticOwner()]; w != nil {
			return w
		}
		return im.imply(p.staticOwner(), p.origin)
	}
	id, ok := im.workloadOf(p)
	switch w := im.owners[id]; {
	case !ok:
		return nil
	// Other controllers replace a pod as soon as it starts to terminate.
	case p.meta.deleting && id.kind != kindStatefulSet && id.kind != kindDaemonSet:
		return nil
	case w == nil && im.options.InferGroups:
		return im.imply(id, p.origin)
	case w == nil || w.idle:
		return nil
	default:
		return w
	}
}

// workloadOf names a pod's controller, or the Deployment above that.
func (im *Importer) workloadOf(p *knownPod) (id ownerID, ok bool) {
	ref := p.meta.controller
	id = ownerID{ref.kind, p.namespace, ref.name}
	if set := im.owners[id]; set != nil {
		if deployment, ok := set.deploymentOf(); ok {
			id = deployment
		}
	} else if name, ok := strings.CutSuffix(ref.name, "-"+p.revision); ok && ref.kind == kindReplicaSet {
		id = ownerID{kindDeployment, p.namespace, name}
	}
	return id, ref.kind != ""
}
