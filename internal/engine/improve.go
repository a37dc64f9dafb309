package engine

import (
	"cmp"
	"container/heap"
	"hash/crc32"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
)

const (
	// maxRefreshes is how many offers are judged afresh to pick one move. Every
	// move outdates those of its peers, and there may be a hundred thousand.
	maxRefreshes = 16
	// maxDestinations is how many nodes are tried for a pod whose best one would
	// harm others.
	maxDestinations = 4
)

// An offer is a move that is a strict gain for its own pod.
type offer struct {
	pod  *placement.Pod
	node string
	from placement.Evaluation
	gain placement.Score
	// lot breaks ties, so that the offers judged afresh are a fair sample.
	lot uint32
}

// softGain is nil for a move that mends a hard rule, whatever soft ones make of it.
func (o *offer) softGain() *placement.Score {
	if !o.from.Valid() {
		return nil
	}
	return &o.gain
}

// compareOffers puts first what is broken, in the fullest domain, then the
// largest gain. That takes the fewest moves to even domains out.
func compareOffers(a, b *offer) int {
	return cmp.Or(
		order.TrueFirst(a.from.BreaksInvariant, b.from.BreaksInvariant), order.TrueFirst(a.from.BreaksAffinityOrSpread, b.from.BreaksAffinityOrSpread),
		cmp.Compare(b.from.Crowding, a.from.Crowding), b.gain.Compare(a.gain),
		cmp.Compare(a.lot, b.lot), placement.ComparePods(a.pod, b.pod),
	)
}

type offers []*offer

func (h offers) Len() int           { return len(h) }
func (h offers) Less(i, j int) bool { return compareOffers(h[i], h[j]) < 0 }
func (h offers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *offers) Push(o any)        { *h = append(*h, o.(*offer)) }
func (h *offers) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// offerAt returns nil if a node that admits the pod is no gain for it.
func (b *Batch) offerAt(p *placement.Pod, from placement.Evaluation, node string) *offer {
	gain := b.state.Scheduler.Evaluate(b.at(p, node)).Plus(from.Score, -1)
	if from.Valid() && gain.Compare(placement.Score{}) <= 0 {
		return nil
	}
	return &offer{pod: p, node: node, from: from, gain: gain, lot: crc32.ChecksumIEEE([]byte(p.Name))}
}

// An improver finds moves that mend hard rules or improve soft ones.
//
// Moves cannot go on for ever. Each leaves fewer pods unsound; or as many, and
// fewer that do not hold; or as many of both, and a better sum of soft scores.
type improver struct {
	*Batch
	// enforcing leaves soft rules alone, and mends an invariant even at the cost
	// of another pod's affinity or spread.
	enforcing bool
	offers    offers
}

// consider takes note of a pod that could gain by moving.
func (m *improver) consider(p *placement.Pod) {
	if o := m.offerFor(p, nil); o != nil {
		heap.Push(&m.offers, o)
	}
}

func (m *improver) offerFor(p *placement.Pod, tried []*placement.Node) *offer {
	if !p.Stored() {
		return nil
	}
	from := m.state.Scheduler.Evaluate(p)
	if from.Valid() && (m.enforcing || from.Optimal) {
		return nil
	}
	node := m.state.Scheduler.ChooseAmong(m.state.Nodes.AllBut(append(tried, m.state.Node(p.Node))), m.loosened(p), p)
	if node == "" {
		return nil
	}
	return m.offerAt(p, from, node)
}

// next returns a move to make now, or nil if the pod that it looked at has none.
// The caller goes on while there are offers.
func (m *improver) next() *offer {
	var fresh offers
	for len(m.offers) > 0 && len(fresh) < maxRefreshes && (len(fresh) == 0 || compareOffers(fresh[0], m.offers[0]) > 0) {
		if o := m.offerFor(heap.Pop(&m.offers).(*offer).pod, nil); o != nil {
			heap.Push(&fresh, o)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	for _, o := range fresh[1:] {
		heap.Push(&m.offers, o)
	}

	var tried []*placement.Node
	for o := fresh[0]; o != nil; o = m.offerFor(o.pod, tried) {
		if m.enforcing && o.from.BreaksInvariant || m.whyHarmful(o.pod, o.node, o.softGain()) == "" {
			return o
		}
		if tried = append(tried, m.state.Node(o.node)); len(tried) == maxDestinations {
			break
		}
	}
	return nil
}
