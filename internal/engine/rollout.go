package engine

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
)

// stuckCost is the work charged for a pod that still cannot be updated. Such
// pods are tried again and again, so each batch gives them little time.
const stuckCost = 30

// updateOutdated gives outdated pods the group's present spec, and returns the
// work done.
func (b *Batch) updateOutdated(g *placement.Group, p *progress, budget int) (work int) {
	for work < budget {
		if len(p.todo) == 0 && !b.startPass(g, p) {
			break
		}
		pod := b.state.Pod(g.Namespace, p.todo[0].Name)
		if pod != nil && pod.Node != "" && !b.settle(g.Spec.Priority()) {
			break
		}
		p.todo, work = p.todo[1:], work+1
		if pod == nil || pod.Group != g.Name || !b.state.Outdated(g, pod) {
			continue
		}
		if retrying := p.judged(); !b.update(g, pod, p.passes > 1) && retrying {
			work += stuckCost
		}
	}
	return work
}

// startPass lists the outdated pods, unless trying them again is pointless.
func (b *Batch) startPass(g *placement.Group, p *progress) bool {
	if p.judged() && p.changesAtPass == b.term.changes {
		return false
	}
	if p.todo = b.state.Members.Of(g).Outdated.Flat(); len(p.todo) == 0 {
		return false
	}
	// Pending pods go first, or the room that others give up could go to their
	// old spec.
	slices.SortFunc(p.todo, func(x, y *placement.Pod) int {
		return cmp.Or(order.TrueFirst(x.Node == "", y.Node == ""), placement.CompareNumbers(x, y))
	})
	p.passes, p.changesAtPass = p.passes+1, b.term.changes
	return true
}

// update gives a pod the group's spec where it stands, if its node has nothing
// new against it, and otherwise on another node. It reports whether it could.
func (b *Batch) update(g *placement.Group, p *placement.Pod, mayMove bool) bool {
	next := updated(b.state, g, p)
	if p.Node != "" {
		if after := b.state.Scheduler.Violations(&next, placement.Admission); after != nil && after.WorseThan(b.state.Scheduler.Violations(p, placement.Admission)) {
			return mayMove && whyUnmovable(b.state, g, p) == "" && b.move(uprooted(b.state, g, p), p)
		}
	}
	b.tx.PutPod(next)
	return true
}

func (b *Batch) move(next placement.Pod, old *placement.Pod) bool {
	node := b.state.Scheduler.ChooseInsteadOf(&next, old)
	if node != "" {
		b.putOn(next, node)
	}
	return node != ""
}

// updated returns a pod with its group's present spec.
func updated(s *placement.State, g *placement.Group, p *placement.Pod) placement.Pod {
	next := p.Detached()
	own := p.Spec.Own()
	if p.Adopted {
		// Its own labels record how it differed from an earlier spec, and are nobody's wish.
		own = p.Spec.OwnUnder(g.Spec)
	}
	next.Spec, next.Basis = g.Spec.For(p.Name, own), s.BasisOf(g)
	next.Overstayed = stillOverstayed(p, next.Spec)
	return *next
}

// uprooted is updated, in search of a node.
func uprooted(s *placement.State, g *placement.Group, p *placement.Pod) placement.Pod {
	next := updated(s, g, p)
	next.Node, next.Domain, next.Adopted, next.Eviction = "", s.Members.DomainsOf(g)(p), false, nil
	return next
}

// whyUnmovable says what keeps an outdated pod on its node, if anything does.
func whyUnmovable(s *placement.State, g *placement.Group, p *placement.Pod) string {
	switch {
	case g.Object.GetSticky():
		return "the group is sticky"
	case s.MovesPaused():
		return "moves are paused"
	case p.Spec.SameBytes(g.Spec) && p.Basis == 0:
		// Only the profile's first maxPercent limit outdates a pod in this way.
		return "editing a profile moves nothing"
	default:
		return ""
	}
}
