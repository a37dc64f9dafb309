package write

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const maxDrainPods = 20_000

func drainCall(c *request.Compiler, r *v1.DrainRequest) Op {
	choice := c.NodeChoice(r.GetNodes(), r.GetSelector())
	return newOp(func(w *Writer) (*v1.DrainResponse, error) { return w.drain(choice, r.GetForce()) })
}

// A drain moves pods to the nodes that are not being drained.
type drain struct {
	*Writer
	cause     disrupt.Cause
	elsewhere placement.NodeSet
	limit     meter.StepLimit
	moved     []*v1.Move
}

func (w *Writer) drain(choice request.NodeChoice, force bool) (*v1.DrainResponse, error) {
	nodes, err := choice.Resolve(w.state)
	if err != nil {
		return nil, err
	}
	response := &v1.DrainResponse{}
	var pods []*placement.Pod
	for _, n := range nodes {
		response.Nodes = append(response.Nodes, n.Name())
		if pods = append(pods, w.state.Nodes.PodsOn(n.Name())...); len(pods) > maxDrainPods {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the nodes hold more than %d pods; cordon them all, and drain fewer at a time", maxDrainPods)
		}
		if !n.Object.GetCordoned() || n.Object.GetDeclaredCordon() {
			object := view.EditableNode(n)
			view.SetCordon(object, true)
			cordoned, err := placement.RecompileNode(n, object)
			if err != nil {
				return nil, err
			}
			w.tx.PutNode(*cordoned)
		}
	}
	slices.SortStableFunc(pods, placement.ByPriority)

	d := &drain{Writer: w, cause: disrupt.Drained.Force(force), elsewhere: w.state.Nodes.AllBut(nodes)}
	var free, fixed []*placement.Pod
	for _, p := range pods {
		switch {
		case d.isResident(p):
			response.Residents = append(response.Residents, view.Move(p, "", fmt.Sprintf("group %s keeps it for %s", p.Group, disrupt.AsPending(w.state, p).Domain)))
		case disrupt.Allows(w.state, p, d.cause):
			free = append(free, p)
		default:
			fixed = append(fixed, p)
		}
	}
	warnOfDependents := d.watchDependents(free)
	stuck := d.moveAll(free)
	response.Moves, response.Warnings = d.moved, warnOfDependents()
	response.Remaining = d.remaining(stuck, fixed)
	d.releaseReturning(response)
	return response, nil
}

// releaseReturning deals with the sticky pods that have left the nodes but wait to
// return, since their data is still there.
func (d *drain) releaseReturning(response *v1.DrainResponse) {
	for _, p := range d.state.Members.Returning(among(response.GetNodes())) {
		m, next := disrupt.PlannedMove(d.state, p, "", disrupt.WhyNot(d.explainer, p, disrupt.Drained)+", and it waits to return"), disrupt.AsPending(d.state, p)
		if m.From = p.Pin; next.ForOneNode() {
			m.Reason = fmt.Sprintf("group %s keeps it for %s", p.Group, next.Domain)
			response.Residents = append(response.Residents, m)
			continue
		}
		if m.To = d.state.Scheduler.ChooseAmong(d.elsewhere, next, p); !d.cause.Forced() || m.GetTo() == "" {
			response.Remaining = append(response.Remaining, m)
			continue
		}
		d.gate.Move(p, *next, m.GetTo(), d.cause)
		m.Reason, response.Moves = "its node is drained", append(response.Moves, m)
	}
}

// among returns a test for being one of some names.
func among(names []string) func(string) bool {
	sorted := slices.Sorted(slices.Values(names))
	return func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	}
}

// isResident reports whether a pod is kept for a domain that is drained whole.
func (d *drain) isResident(p *placement.Pod) bool {
	if p.Group == "" || d.state.Group(p.Namespace, p.Group).Object.GetEach() == nil {
		return false
	}
	domain, err := selector.Parse(disrupt.AsPending(d.state, p).Domain)
	return err == nil && !d.state.Nodes.AnyMatches(d.elsewhere, domain)
}

// moveAll returns the pods that it found no place for.
func (d *drain) moveAll(pods []*placement.Pod) []*placement.Pod {
	d.limit = meter.LimitSteps(d.state.Work, meter.DrainSteps)
	// Pods that share a node may need each other, or need room for each other.
	pods = d.moveColocated(pods)
	d.limit.Extend(2 * len(pods))
	for before := 0; before != len(pods) && (before == 0 || d.limit.Left() > 0); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool {
			if d.meter.Request.Spent() {
				return false
			}
			return disrupt.Outdated(d.state, p) && d.tryMove(p, disrupt.AsPendingWithNewSpec(d.state, p)) || d.tryMove(p, disrupt.AsPending(d.state, p))
		})
	}
	return d.moveColocated(pods)
}

func (d *drain) tryMove(p, next *placement.Pod) bool {
	node := d.state.Scheduler.ChooseAmong(d.elsewhere, next, p)
	if node != "" {
		d.move(p, next, node)
	}
	return node != ""
}

// move puts a pod on a node in the form in which it was judged there.
func (d *drain) move(p, next *placement.Pod, node string) {
	d.moved = append(d.moved, disrupt.PlannedMove(d.state, p, node, "its node is drained"))
	d.gate.Move(p, *next, node, d.cause)
}

// moveColocated searches for the pods of one node together, if any of them has
// an affinity, and returns the pods that have not moved.
func (d *drain) moveColocated(pods []*placement.Pod) []*placement.Pod {
	byNode := map[string][]*placement.Pod{}
	var nodes []string
	for _, p := range pods {
		byNode[p.Node] = append(byNode[p.Node], p)
		if slices.ContainsFunc(p.Spec.Object.GetAffinities(), func(a *v1.Affinity) bool { return a.Weight == nil }) {
			nodes = append(nodes, p.Node)
		}
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		if d.limit.Left() <= 0 || d.meter.Request.Spent() {
			break
		}
		colocated := byNode[node]
		if !slices.ContainsFunc(colocated, func(p *placement.Pod) bool { return disrupt.Outdated(d.state, p) }) ||
			!d.moveTogether(colocated, disrupt.AsPendingWithNewSpec) {
			d.moveTogether(colocated, disrupt.AsPending)
		}
	}
	return slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !p.Stored() })
}

// moveTogether moves all of some pods or none, each in a given form.
func (d *drain) moveTogether(pods []*placement.Pod, form func(*placement.State, *placement.Pod) *placement.Pod) bool {
	var found search.Solution
	d.tx.Try(func() {
		var next []*placement.Pod
		for _, p := range pods {
			next = append(next, d.gate.Change(p, *form(d.state, p), d.cause))
		}
		found = search.Gang(d.tx, d.meter.Request, d.explainer.Audience, next, d.elsewhere, true)
	})
	if found.Outcome != v1.PlaceResponse_SEARCH_FOUND {
		return false
	}
	for _, p := range pods {
		d.move(p, form(d.state, p), found.Nodes[p.ID])
	}
	return true
}

// watchDependents notes the pods whose affinities and spreads count any of some
// pods. The function it returns warns of those that have since come to break a rule.
func (d *drain) watchDependents(pods []*placement.Pod) func() []*v1.Warning {
	type replicas struct {
		spec             *model.Spec
		namespace, group string
	}
	seen, before := map[replicas]bool{}, map[*placement.Pod]placement.Dependents{}
	var warnings view.Warnings
	var watched []*placement.Pod
	for _, p := range pods {
		if key := (replicas{p.Spec, p.Namespace, p.Group}); !seen[key] && warnings.Look(d.state, func() { before[p] = d.state.Scheduler.Dependents(p, false) }) {
			seen[key], watched = true, append(watched, p)
		}
	}
	return func() []*v1.Warning {
		var violators []*placement.Pod
		warnings.LookAfresh()
		for _, p := range watched {
			warnings.Look(d.state, func() {
				violators = append(violators, d.state.Scheduler.Dependents(d.state.Pod(p.Namespace, p.Name), false).NewlyViolated(before[p])...)
			})
		}
		warnings.LookAfresh()
		for _, m := range d.moved {
			if p := d.state.Pod(m.GetNamespace(), m.GetName()); d.state.Scheduler.DependsOnOtherPods(p) {
				warnings.Look(d.state, func() {
					if d.state.Scheduler.Violations(p, placement.WhilePlaced) != nil {
						violators = append(violators, p)
					}
				})
			}
		}
		slices.SortFunc(violators, placement.ComparePods)
		for _, p := range slices.Compact(violators) {
			warnings.Add("", func() string {
				return fmt.Sprintf("pod %s no longer holds: %s", view.Qualified(p.Namespace, p.Name), view.Violation(d.explainer, p))
			})
		}
		return warnings.List()
	}
}

// remaining says why pods stay, and where they would all go if forced.
func (d *drain) remaining(stuck, fixed []*placement.Pod) (remaining []*v1.Move) {
	pods := slices.Concat(stuck, fixed)
	slices.SortFunc(pods, placement.ComparePods)
	remaining = make([]*v1.Move, len(pods))
	d.tx.Try(func() {
		forced := *d
		forced.cause, forced.moved = disrupt.Drained.Force(true), nil
		if len(fixed) > 0 {
			forced.moveAll(slices.DeleteFunc(slices.Concat(stuck, fixed), func(p *placement.Pod) bool { return !disrupt.Allows(d.state, p, forced.cause) }))
		}
		for i, p := range pods {
			m, why := disrupt.PlannedMove(d.state, p, "", ""), disrupt.WhyNot(d.explainer, p, d.cause)
			switch now := d.state.Pod(p.Namespace, p.Name); {
			case now != p:
				m.To, m.Reason = now.Node, cmp.Or(why, "it can move only after a pod that needs force")
			case !disrupt.Allows(d.state, p, forced.cause):
				m.Reason = why
			default:
				nowhere := "there was too much to do to find it a node or say why not; drain again, or fewer nodes"
				d.meter.Reasons.Try(d.state.Work, func() {
					nowhere = cmp.Or(d.explainer.ReasonAmong(d.elsewhere, disrupt.AsPending(d.state, p)), nowhere)
				})
				if m.Reason = nowhere; why != "" {
					m.Reason = why + ", and " + nowhere
				}
			}
			remaining[i] = m
		}
	})
	return remaining
}
