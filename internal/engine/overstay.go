package engine

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A toleration with a duration lets a pod stay on a tainted node for a while. The leader
// times that, as it does leases. When the time is up it marks the pod as overstayed, and
// from there on the taint is one like any that the pod does not tolerate.

// trackStay starts, keeps or ends the timing of a pod.
func (t *LeaderState) trackStay(s *placement.State, p *placement.Pod, exists bool, now time.Time) {
	var stay time.Duration
	if exists && p.Node != "" && !p.Overstayed && len(p.Spec.Object.GetTolerations()) > 0 {
		if n := s.Node(p.Node); n != nil {
			stay = n.ToleratedFor(p.Spec)
		}
	}
	t.stays.track(timer{id: p.ID, namespace: p.Namespace, name: p.Name, node: p.Node, ttl: stay}, now)
}

// trackStaysOn follows a change to a node.
func (t *LeaderState) trackStaysOn(s *placement.State, c placement.Change, now time.Time) {
	before, _ := c.Before.(*placement.Node)
	if after, _ := c.After.(*placement.Node); after != nil && (after.HasNoExecute() || before != nil && before.HasNoExecute()) {
		for _, p := range s.Nodes.PodsOn(after.Name()) {
			t.trackStay(s, p, true, now)
		}
	}
}

// endStays marks the pods whose time is up.
func (b *Batch) endStays() {
	work := 0
	for _, due := range b.term.stays.due(b.now, maxChunk) {
		// A lease may just have taken it.
		if p := b.state.Pod(due.namespace, due.name); p != nil && work < maxChunk {
			b.setOverstayed(p, true)
			work += costOf(p.Spec.Size())
		}
	}
}

func (b *Batch) setOverstayed(p *placement.Pod, overstayed bool) {
	marked := *p
	marked.Overstayed = overstayed
	b.tx.PutPod(marked)
}

// clearOverstayed gives the pods that could not leave a node their full time again, once
// the taint that they outstayed is gone.
func (b *Batch) clearOverstayed(node string) {
	n := b.state.Node(node)
	for _, p := range b.state.Nodes.PodsOn(node) {
		if p.Overstayed && n.ToleratedFor(p.Spec) == 0 {
			b.setOverstayed(p, false)
		}
	}
}

// letStaysEnd skips ahead to when every toleration has run out.
func (x *sandbox) letStaysEnd() error {
	// A pod may go from one tainted node to the next for ever, so each is followed once.
	ended := map[uint64]bool{}
	for before := -1; before != len(ended); {
		before = len(ended)
		err := x.do(func() error {
			for n := range x.state.Nodes.From("") {
				if !n.HasNoExecute() {
					continue
				}
				for _, p := range x.state.Nodes.PodsOn(n.Name()) {
					if !p.Overstayed && !ended[p.ID] && n.ToleratedFor(p.Spec) > 0 {
						ended[p.ID] = true
						x.setOverstayed(p, true)
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stillOverstayed reports whether a pod is overstayed once it has a new spec. New
// tolerations get their full time.
func stillOverstayed(p *placement.Pod, next *model.Spec) bool {
	return p.Overstayed && slices.EqualFunc(p.Spec.Object.GetTolerations(), next.Object.GetTolerations(),
		func(a, b *v1.Toleration) bool { return proto.Equal(a, b) })
}
