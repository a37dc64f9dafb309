package workload

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"
)

// Callers compete for five slots. The rack's limit binds in r0, and the node's in r1.
const maxPerNode, maxPerRack = 2, 3

var nodes = []string{"r0-n0", "r0-n1", "r1-n0"}

func rackOf(node string) string { return node[:len("r0")] }

type pod struct{ name, node, uid string }

func byName(a, b pod) int { return cmp.Compare(a.name, b.name) }

type verb string

const (
	place   verb = "place"
	release verb = "release"
	get     verb = "get"
	list    verb = "list"
	// staleList is not linearizable, so the model never sees it.
	staleList verb = "stale-list"
)

// A request is a call. No name is placed twice, and limits count within a
// namespace, so each namespace is an object of its own.
type request struct {
	verb            verb
	namespace, name string
}

// A reply is what the caller learnt.
type reply struct {
	// pods were placed, released or found, and are sorted. A released one has no node.
	pods []pod
	// revision is 0 if the answer has none.
	revision uint64
	// unknown marks a write that may have happened, or may yet.
	unknown bool
}

// A world is one namespace, as a scheduler with one thread and no faults would
// keep it. It is written from the API's comments, and shares no code with schedd.
type world struct {
	pods     []pod // sorted; never changed in place
	revision uint64
}

func (w world) admits(node string) bool {
	onNode, inRack := 0, 0
	for _, p := range w.pods {
		if p.node == node {
			onNode++
		}
		if rackOf(p.node) == rackOf(node) {
			inRack++
		}
	}
	return slices.Contains(nodes, node) && onNode < maxPerNode && inRack < maxPerRack
}

// step reports whether a request may get a reply in this world, and returns the
// world after it.
func (w world) step(req request, rep reply) (legal bool, next world) {
	next = world{w.pods, max(w.revision, rep.revision)}
	at, exists := slices.BinarySearchFunc(w.pods, pod{name: req.name}, byName)
	switch {
	case req.verb == list:
		legal = slices.Equal(rep.pods, w.pods)
	case req.verb == place && len(rep.pods) == 0:
		legal = !slices.ContainsFunc(nodes, w.admits)
	case req.verb == place:
		legal = !exists && w.admits(rep.pods[0].node)
		next.pods = slices.Concat(w.pods[:at], rep.pods, w.pods[at:])
	case !exists:
		legal = len(rep.pods) == 0
	case req.verb == get:
		legal = slices.Equal(rep.pods, w.pods[at:at+1])
	case req.verb == release:
		legal = rep.unknown || slices.Equal(rep.pods, []pod{{name: req.name, uid: w.pods[at].uid}})
		next.pods = slices.Concat(w.pods[:at], w.pods[at+1:])
	}
	// Revisions never go back, and each change has a new one.
	earliest := w.revision
	if len(next.pods) != len(w.pods) {
		earliest++
	}
	return legal && (rep.revision == 0 || rep.revision >= earliest), next
}

var model = porcupine.Model{
	Init: func() any { return world{} },
	Step: func(state, input, output any) (bool, any) {
		return state.(world).step(input.(request), output.(reply))
	},
	Equal: func(a, b any) bool {
		return a.(world).revision == b.(world).revision && slices.Equal(a.(world).pods, b.(world).pods)
	},
	DescribeOperation: func(input, output any) string {
		req, rep := input.(request), output.(reply)
		if rep.unknown {
			return fmt.Sprintf("%s %s: unknown %v", req.verb, req.name, rep.pods)
		}
		return fmt.Sprintf("%s %s: %v at revision %d", req.verb, req.name, rep.pods, rep.revision)
	},
}
