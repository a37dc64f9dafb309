package kubernetes

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// kindStatic is the kind of the workload that is inferred for the static pods of
// one name. Kubernetes has no such object.
const kindStatic = "StaticPod"

// ownedByNode reports whether a pod mirrors one that a kubelet runs from a file.
func (m metadata) ownedByNode() bool {
	return slices.ContainsFunc(m.OwnerReferences, func(ref ownerReference) bool {
		return ref.Kind == "Node" && isBuiltIn(ref.APIVersion)
	})
}

// tieToNode says of a static pod what its kubelet does: it runs there and nowhere
// else, whatever the taints.
func (t template) tieToNode() {
	t.out.Nodes = labelTerms{mustTerm(selector.Name, selector.In, t.in.NodeName)}.String()
	t.out.Tolerations = []*v1.Toleration{{Operator: v1.Toleration_Exists}}
}

// staticOwner names a static pod's workload. The kubelet adds its node's name to
// the name in the file.
func (p *knownPod) staticOwner() ownerID {
	return ownerID{kindStatic, p.namespace, strings.TrimSuffix(p.message.GetName(), "-"+p.message.GetNode())}
}

// onlyWherePodsAre asks for a pod on each node that has one, so that it goes with
// its node and no other node gets one.
func (w *workload) onlyWherePodsAre() *v1.Each {
	var names []string
	for _, p := range w.pods {
		names = append(names, p.message.GetNode())
	}
	return &v1.Each{Count: new(int32(0)), Overrides: overridesFor(names, 1)}
}
