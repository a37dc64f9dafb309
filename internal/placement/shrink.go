package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// BestToRemove returns the index of the pod whose going leaves a group best
// spread. Of equals it takes the last. The pods are the group's placed ones.
//
// This is choosing in reverse. It narrows to the nodes that are lost, then to the
// fullest domain of each hard spread and limit, the fewest points, the fullest
// domain of each soft spread, and the most pods of the group.
func (s *State) BestToRemove(g *Group, pods []*Pod) int {
	s.trimIfDue()
	members := boundRule{rule: &rule{}, counted: g.members()}
	members.counter = counterKey{pods: members.counted.String(), topology: newTopologyKey(eachNode, false)}
	perNode := term{boundRule: &members, counter: s.counterOf(&members)}

	p := s.NewPod(g, pods[0].Name)
	d := s.decide(&p, allRules)
	d.spare.CopyFrom(s.allNodes)
	perNode.counter.removeAtLeast(1, d.spare)
	d.best.CopyFrom(s.allNodes)
	d.best.AndNot(d.spare)

	d.scores.Reset(d.best)
	d.scores.Add(1, s.lostNodes)
	d.scores.KeepHighest()
	for i := range d.checks {
		if c := &d.checks[i]; c.kind == v1.Cause_KIND_SPREAD || c.kind == v1.Cause_KIND_LIMIT && c.boundRule != nil && c.percent > 0 {
			d.keepFullest(&c.term, d.best)
		}
	}
	d.scoreWeights(d.weights, d.best)
	d.scores.KeepHighest()
	for i := range d.softSpreads {
		d.keepFullest(&d.softSpreads[i], d.best)
	}
	d.keepFullest(&perNode, d.best)

	for i, p := range slices.Backward(pods) {
		if d.best.Has(p.host.slot) {
			return i
		}
	}
	return len(pods) - 1
}

func (d *decision) keepFullest(t *term, nodes bitset.Set) {
	d.scores.Reset(nodes)
	if len(t.spread.GetShares()) > 0 {
		d.scoreShares(t, nodes, true)
	} else {
		d.scoreCounts(t, nodes, func(count int32) int64 { return int64(count) })
	}
	d.scores.KeepHighest()
}
