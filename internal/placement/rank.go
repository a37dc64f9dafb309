package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A ranker scores nodes by soft rules. Scores are costs, lowest best. bitset.Scores takes
// no negative numbers, so each method adds a node's cost above some base, and returns
// that base for the callers that report a score and do not just compare.
type ranker struct {
	nodes *NodeIndex

	scores                     bitset.Scores
	pieces                     []costedNodes
	costs                      []int64
	scratch, rest, ideal, best bitset.Set
}

// softTaintCost is the points that an untolerated PreferNoSchedule taint costs.
const softTaintCost = 100

// costedNodes is some nodes with one cost.
type costedNodes struct {
	cost  int64
	nodes bitset.Sparse
}

// A weight gives or takes points. One of its fields is set.
type weight struct {
	taint      *taintedNodes
	preference *model.BoundPreference
	term
}

// scoreWeights scores the nodes by some weights. A node's points are the
// negative of its cost.
func (r *ranker) scoreWeights(weights []weight, nodes bitset.Set) (base int64) {
	r.scores.Reset(nodes)
	r.nodes.work.addVisits(len(weights) * (1 + len(nodes)/wordsPerVisit))
	for i := range weights {
		switch w := &weights[i]; {
		case w.taint != nil:
			r.scores.AddSparse(softTaintCost, w.taint.nodes)
		case w.preference != nil:
			base += r.scorePreference(w.preference, nodes)
		default:
			base += r.score(&w.term, nodes, r.weightCosts(&w.term))
		}
	}
	return base
}

// keepMostPoints narrows nodes to those that some weights like best. Mostly there are nodes that each
// weight by itself likes best, and finding those takes no arithmetic.
func (r *ranker) keepMostPoints(weights []weight, nodes bitset.Set) {
	r.ideal.CopyFrom(nodes)
	r.nodes.work.addVisits(len(weights) * (1 + len(nodes)/wordsPerVisit))
	for i := 0; i < len(weights) && !r.ideal.Empty(); i++ {
		switch w := &weights[i]; {
		case w.taint != nil:
			r.ideal.Subtract(w.taint.nodes)
		case w.preference == nil:
			r.best.CopyFrom(nodes)
			r.keep(cheapest, &w.term, r.best, r.weightCosts(&w.term))
			r.ideal.And(r.best)
		case w.preference.Weight > 0:
			r.ideal.And(r.nodes.passing(w.preference.Nodes).nodes())
		case w.preference.Weight < 0:
			r.ideal.AndNot(r.nodes.passing(w.preference.Nodes).nodes())
		}
	}
	if !r.ideal.Empty() {
		copy(nodes, r.ideal)
		return
	}
	r.scoreWeights(weights, nodes)
	r.scores.KeepLowest()
}

// weightOn returns what scoreWeights gives one node for one weight, and the least that it
// could give any.
func (r *ranker) weightOn(w *weight, h *host) (cost, least int64) {
	switch {
	case w.taint != nil && slices.Contains(h.taints, w.taint.Taint):
		return softTaintCost, 0
	case w.taint != nil:
		return 0, 0
	case w.preference == nil:
		return r.weightCosts(&w.term).on(&w.term, h.slot)
	}
	if r.nodes.work.addVisits(w.preference.Nodes.Cost); h.passes(w.preference.Nodes) {
		cost = -w.preference.Weight
	}
	return cost, min(0, -w.preference.Weight)
}

func (r *ranker) scorePreference(p *model.BoundPreference, nodes bitset.Set) (base int64) {
	preferred := r.nodes.passing(p.Nodes).nodes()
	if p.Weight < 0 {
		r.scores.Add(uint64(-p.Weight), preferred)
		return 0
	}
	r.scratch.CopyFrom(nodes)
	r.scratch.AndNot(preferred)
	r.scores.Add(uint64(p.Weight), r.scratch)
	return -p.Weight
}

// cost is what a soft conflict, limit or affinity costs a domain with some pods.
func (t *term) cost(count int32) int64 {
	switch count = max(0, count-t.selfCounted); {
	case t.Kind != v1.Cause_KIND_AFFINITY:
		return t.Weight * max(0, int64(count+t.self)-int64(t.Bound))
	case count >= t.Bound:
		return -t.Weight
	default:
		return 0
	}
}

// scoreSpread scores the nodes by their excess over a soft spread's maxSkew.
func (r *ranker) scoreSpread(t *term, nodes bitset.Set) (base int64) {
	r.scores.Reset(nodes)
	r.nodes.work.addVisits(1 + len(nodes)/wordsPerVisit)
	return r.score(t, nodes, r.spreadCosts(t))
}

// domainCosts is what a rule costs in each domain. It is valid until the ranker makes the next.
type domainCosts struct {
	pieces []costedNodes
	// rest is the cost in all other domains, if there are any.
	rest    int64
	anyRest bool
}

func (r *ranker) weightCosts(t *term) domainCosts {
	return r.countCosts(t, t.counter.domainCount(), t.cost)
}

func (r *ranker) spreadCosts(t *term) domainCosts {
	if len(t.Spread.GetShares()) > 0 {
		return r.shareCosts(t, t.counter.domainCount(), false)
	}
	allowed := int64(t.floor(t.Spread.GetMinDomains())) + int64(t.Bound)
	return r.countCosts(t, t.counter.domainCount(), func(count int32) int64 { return max(0, int64(count+t.self)-allowed) })
}

// countCosts gives each of some domains the cost of its count.
func (r *ranker) countCosts(t *term, domains int, cost func(count int32) int64) domainCosts {
	r.pieces = r.pieces[:0]
	for count, occupied := range t.net().occupied() {
		r.pieces = append(r.pieces, costedNodes{cost(count), occupied})
	}
	return domainCosts{r.pieces, cost(0), len(t.counter.counts) < domains}
}

// span returns the lowest cost and the highest, which are 0 if there is no domain.
func (c domainCosts) span() (least, worst int64) {
	if c.anyRest {
		least, worst = c.rest, c.rest
	} else if len(c.pieces) > 0 {
		least, worst = c.pieces[0].cost, c.pieces[0].cost
	}
	for _, p := range c.pieces {
		least, worst = min(least, p.cost), max(worst, p.cost)
	}
	return least, worst
}

// on returns what score gives one node, and the least that it gives any.
func (c domainCosts) on(t *term, slot int) (cost, least int64) {
	least, worst := c.span()
	cost = least
	if c.anyRest {
		cost = c.rest
	}
	if t.AllowUnlabeled {
		least, worst = min(least, 0), 0
	}
	if !t.counter.topology.labeled.Has(slot) {
		return worst, least
	}
	if at := slices.IndexFunc(c.pieces, func(p costedNodes) bool { return p.nodes.Has(slot) }); at >= 0 {
		cost = c.pieces[at].cost
	}
	return cost, least
}

// score gives the nodes the costs of their domains, and those in no domain the worst.
func (r *ranker) score(t *term, nodes bitset.Set, costs domainCosts) (base int64) {
	base, worst := costs.span()
	labeled := t.counter.topology.labeled
	r.scratch.CopyFrom(nodes)
	if r.scratch.AndNot(labeled); !r.scratch.Empty() {
		if t.AllowUnlabeled {
			base = min(base, 0)
			worst = 0
		}
		r.scores.Add(uint64(worst-base), r.scratch)
	}
	r.addPieces(base, len(nodes))
	if costs.anyRest && costs.rest > base {
		r.rest.CopyFrom(labeled)
		for _, p := range r.pieces {
			r.rest.Subtract(p.nodes)
		}
		r.scores.Add(uint64(costs.rest-base), r.rest)
	}
	return base
}

// addPieces scores the pieces by their costs above a base. Large ones of one cost,
// such as zones that are level, are added as one.
func (r *ranker) addPieces(base int64, words int) {
	const large = 8
	for i, p := range r.pieces {
		alike := func(other costedNodes) bool { return other.cost == p.cost && len(other.nodes) >= large }
		switch {
		case p.cost == base:
		case len(p.nodes) < large:
			r.scores.AddSparse(uint64(p.cost-base), p.nodes)
		case !slices.ContainsFunc(r.pieces[:i], alike):
			r.rest = append(r.rest[:0], make(bitset.Set, words)...)
			for _, other := range r.pieces[i:] {
				if alike(other) {
					r.rest.Include(other.nodes)
				}
			}
			r.scores.Add(uint64(p.cost-base), r.rest)
		}
	}
}

// A fullness is how full a domain is for its share.
type fullness struct {
	pods, share int64
	domain      *domain
}

func compareFullness(a, b fullness) int { return cmp.Compare(a.pods*b.share, b.pods*a.share) }

// shareCosts hands out pods as D'Hondt's method hands out seats: the next is
// due to the domain that it would leave least full for its share. maxSkew - 1
// more are let through anywhere, so equal shares act as a plain spread. Domains
// past that cost their place in order of fullness; unlisted ones come last.
//
// For shrinking, every domain costs its place in order of present fullness.
func (r *ranker) shareCosts(t *term, domains int, shrinking bool) domainCosts {
	r.nodes.work.addVisits(4 * len(t.Spread.GetShares()))
	var listed []fullness
	for value, share := range t.Spread.GetShares() {
		domain := t.counter.topology.domains[domainTerm(t.Per[0], value)]
		if domain != nil && t.counter.eligible.nodes().Intersects(domain.nodes) {
			listed = append(listed, fullness{t.count(domain) + 1, int64(share), domain})
		}
	}
	r.pieces = r.pieces[:0]
	var cost int64
	if len(listed) > 0 {
		previous := slices.MinFunc(listed, compareFullness)
		shift := int64(t.self) - int64(t.Bound)
		if shrinking {
			previous, shift = fullness{share: 1}, -1
		}
		for i := range listed {
			listed[i].pods += shift
		}
		slices.SortFunc(listed, compareFullness)
		for _, f := range listed {
			if compareFullness(f, previous) > 0 {
				cost, previous = cost+1, f
			}
			r.pieces = append(r.pieces, costedNodes{cost, f.domain.nodes})
		}
	}
	return domainCosts{r.pieces, cost + 1, len(listed) < domains}
}

// Which end of some costs to keep.
const cheapest, dearest = 1, -1

// keep narrows nodes to those that score would give the cheapest cost, or the dearest. It tries
// one cost after the other, which for one rule is quicker than adding them all up.
func (r *ranker) keep(end int64, t *term, nodes bitset.Set, costs domainCosts) {
	labeled, anyUnlabeled := t.counter.topology.labeled, t.counter.topology.labeledCount < r.nodes.Len()
	_, unlabeled := costs.span()
	if t.AllowUnlabeled {
		unlabeled = 0
	}
	r.costs = append(r.costs[:0], end*unlabeled)
	if costs.anyRest {
		r.costs = append(r.costs, end*costs.rest)
	}
	words := 0
	for _, p := range costs.pieces {
		r.costs, words = append(r.costs, end*p.cost), words+len(p.nodes)
	}
	slices.Sort(r.costs)
	if r.costs = slices.Compact(r.costs); len(r.costs) == 1 {
		return
	}
	for _, cost := range r.costs {
		cost *= end
		wordsAtCost := 0
		for _, p := range costs.pieces {
			if p.cost == cost {
				wordsAtCost += len(p.nodes)
			}
		}
		// The set starts with all labeled nodes or none, whichever leaves less to do.
		all := costs.anyRest && costs.rest == cost || !costs.anyRest && 2*wordsAtCost > words
		switch r.scratch.CopyFrom(nodes); {
		case !all && unlabeled == cost && anyUnlabeled:
			r.scratch.AndNot(labeled)
		case !all:
			clear(r.scratch)
		case unlabeled != cost && anyUnlabeled:
			r.scratch.And(labeled)
		}
		for _, p := range costs.pieces {
			if all && p.cost != cost {
				r.scratch.Subtract(p.nodes)
			} else if !all && p.cost == cost {
				r.scratch.Include(p.nodes)
			}
		}
		r.nodes.work.addVisits(1 + (len(nodes)+len(costs.pieces)+min(wordsAtCost, words-wordsAtCost))/wordsPerVisit)
		if !all {
			r.scratch.And(nodes)
		}
		if !r.scratch.Empty() {
			copy(nodes, r.scratch)
			return
		}
	}
}

// keepFullest narrows nodes to those of a rule's fullest domains, for shrinking. It also
// ranks the domains that a spread does not look at, since they may still have the group's
// pods.
func (r *ranker) keepFullest(t *term, nodes bitset.Set) {
	domains := len(t.counter.topology.domains)
	if len(t.Spread.GetShares()) > 0 {
		r.keep(dearest, t, nodes, r.shareCosts(t, domains, true))
	} else {
		r.keep(dearest, t, nodes, r.countCosts(t, domains, func(count int32) int64 { return int64(count) }))
	}
}
