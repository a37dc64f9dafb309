package kubernetes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
)

// anyPodsNodes returns the nodes that a claim template allows the group: where a new
// claim can get a volume, and where those that were made from it have theirs.
func (im *Importer) anyPodsNodes(w *workload, m mount, claimOf func(pod string) string) selector.Selector {
	var pods []string
	for _, p := range w.pods {
		pods = append(pods, p.meta.Name)
	}
	for _, number := range im.numbersWithClaims(w) {
		pods = append(pods, fmt.Sprintf("%s-%d", w.name, number))
	}
	var made []selector.Selector
	for _, pod := range pods {
		if m.claim.name = claimOf(pod); im.storage.claims[m.claim] != nil || im.storage.reserved[m.claim] != nil {
			made = append(made, im.storage.nodesOf(m))
		}
	}
	if len(made) == 0 {
		m.claim.name = ""
		return im.storage.nodesOf(m)
	}
	fresh, _ := im.storage.offers(m.template)
	return m.ifManageable(unite(append(made, fresh)...))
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

// warnOfUntiedClaims covers a StatefulSet whose size only the stored group knows. To
// give a pod for each claim would add replicas that a scale-down had removed.
func (im *Importer) warnOfUntiedClaims(w *workload) {
	if !w.unsized || len(w.pods) > 0 {
		return
	}
	for _, m := range w.claimTemplates {
		if slices.ContainsFunc(im.claimNumbers[objectID{w.namespace, m.volume + "-" + w.name}], func(n int) bool { return n > int(w.firstNumber) }) {
			m.origin.Warnf(m.line, "it has no replicas, so only its first pod is tied to its claim; give replicas, or add its pods to the input")
		}
	}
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
	add := func(id objectID) {
		i := strings.LastIndexByte(id.name, '-')
		if number, err := strconv.Atoi(id.name[i+1:]); err == nil && i > 0 {
			stem := objectID{id.namespace, id.name[:i]}
			numbers[stem] = append(numbers[stem], number)
		}
	}
	for id := range s.claims {
		add(id)
	}
	for id := range s.reserved {
		add(id)
	}
	return numbers
}
