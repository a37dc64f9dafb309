package search

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Drain moves pods to the nodes that are not being drained, as far as their budgets allow.
type Drain struct {
	Tx        *placement.Tx
	Gate      *disrupt.Gate
	Cause     disrupt.Cause
	Elsewhere placement.NodeSet
	Allowance meter.Allowance
	Audience  explain.Audience
	// Moved has the moves made so far.
	Moved []*v1.Move

	limit meter.StepLimit
}

// A form gives a pod the shape in which it looks for a node.
type form func(*placement.State, *placement.Pod) *placement.Pod

// MoveAll returns the pods that it has not moved. The cause must allow each of them to be.
func (d *Drain) MoveAll(pods []*placement.Pod) []*placement.Pod {
	d.limit = meter.LimitSteps(d.Tx.State.Work, meter.DrainSteps)
	// Pods that share a node may need each other, or need room for each other.
	pods = d.moveColocated(pods, false)
	d.limit.Extend(2 * len(pods))
	for before := 0; before != len(pods) && (before == 0 || d.limit.Left() > 0); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool {
			try := func() bool { return slices.ContainsFunc(d.formsFor(p), func(f form) bool { return d.tryMove(p, f) }) }
			return !d.Allowance.Spent() && !disrupt.PaceOf(d.Tx.State, p, d.Cause).Held() && (try() || d.Gate.WithoutKept(p, d.Cause, try))
		})
	}
	return d.moveColocated(pods, true)
}

var (
	asItIs       = []form{disrupt.AsPending}
	newSpecFirst = []form{disrupt.AsPendingWithNewSpec, disrupt.AsPending}
	oldSpecFirst = []form{disrupt.AsPending, disrupt.AsPendingWithNewSpec}
)

// formsFor returns the forms to try for some pods, in order. A pod that has to move anyway takes
// its group's new spec along, unless a rollout has yet to show that the spec works.
func (d *Drain) formsFor(pods ...*placement.Pod) []form {
	s, forms := d.Tx.State, asItIs
	for _, p := range pods {
		if !disrupt.Outdated(s, p) {
			continue
		}
		if progress := s.Group(p.Namespace, p.Group).Progress; progress.GetRolling() || progress.GetPaused() {
			return oldSpecFirst
		}
		forms = newSpecFirst
	}
	return forms
}

func (d *Drain) tryMove(p *placement.Pod, f form) bool {
	next := f(d.Tx.State, p)
	route := disrupt.FindRoute(d.Tx.State, p, next, d.Elsewhere, d.Cause)
	if route.Node != "" {
		d.move(p, next, route)
	}
	return route.Node != ""
}

// move puts a pod on a node in the form in which it was judged there.
func (d *Drain) move(p, next *placement.Pod, route disrupt.Route) {
	d.Moved = append(d.Moved, d.Cause.PlannedMove(d.Tx.State, p, route.Node, "its node is drained"))
	d.Gate.Move(p, *next, route.Node, route.Cause)
}

// moveColocated searches for the pods of one node together, if any of them has an affinity, and
// returns the pods that have not moved. With fallBack, pods may stop first that should start first.
func (d *Drain) moveColocated(pods []*placement.Pod, fallBack bool) []*placement.Pod {
	byNode := map[string][]*placement.Pod{}
	var nodes []string
	for _, p := range pods {
		byNode[p.Node] = append(byNode[p.Node], p)
		if p.NeedsOthers() {
			nodes = append(nodes, p.Node)
		}
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		if d.limit.Left() <= 0 || d.Allowance.Spent() {
			break
		}
		colocated := byNode[node]
		startsFirst := slices.ContainsFunc(colocated, func(p *placement.Pod) bool { return disrupt.PaceOf(d.Tx.State, p, d.Cause).StartFirst })
		for _, f := range d.formsFor(colocated...) {
			if d.moveTogether(colocated, f, true) || fallBack && startsFirst && d.moveTogether(colocated, f, false) {
				break
			}
		}
	}
	return slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !p.Stored() })
}

// moveTogether moves all of some pods or none, each in a given form.
func (d *Drain) moveTogether(pods []*placement.Pod, f form, mayStartFirst bool) bool {
	set := make([]mover, len(pods))
	for i, p := range pods {
		set[i] = mover{p, f, d.Cause}
	}
	routes := routesFor(d.Tx, d.Gate, d.Allowance, set, nil, d.Elsewhere, mayStartFirst)
	if routes == nil {
		return false
	}
	for _, p := range pods {
		d.move(p, f(d.Tx.State, p), routes[p.ID])
	}
	return true
}
