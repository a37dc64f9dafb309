package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// A Slack bounds what giving some placed pods other nodes can do for pods that wait. It moves
// nothing, and so costs far less than the search that it may rule out.
type Slack struct {
	scheduler *Scheduler
	// movable is what the pods take of each node, by its slot.
	movable map[slotResource]quantity.Amount
	// free is what is left of a resource in the whole cluster, which no move changes.
	free map[model.ResourceName]quantity.Amount
	// lowest is their lowest priority in each namespace. A higher one may take their part of its quota.
	lowest map[string]int32
}

type slotResource struct {
	slot int
	name model.ResourceName
}

// NewSlack returns that of some placed pods. It is valid until the state changes.
func (s *Scheduler) NewSlack(movable []*Pod) *Slack {
	slack := &Slack{s, map[slotResource]quantity.Amount{}, map[model.ResourceName]quantity.Amount{}, map[string]int32{}}
	s.work.addScan(len(movable))
	for _, p := range movable {
		if lowest, known := slack.lowest[p.Namespace]; !known || p.Spec.Priority() < lowest {
			slack.lowest[p.Namespace] = p.Spec.Priority()
		}
		for _, r := range p.Spec.Requests {
			slack.movable[slotResource{p.host.slot, r.Name}] += r.Amount
		}
	}
	return slack
}

// MayFit reports whether a pending pod has a node that would have room for it without the movable
// pods, and that nothing refuses but holds, rules that count pods, and a quota that they could free.
func (slack *Slack) MayFit(p *Pod) (may bool) {
	s := slack.scheduler
	s.work.addScan(s.nodes.Len())
	lowest, known := slack.lowest[p.Namespace]
	outranks := known && lowest < p.Spec.Priority()
	s.withDecision(hardRules, p, nil, func(d *decision) {
		d.checks = slices.DeleteFunc(d.checks, func(c check) bool { return c.counts() || c.held != nil || c.overrun != nil && outranks })
		d.allow(s.nodes.all)
		for slot := range d.allowed.All() {
			short := func(r model.Resource) bool {
				return r.Amount-slack.movable[slotResource{slot, r.Name}] > s.nodes.hosts.items[slot].usage.Free(r.Name)
			}
			if may = !slices.ContainsFunc(p.Spec.Requests, short); may {
				return
			}
		}
	})
	return may
}

// Take takes a pending pod's requests from what is free in the whole cluster, and reports whether
// there was that much. If not, it takes nothing.
func (slack *Slack) Take(p *Pod) bool {
	if slices.ContainsFunc(p.Spec.Requests, func(r model.Resource) bool { return slack.freeOf(r.Name) < r.Amount }) {
		return false
	}
	for _, r := range p.Spec.Requests {
		slack.free[r.Name] -= r.Amount
	}
	return true
}

func (slack *Slack) freeOf(name model.ResourceName) quantity.Amount {
	free, known := slack.free[name]
	if nodes := slack.scheduler.nodes; !known {
		slack.scheduler.work.addScan(nodes.Len())
		for slot := range without(nodes.all, nodes.lost).All() {
			free += min(quantity.Max-free, max(0, nodes.hosts.items[slot].usage.Free(name)))
		}
		slack.free[name] = free
	}
	return free
}
