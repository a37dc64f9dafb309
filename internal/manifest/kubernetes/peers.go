package kubernetes

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
)

// peerOwners are the controllers whose selector kube-scheduler spreads by. The
// pods of a Deployment are owned by its ReplicaSets.
var peerOwners = []string{kindReplicationController, kindReplicaSet, kindStatefulSet}

type serviceSpec struct {
	source
	Selector stringMap `k8s:"selector"`
}

func (serviceSpec) unread() []string { return nil }

type service struct {
	namespace string
	terms     labelTerms
}

func (im *Importer) service(o object) {
	in := decode[manifest[serviceSpec, ignored]](o.Scope, o.root, "")
	if terms := in.Spec.Selector.equalities(ownLabels); len(terms) > 0 {
		im.services = append(im.services, service{im.namespaceOf(in.Metadata), terms})
	}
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

// selecting returns the terms of all the Services that select a pod.
func (index serviceIndex) selecting(namespace string, labels map[string]string) (all labelTerms) {
	for key, value := range labels {
		for _, terms := range index[scopedLabel{namespace, key, value}] {
			if terms.Matches(&selector.Labels{Own: labels}) {
				all = append(all, terms...)
			}
		}
	}
	return all
}

// setPeers gives the pod the selector of kube-scheduler's default constraints:
// that of its controller and those of all the Services that select it. The pod
// is to join the group of owner, which may be nil.
func (im *Importer) setPeers(p unfinishedPod, owner *workload, services serviceIndex) {
	peers := services.selecting(p.namespace, p.out.GetLabels())
	if ref, _ := p.meta.controller(); slices.Contains(peerOwners, ref.Kind) {
		if w := cmp.Or(im.owners[ownerID{ref.Kind, p.namespace, ref.Name}], owner); w != nil {
			peers = append(peers, w.selector...)
		} else if !p.bound && len(p.in.Spreads) == 0 {
			ref.warnf("name", "its %s is not in the input, so default spreads do not use that selector; add it with another -f", ref.Kind)
		}
	}
	if len(peers) > 0 {
		p.out.Peers = peers.String()
	}
}
