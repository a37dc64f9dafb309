package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	maxDrainPods = 20_000
	// drainSteps is what a drain may spend beyond trying each pod once: on
	// searches and second tries.
	drainSteps = 60_000
)

func (p *preparation) drain(r *v1.DrainRequest) *Op {
	choice := p.nodeChoice(r.GetNodes(), r.GetSelector())
	return writing(func(b *Batch) (*v1.DrainResponse, error) {
		nodes, err := choice.resolve(b.state)
		if err != nil {
			return nil, err
		}
		return b.drain(nodes, r.GetForce())
	})
}

// A drain moves pods to the nodes that are not being drained.
type drain struct {
	*Batch
	elsewhere placement.NodeSet
	limit     int
	moved     []*v1.Move
}

func (b *Batch) drain(nodes []*placement.Node, force bool) (*v1.DrainResponse, error) {
	response := &v1.DrainResponse{}
	var pods []*placement.Pod
	for _, n := range nodes {
		response.Nodes = append(response.Nodes, n.Name())
		if pods = append(pods, b.state.Nodes.PodsOn(n.Name())...); len(pods) > maxDrainPods {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the nodes hold more than %d pods; cordon them all, and drain fewer at a time", maxDrainPods)
		}
		if !n.Object.GetCordoned() || n.Object.GetDeclaredCordon() {
			object := editable(n)
			setCordon(object, true)
			cordoned, err := placement.CompileNode(object)
			if err != nil {
				return nil, err
			}
			b.tx.PutNode(*cordoned)
		}
	}
	slices.SortStableFunc(pods, compareIgnoringAge)

	d := &drain{Batch: b, elsewhere: b.state.Nodes.AllBut(nodes)}
	var free, fixed []*placement.Pod
	for _, p := range pods {
		switch {
		case d.isResident(p):
			response.Residents = append(response.Residents, moveOf(p, "", fmt.Sprintf("group %s keeps it for %s", p.Group, b.loosened(p).Domain)))
		case b.whyFixed(p, force) == "":
			free = append(free, p)
		default:
			fixed = append(fixed, p)
		}
	}
	warnOfStrays := d.watchDependents(free)
	stuck := d.moveAll(free)
	response.Moves, response.Warnings = d.moved, warnOfStrays()
	response.Remaining = d.remaining(stuck, fixed, force)
	d.releaseReturning(response, force)
	return response, nil
}

// releaseReturning deals with the sticky pods that have left the nodes but wait to
// return, since their data is still there.
func (d *drain) releaseReturning(response *v1.DrainResponse, force bool) {
	for _, p := range d.state.Members.Returning(among(response.GetNodes())) {
		m, loose := d.plannedMove(p, "", d.whyFixed(p, false)+", and it waits to return"), d.loosened(p)
		if m.From = p.Pin; loose.ForOneNode() {
			m.Reason = fmt.Sprintf("group %s keeps it for %s", p.Group, loose.Domain)
			response.Residents = append(response.Residents, m)
			continue
		}
		if m.To = d.state.Scheduler.ChooseAmong(d.elsewhere, loose, p); !force || m.GetTo() == "" {
			response.Remaining = append(response.Remaining, m)
			continue
		}
		d.putOn(*loose, m.GetTo())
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
	domain, err := selector.Parse(d.loosened(p).Domain)
	return err == nil && !d.state.Nodes.AnyMatches(d.elsewhere, domain)
}

// moveAll returns the pods that it found no place for.
func (d *drain) moveAll(pods []*placement.Pod) []*placement.Pod {
	d.limit = d.state.Work.SearchSteps() + drainSteps
	// Pods that share a node may need each other, or need room for each other.
	pods = d.moveHouseholds(pods)
	d.limit += 2 * len(pods)
	for before := 0; before != len(pods) && (before == 0 || d.state.Work.SearchSteps() < d.limit); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool {
			if d.allowance.past(maxToil) {
				return false
			}
			return d.outdated(p) && d.tryMove(p, d.upToDate(p)) || d.tryMove(p, d.loosened(p))
		})
	}
	return d.moveHouseholds(pods)
}

func (d *drain) tryMove(p, loose *placement.Pod) bool {
	node := d.state.Scheduler.ChooseAmong(d.elsewhere, loose, p)
	if node != "" {
		d.move(p, loose, node)
	}
	return node != ""
}

// move puts a pod on a node in the form in which it was judged there.
func (d *drain) move(p, loose *placement.Pod, node string) {
	d.moved = append(d.moved, d.plannedMove(p, node, "its node is drained"))
	d.putOn(*loose, node)
}

// moveHouseholds searches for the pods of one node together, if any of them has
// an affinity, and returns the pods that have not moved.
func (d *drain) moveHouseholds(pods []*placement.Pod) []*placement.Pod {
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
		if d.state.Work.SearchSteps() >= d.limit || d.allowance.past(maxToil) {
			break
		}
		household := byNode[node]
		if !slices.ContainsFunc(household, d.outdated) || !d.moveTogether(household, d.upToDate) {
			d.moveTogether(household, d.loosened)
		}
	}
	return slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !p.Stored() })
}

// moveTogether moves all of some pods or none, each in the form that loosen gives it.
func (d *drain) moveTogether(pods []*placement.Pod, loosen func(*placement.Pod) *placement.Pod) bool {
	var found solution
	d.tx.Try(func() {
		var loose []*placement.Pod
		for _, p := range pods {
			loose = append(loose, d.tx.PutPod(*loosen(p)))
		}
		found = searchTogether(d.tx, d.explainer, loose, d.elsewhere, true)
	})
	if found.search != v1.PlaceResponse_SEARCH_FOUND {
		return false
	}
	for _, p := range pods {
		d.move(p, loosen(p), found.nodes[p.ID])
	}
	return true
}

// watchDependents notes the pods whose affinities and spreads count any of some
// pods. The function it returns warns of those that have since stopped holding.
func (d *drain) watchDependents(pods []*placement.Pod) func() []*v1.Warning {
	type replicas struct {
		spec             *model.Spec
		namespace, group string
	}
	seen, before := map[replicas]bool{}, map[*placement.Pod]placement.Dependents{}
	wording := allowanceOf(d.state)
	for _, p := range pods {
		if key := (replicas{p.Spec, p.Namespace, p.Group}); !seen[key] && !wording.past(maxWordingToil) {
			seen[key], before[p] = true, d.state.Scheduler.Dependents(p, false)
		}
	}
	return func() []*v1.Warning {
		var strays []*placement.Pod
		for p, was := range before {
			now := d.state.Pod(p.Namespace, p.Name)
			strays = append(strays, d.state.Scheduler.Dependents(now, false).NewlyViolated(was)...)
		}
		for _, m := range d.moved {
			if p := d.state.Pod(m.GetNamespace(), m.GetName()); d.state.Scheduler.DependsOnOtherPods(p) && d.state.Scheduler.Violations(p, placement.WhilePlaced) != nil {
				strays = append(strays, p)
			}
		}
		slices.SortFunc(strays, placement.ComparePods)
		var w warnings
		for _, p := range slices.Compact(strays) {
			w.add("", func() string {
				return fmt.Sprintf("pod %s no longer holds: %s", qualified(p.Namespace, p.Name), drift(d.explainer, p))
			})
		}
		return w.list()
	}
}

// remaining says why pods stay, and where they would all go if forced.
func (d *drain) remaining(stuck, fixed []*placement.Pod, force bool) (remaining []*v1.Move) {
	pods := slices.Concat(stuck, fixed)
	slices.SortFunc(pods, placement.ComparePods)
	remaining = make([]*v1.Move, len(pods))
	d.tx.Try(func() {
		forced := &drain{Batch: d.Batch, elsewhere: d.elsewhere}
		if len(fixed) > 0 {
			forced.moveAll(slices.DeleteFunc(slices.Concat(stuck, fixed), func(p *placement.Pod) bool { return d.whyFixed(p, true) != "" }))
		}
		wording := allowanceOf(d.state)
		for i, p := range pods {
			m, why := d.plannedMove(p, "", ""), d.whyFixed(p, force)
			switch now := d.state.Pod(p.Namespace, p.Name); {
			case now != p:
				m.To, m.Reason = now.Node, cmp.Or(why, "it can move only after a pod that needs force")
			case d.whyFixed(p, true) != "":
				m.Reason = why
			default:
				nowhere := "there was too much to do to find it a node or say why not; drain again, or fewer nodes"
				if !wording.past(maxWordingToil) {
					nowhere = cmp.Or(d.explainer.ReasonAmong(d.elsewhere, d.loosened(p)), nowhere)
				}
				if m.Reason = nowhere; why != "" {
					m.Reason = why + ", and " + nowhere
				}
			}
			remaining[i] = m
		}
	})
	return remaining
}
