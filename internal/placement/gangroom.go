package placement

import (
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file tells by arithmetic that a gang would not fit even with some pods gone. Taking them away
// to see costs a thousand times as much. A gang that passes may still not fit.

// Hopeless reports whether a waiting gang surely could not be placed even if all other pods left.
func (s *Scheduler) Hopeless(gang uint64) bool {
	c := s.queue.classes[classKey{gang: gang}]
	if c == nil {
		return false
	}
	if result := s.queue.gangResults[gang]; result.judgedAt != s.version+1 {
		// If the work is stopped, the next pod of the gang does not start it again.
		result.judgedAt, result.hopeless = s.version+1, false
		s.queue.SetGangResult(gang, result)
		pods := s.NewGang(s.queue.GangOf(c.pods[0]), NodeSet{s.nodes.all}, math.MaxInt)
		result.hopeless = pods.exceedsQuota() || !pods.mayFit(func(h *host) model.Usage { return model.NewUsage(h.capacity) })
		s.queue.SetGangResult(gang, result)
	}
	return s.queue.gangResults[gang].hopeless
}

// MayFitUnder reports whether the gang might fit if all the pods went that a warrant covers.
func (gang *Gang) MayFitUnder(w *Warrant) bool {
	victims := gang.scheduler.victimCensus(w)
	if w.overrun != nil && w.costOfQuota(victims, w.overrun) == impossible {
		return false
	}
	var usage model.Usage
	return gang.mayFit(func(h *host) model.Usage {
		usage = append(usage[:0], h.podUsage()...)
		for _, l := range victims.lots[h.slot] {
			if l.priority < w.Below {
				usage.Use(l.spec.Requests, -quantity.Amount(l.count))
			}
		}
		return usage
	})
}

// A party is some pods of a gang: those of a kind, those that one conflict or limit counts, or all.
type party struct {
	pods         int64
	least, total []model.Resource
	// nodes is where any of them could go.
	nodes bitset.Set
	// If per is set, each of its domains takes no more than most of them.
	per  *topology
	most int64
}

func (p *party) add(k *PodKind, nodes bitset.Set) {
	requests := k.pods[0].Spec.Requests
	if p.pods == 0 {
		p.least, p.nodes = slices.Clone(requests), slices.Clone(nodes)
	}
	for _, r := range requests {
		if !slices.ContainsFunc(p.total, func(t model.Resource) bool { return t.Name == r.Name }) {
			p.total = append(p.total, model.Resource{Name: r.Name})
		}
	}
	model.AddRequests(p.total, requests, len(k.pods))
	p.nodes.Or(nodes)
	p.pods, p.least = p.pods+int64(len(k.pods)), model.MinRequests(p.least, requests)
}

// mayFit takes what would be used of each node. It counts no other pod against a rule.
func (gang *Gang) mayFit(usageOf func(*host) model.Usage) bool {
	// Past these, the parties that are left get the benefit of the doubt.
	const maxLooks, maxCaps = 200_000, 64
	s, looks := gang.scheduler, 0
	fits := func(p *party) bool { return looks > maxLooks || s.nodes.mayTake(p, usageOf, &looks) }
	defer func() { s.work.addScan(looks) }()

	parties, byCap := []*party{{}}, map[checkKey]*party{}
	for _, k := range gang.Kinds {
		d, nodes := s.decide(k.pods[0], hardRules), slices.Clone(s.nodes.all)
		for i := range d.checks {
			if c := &d.checks[i]; c.isOfNodeAlone() {
				d.refuse(c, nodes)
			}
		}
		var kind party
		if kind.add(k, nodes); len(gang.Kinds) > 1 && !fits(&kind) {
			return false
		}
		parties[0].add(k, nodes)
		counted := map[*party]bool{}
		for i := range d.checks {
			c := &d.checks[i]
			if !c.hasCeiling() || !c.IsCap() || !c.Pods.Matches(&d.labels) {
				continue
			}
			if byCap[c.key()] == nil && len(byCap) < maxCaps {
				// A conflict does not count the pod itself, so it lets one in.
				byCap[c.key()] = &party{per: c.counter.topology, most: int64(c.Bound) + 1 - int64(c.self)}
				parties = append(parties, byCap[c.key()])
			}
			if p := byCap[c.key()]; p != nil && !counted[p] {
				counted[p] = true
				p.add(k, nodes)
			}
		}
	}
	return !slices.ContainsFunc(parties, func(p *party) bool { return !fits(p) })
}

// isOfNodeAlone reports whether only a change to a node could make it pass the check.
func (c *check) isOfNodeAlone() bool {
	switch c.kind {
	case v1.Cause_KIND_PINNED, v1.Cause_KIND_LOST, v1.Cause_KIND_NODE_SELECTOR, v1.Cause_KIND_CORDON, v1.Cause_KIND_TAINT, v1.Cause_KIND_UNLABELED:
		return true
	default:
		return false
	}
}

// mayTake reports whether a party's nodes have enough of each resource, and room for as many of its least requests.
func (x *NodeIndex) mayTake(p *party, usageOf func(*host) model.Usage, looks *int) bool {
	left, short, taken := p.pods, slices.Clone(p.total), map[*domain]int64{}
	for slot := range p.nodes.All() {
		*looks += 1 + len(short)
		usage := usageOf(x.hosts.items[slot])
		room := usage.Times(p.least, p.pods)
		if room == 0 {
			continue
		}
		if p.per != nil && p.per.domainOf[slot] != nil {
			d := p.per.domainOf[slot]
			room = min(room, max(0, p.most-taken[d]))
			taken[d] += room
		}
		for i := range short {
			short[i].Amount -= min(short[i].Amount, max(0, usage.Free(short[i].Name)))
		}
		short = slices.DeleteFunc(short, func(r model.Resource) bool { return r.Amount == 0 })
		if left -= room; left <= 0 && len(short) == 0 {
			return true
		}
	}
	return false
}
