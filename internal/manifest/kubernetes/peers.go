package kubernetes

import (
	"slices"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
)

// peerOwners are the controllers whose selector kube-scheduler spreads by. The
// pods of a Deployment are owned by its ReplicaSets.
var peerOwners = []string{"ReplicationController", "ReplicaSet", "StatefulSet"}

type ownerReference struct {
	source
	APIVersion string `k8s:"apiVersion"`
	Kind       string `k8s:"kind"`
	Name       string `k8s:"name"`
	Controller bool   `k8s:"controller"`
}

func (ownerReference) unread() []string { return []string{"uid", "blockOwnerDeletion"} }

type ownerID struct{ kind, namespace, name string }

// A selectorSpec is the spec of a Service or a controller.
type selectorSpec[Selector any] struct {
	source
	Selector Selector `k8s:"selector"`
}

func (selectorSpec[_]) unread() []string { return nil }

type service struct {
	namespace string
	terms     labelTerms
}

func (im *Importer) service(o object) []document.Object {
	in := decode[manifest[selectorSpec[stringMap], ignored]](o.Scope, o.root, "")
	if terms := in.Spec.Selector.equalities(ownLabels); len(terms) > 0 {
		im.services = append(im.services, service{im.namespaceOf(in.Metadata), terms})
	}
	return nil
}

func (im *Importer) owner(o object) []document.Object {
	in := decode[manifest[selectorSpec[labelSelector], ignored]](o.Scope, o.root, "")
	im.addOwner(o, in.Metadata, in.Spec.Selector.terms(ownLabels))
	return nil
}

func (im *Importer) replicationController(o object) []document.Object {
	in := decode[manifest[selectorSpec[stringMap], ignored]](o.Scope, o.root, "")
	selected := in.Spec.Selector
	if labels := in.Spec.node.Get("template").Get("metadata").Get("labels"); len(selected.entries) == 0 && labels != nil {
		selected = *decode[stringMap](o.Scope, labels, "spec.template.metadata.labels")
	}
	im.addOwner(o, in.Metadata, selected.equalities(ownLabels))
	return nil
}

func (im *Importer) addOwner(o object, meta metadata, terms labelTerms) {
	im.owners[ownerID{o.kind, im.namespaceOf(meta), meta.Name}] = terms
	o.Warnf(o.root.Line, "the pods of a %s are not placed yet; it only gives peers to the Pods that it owns", o.kind)
}

// A serviceIndex files each service under one label that its pods must have.
type serviceIndex map[scopedLabel][]labelTerms

type scopedLabel struct{ namespace, key, value string }

// indexServices files by the rarest label, so that a pod meets few services even
// where thousands share one such as component=server.
func indexServices(services []service) serviceIndex {
	label := func(s service, t selector.Term) scopedLabel { return scopedLabel{s.namespace, t.Key, t.Values[0]} }
	uses := map[scopedLabel]int{}
	for _, s := range services {
		for _, term := range s.terms {
			uses[label(s, term)]++
		}
	}
	index, seen := serviceIndex{}, map[[2]string]bool{}
	for _, s := range services {
		if id := [2]string{s.namespace, s.terms.String()}; !seen[id] {
			seen[id] = true
			rarest := label(s, slices.MinFunc(s.terms, func(a, b selector.Term) int { return uses[label(s, a)] - uses[label(s, b)] }))
			index[rarest] = append(index[rarest], s.terms)
		}
	}
	return index
}

// setPeers gives the pod the selector of kube-scheduler's default constraints:
// that of its controller and those of all the Services that select it.
func (im *Importer) setPeers(p unfinishedPod, services serviceIndex) {
	var peers labelTerms
	labels := &selector.Labels{Own: p.out.GetLabels()}
	for key, value := range labels.Own {
		for _, terms := range services[scopedLabel{p.namespace, key, value}] {
			if terms.Matches(labels) {
				peers = append(peers, terms...)
			}
		}
	}
	for _, ref := range p.meta.OwnerReferences {
		if !ref.Controller || !slices.Contains(peerOwners, ref.Kind) || !isBuiltIn(ref.APIVersion) {
			continue
		}
		terms, ok := im.owners[ownerID{ref.Kind, p.namespace, ref.Name}]
		if !ok && !p.bound && len(p.in.Spreads) == 0 {
			ref.warnf("name", "its %s is not in the input, so default spreads do not use that selector; add it with another -f", ref.Kind)
		}
		peers = append(peers, terms...)
	}
	if len(peers) > 0 {
		p.out.Peers = peers.String()
	}
}
