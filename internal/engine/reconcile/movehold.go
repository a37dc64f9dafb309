package reconcile

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// maxHoldsWithMoves is higher than maxHolds, since a hold for moves lasts only until a few tasks have stopped.
const maxHoldsWithMoves = 64

// HoldForMoves holds the nodes that moves are clearing for a waiting pod, or for its gang with the
// oldest pod first. The hold is firm at once. There is none if one of the nodes has a hold that
// does not give way.
func (l *Loop) HoldForMoves(p *placement.Pod, nodes []string) {
	s := l.Tx.State
	pods, own := l.holder.podsOf(p), s.Holds.Of(p)
	taken := func(node string) bool {
		other := s.Holds.On(node)
		return other != nil && !s.Holds.YieldsToMoves(other, p)
	}
	if len(pods) != len(nodes) || !s.WantsHold(p) || own == nil && s.Holds.Len() >= maxHoldsWithMoves || slices.ContainsFunc(nodes, taken) {
		return
	}
	hold := &storagev1.Hold{PodId: pods[0].ID, Set: p.Gang, Priority: pods[0].Spec.Priority(), ForMoves: true}
	for i, p := range pods {
		hold.Claims = append(hold.Claims, &storagev1.Hold_Claim{Namespace: p.Namespace, Name: p.Name, Node: nodes[i]})
		if other := s.Holds.On(nodes[i]); other != nil && other != own {
			l.holder.drop(other)
		}
	}
	// A new record, so that such holds rank in the order of their steps.
	if own != nil {
		l.Tx.DeleteHold(own)
	}
	l.Tx.PutHold(nil, hold)
}
