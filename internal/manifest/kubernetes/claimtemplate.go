package kubernetes

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// anyPodsNodes returns the nodes that a claim template allows the group: where a new
// claim can get a volume, and where those that were made from it have theirs.
func (im *Importer) anyPodsNodes(w *workload, m mount, claimOf func(pod string) string) selector.Selector {
	var pods []string
	for _, p := range w.pods {
		pods = append(pods, p.message.GetName())
	}
	for _, number := range im.numbersWithClaims(w) {
		pods = append(pods, fmt.Sprintf("%s-%d", w.name, number))
	}
	var made []selector.Selector
	seen := map[*offer]bool{}
	for _, pod := range pods {
		if m.claim.name = claimOf(pod); im.storage.claims[m.claim] != nil || im.storage.reserved[m.claim] != nil {
			if nodes, o := im.storage.resolve(m); o == nil || !seen[o] {
				made, seen[o] = append(made, nodes), true
			}
		}
	}
	if len(made) == 0 {
		m.claim.name = ""
		return im.storage.nodesOf(m)
	}
	if nodes := unite(append(made, im.storage.offerTo(m.template).nodes)...); !unwieldy(nodes) {
		return nodes
	}
	return m.giveUp()
}

// Every pod with a new claim would repeat the list of free volumes. These bound that:
// the bytes that any pod may have, and those that a group's pods may have in all.
const (
	shortList    = 512
	maxListBytes = 1 << 20
)

// within returns a nodesOf for some pods whose group keeps them to the granted nodes.
// Of a long list of free volumes, it leaves out what the group has said.
func (s storage) within(granted selector.Selector, pods int) func(mount) selector.Selector {
	shortened := map[*offer]selector.Selector{}
	return func(m mount) selector.Selector {
		nodes, o := s.resolve(m)
		if o == nil {
			return nodes
		}
		if short, ok := shortened[o]; ok {
			return short
		}
		if len(nodes.String()) > shortList {
			if nodes = beyond(nodes, granted); len(nodes.String()) > max(shortList, maxListBytes/pods) {
				m.origin.Warnf(m.line, "there are too many volumes to list the free ones for each pod, so one with a new claim may also go where the others have theirs")
				nodes = selector.Everything()
			}
		}
		shortened[o] = nodes
		return nodes
	}
}

// maxTied bounds the replicas that are given as pods although they have no claim.
const maxTied = 10_000

// numbersToTie returns the ordinals of the replicas that may need nodes of their own.
// Once one has a claim they all may, since the group then allows the nodes of its volume.
func (im *Importer) numbersToTie(w *workload) []int {
	numbers := im.numbersWithClaims(w)
	if len(numbers) == 0 || w.replicas > maxTied {
		return numbers
	}
	numbers = make([]int, w.replicas)
	for i := range numbers {
		numbers[i] = int(w.firstNumber) + i
	}
	return numbers
}

// takeStoredSize covers a StatefulSet that has claims, and whose size only the stored
// group knows. Its claims do not tell, since they outlast a scale-down.
func (im *Importer) takeStoredSize(w *workload, g *v1.Group) {
	hasClaims := func(m mount) bool { return len(im.claimNumbers[objectID{w.namespace, m.volume + "-" + w.name}]) > 0 }
	if !g.GetKeepReplicas() || im.options.Deleting || !slices.ContainsFunc(w.claimTemplates, hasClaims) {
		return
	}
	w.replicas = keptSize(w.stored)
	w.intent.TiedSize = new(w.replicas)
	w.origin.Notef(w.origin.Line(""), "it has no replicas, so its pods are tied to their claims for a size of %d; to tie more, apply it with replicas", w.replicas)
}

// numbersWithClaims returns, in order, the ordinals of the replicas that have a claim.
func (im *Importer) numbersWithClaims(w *workload) (numbers []int) {
	for _, m := range w.claimTemplates {
		for _, number := range im.claimNumbers[objectID{w.namespace, m.volume + "-" + w.name}] {
			if offset := number - int(w.firstNumber); offset >= 0 && offset < int(w.replicas) {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// numberedClaims files the claims that end in a number under the rest of their names.
func (s storage) numberedClaims() map[objectID][]int {
	numbers := map[objectID][]int{}
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(s.claims)), maps.Keys(s.reserved)) {
		i := strings.LastIndexByte(id.name, '-')
		if number, err := strconv.Atoi(id.name[i+1:]); err == nil && i > 0 {
			stem := objectID{id.namespace, id.name[:i]}
			numbers[stem] = append(numbers[stem], number)
		}
	}
	return numbers
}
