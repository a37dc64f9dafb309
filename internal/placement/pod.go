package placement

import (
	"iter"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A Pod is a stored pod, or one to be judged. Its exported fields never change
// once it is in a state: an edit is a copy, given to Tx.PutPod.
type Pod struct {
	Stamp
	Namespace, Name string
	Group           string // empty for a bare pod
	Spec            *Spec
	Node            string // empty while it is pending
	Pin             string // the only node it may go to, if any
	// Domain selects the only nodes that a pending pod of an `each` group may go to.
	Domain string
	// Basis is the number of replicas that its maxPercent limits are a share of.
	// It changes with the pod and not with the group, so that scaling is judged
	// like any other change and can never break a limit.
	Basis   int32
	Adopted bool
	// Replaces names a pod that is out of this one's way, if it still exists.
	Replaces *storagev1.Replacement
	// Set is shared by the pending pods that are to be placed together, or is 0.
	Set      uint64
	Eviction *storagev1.Eviction
	// Overstayed says that its tolerations with a duration have run out.
	Overstayed bool

	links
}

// Detached returns a copy of the pod that is in no state. It needs no lock. If it
// were called Copy, the pod tree would use it on every pod that it shares.
func (p *Pod) Detached() *Pod {
	return &Pod{
		Stamp: p.Stamp, Namespace: p.Namespace, Name: p.Name, Group: p.Group, Spec: p.Spec, Node: p.Node, Pin: p.Pin,
		Adopted: p.Adopted, Domain: p.Domain, Basis: p.Basis, Replaces: p.Replaces, Set: p.Set, Eviction: p.Eviction,
		Overstayed: p.Overstayed,
	}
}

// Stored reports whether this very version of the pod is in its state.
func (p *Pod) Stored() bool { return p.template != nil }

// ForOneNode reports whether the pod's domain is a single node.
func (p *Pod) ForOneNode() bool {
	// A name has no comma, so one would start another key.
	return strings.HasPrefix(p.Domain, selector.Name+"=") && !strings.Contains(p.Domain, ",")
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

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// Pod returns the named pod, or nil.
func (s *State) Pod(namespace, name string) *Pod {
	s.sought.Namespace, s.sought.Name = namespace, name
	p, _ := s.pods.GetHint(&s.sought, &s.podHint)
	return p
}

// PodCount returns the number of pods, placed or not.
func (s *State) PodCount() int { return s.pods.Len() }

// PendingCount returns the number of pods that have no node.
func (s *State) PendingCount() int { return s.pending }

// AnyBelow reports whether any placed pod has a lower priority than one.
func (s *State) AnyBelow(priority int32) bool {
	for other := range s.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// Pods yields the pods from the given one on, by namespace and name.
func (s *State) Pods(namespace, name string) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) { s.pods.Ascend(&Pod{Namespace: namespace, Name: name}, yield) }
}

// Matches reports whether a pod selector selects the pod.
func (s *State) Matches(pods selector.Selector, p *Pod) bool { return pods.Matches(s.labelsOf(p)) }

// labelsOf returns what selectors see of a pod. It is valid until the next call.
func (s *State) labelsOf(p *Pod) *selector.Labels {
	s.labels = selector.Labels{
		Name: p.Name, Namespace: p.Namespace, Group: p.Group,
		Own: p.Spec.Object.GetLabels(), OfNamespace: s.NamespaceLabels(p.Namespace),
	}
	return &s.labels
}

func (s *State) replacePod(before, after *Pod) {
	defer s.followPair(either(before, after))
	if before != nil {
		s.lift(before)
		removePod(before.template.listFor(before), before, func(p *Pod) *int32 { return &p.templateIndex })
		s.countPhase(before, -1)
		before.template = nil
		if before.Replaces != nil {
			delete(s.replacers, before.Replaces.GetId())
		}
	}
	if before == nil || after == nil {
		s.renumber(either(before, after), after != nil)
	}
	if after == nil {
		s.pods.DeleteHint(before, &s.podHint)
		return
	}
	s.pods.SetHint(after, &s.podHint)
	if after.Replaces != nil {
		s.replacers[after.Replaces.GetId()] = after
	}
	after.template = s.templateOf(after)
	list := after.template.listFor(after)
	after.templateIndex, *list = int32(len(*list)), append(*list, after)
	s.countPhase(after, 1)
	s.lower(after)
}

func (s *State) countPhase(p *Pod, delta int) {
	if p.Node == "" {
		s.pending += delta
	} else if s.priorities[p.Spec.priority] += delta; s.priorities[p.Spec.priority] == 0 {
		delete(s.priorities, p.Spec.priority)
	}
	if p.Domain != "" {
		p.template.forDomain += delta
	}
	if p.Pin != "" && p.Group != "" && p.Node == "" {
		if s.returning[p] = struct{}{}; delta < 0 {
			delete(s.returning, p)
		}
	}
}

// lower makes a stored pod take effect: on its node, or in the queue.
func (s *State) lower(p *Pod) {
	if p.Node == "" {
		s.enqueue(p)
		return
	}
	h := s.host(p.Node)
	p.host, p.slot, p.index, h.pods = h, int32(h.slot), int32(len(h.pods)), append(h.pods, p)
	h.stock.use(p.Spec.requests, 1)
	s.restock(h)
	s.count(p, 1)
	if s.carry(p, 1); p.Group != "" {
		s.noteSelection(p)
	}
	s.version++
}

// lift undoes lower. The pod stays stored, but no decision sees it.
func (s *State) lift(p *Pod) {
	if p.Node == "" {
		s.queue.remove(p)
		return
	}
	s.carry(p, -1)
	delete(s.unselected, p)
	s.count(p, -1)
	h := p.host
	p.host = nil
	removePod(&h.pods, p, func(p *Pod) *int32 { return &p.index })
	h.stock.use(p.Spec.requests, -1)
	s.restock(h)
	s.queue.roomOn(h)
	s.wakePreemptors(p)
	s.version++
}

// removePod takes a pod out of an unordered list in constant time.
func removePod(list *[]*Pod, p *Pod, index func(*Pod) *int32) {
	last := len(*list) - 1
	moved := (*list)[last]
	(*list)[*index(p)], *index(moved) = moved, *index(p)
	*list = slices.Delete(*list, last, last+1)
}
