package kubernetes

import (
	"cmp"
	"slices"
)

// peerOwners are the controllers whose selector kube-scheduler spreads by. The
// pods of a Deployment are owned by its ReplicaSets.
var peerOwners = []string{kindReplicationController, kindReplicaSet, kindStatefulSet}

type serviceSpec struct {
	source
	Selector stringMap `k8s:"selector"`
}

func (serviceSpec) unread() []string { return nil }

func (im *Importer) service(o object) {
	in := decode[manifest[serviceSpec, ignored]](o.Scope, o.root, "")
	if terms := in.Spec.Selector.equalities(ownLabels); len(terms) > 0 {
		im.services = append(im.services, podSelector{im.namespaceOf(in.Metadata), terms})
	}
}

type serviceIndex struct{ selectorIndex }

// indexServices keeps one of the Services that select alike.
func indexServices(services []podSelector) serviceIndex {
	seen := map[[2]string]bool{}
	return serviceIndex{indexSelectors(slices.DeleteFunc(slices.Clone(services), func(s podSelector) bool {
		id := [2]string{s.namespace, s.terms.String()}
		repeated := seen[id]
		seen[id] = true
		return repeated
	}))}
}

// selecting returns the terms of all the Services that select a pod.
func (index serviceIndex) selecting(namespace string, labels map[string]string) (all labelTerms) {
	for _, i := range index.matching(namespace, labels) {
		all = append(all, index.selectors[i].terms...)
	}
	return all
}

// setPeers gives the pod the selector of kube-scheduler's default constraints:
// that of its controller and those of all the Services that select it. The pod
// is to join the group of owner, which may be nil.
func (im *Importer) setPeers(t template, owner *workload) {
	peers := im.serviceIndex.selecting(t.namespace, t.out.GetLabels())
	if ref := t.meta.controller(); slices.Contains(peerOwners, ref.Kind) {
		if w := cmp.Or(im.owners[ownerID{ref.Kind, t.namespace, ref.Name}], owner); w != nil {
			peers = append(peers, w.selector...)
		} else if !t.bound && len(t.in.Spreads) == 0 {
			ref.warnf("name", "its %s is not in the input, so default spreads do not use that selector; add it with another -f", ref.Kind)
		}
	}
	if len(peers) > 0 {
		t.out.Peers = peers.String()
	}
}
