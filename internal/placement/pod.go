package placement

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A Pod is a stored pod, or one to be judged. Its record never changes once it is in
// a state: an edit is a copy, given to Tx.PutPod.
type Pod struct {
	PodRecord
	links
}

// links tie a pod into the indexes while it is in a state.
type links struct {
	template *template
	host     *host  // set while the pod is counted on its node
	class    *class // set while it waits
	// Its places in the template's list, and in the host's or the class's.
	templateIndex, index int32
	slot                 int32 // the host's, to spare looking at it
}

// Detached returns a copy of the pod that is in no state. It needs no lock. If it
// were called Copy, the pod tree would use it on every pod that it shares.
func (p *Pod) Detached() *Pod { return &Pod{PodRecord: p.PodRecord} }

// Stored reports whether this very version of the pod is in its state.
func (p *Pod) Stored() bool { return p.template != nil }

// ForOneNode reports whether the pod's domain is a single node.
func (p *Pod) ForOneNode() bool {
	// A name has no comma, so one would start another key.
	return strings.HasPrefix(p.Domain, selector.Name+"=") && !strings.Contains(p.Domain, ",")
}

// Preempts reports whether the pod evicts others if it fits nowhere.
func (p *Pod) Preempts() bool { return p.Spec.Object.GetPreempt() && !p.Spec.Gated() }

func (p *Pod) tolerates(t model.Taint) bool {
	return t.ToleratedBy(p.Spec.Object.GetTolerations(), p.Overstayed)
}

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// removeFrom takes a pod out of an unordered list in constant time.
func removeFrom(list *[]*Pod, p *Pod, index func(*Pod) *int32) {
	last := len(*list) - 1
	moved := (*list)[last]
	(*list)[*index(p)], *index(moved) = moved, *index(p)
	*list = slices.Delete(*list, last, last+1)
}
