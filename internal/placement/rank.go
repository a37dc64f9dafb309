package placement

import (
	"cmp"
	"math"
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

	scores        bitset.Scores
	pieces        []costedNodes
	scratch, rest bitset.Set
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
	for i := range weights {
		switch w := &weights[i]; {
		case w.taint != nil:
			r.scores.AddSparse(softTaintCost, w.taint.nodes)
		case w.preference != nil:
			base += r.scorePreference(w.preference, nodes)
		default:
			base += r.scoreCounts(&w.term, nodes, w.counter.domainCount(), w.cost)
		}
	}
	return base
}

func (r *ranker) scorePreference(p *model.BoundPreference, nodes bitset.Set) (base int64) {
	preferred := r.nodes.passing(p.Nodes).nodes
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
	if len(t.Spread.GetShares()) > 0 {
		return r.scoreShares(t, nodes, t.counter.domainCount(), false)
	}
	allowed := int64(t.counter.floor(t.Spread.GetMinDomains())) + int64(t.Bound)
	return r.scoreCounts(t, nodes, t.counter.domainCount(), func(count int32) int64 { return max(0, int64(count+t.self)-allowed) })
}

// scoreCounts gives each node the cost of its domain's count, among some domains.
func (r *ranker) scoreCounts(t *term, nodes bitset.Set, domains int, cost func(count int32) int64) (base int64) {
	r.pieces = r.pieces[:0]
	for count, occupied := range t.counter.occupied() {
		r.pieces = append(r.pieces, costedNodes{cost(count), occupied})
	}
	return r.scorePieces(t, nodes, cost(0), len(t.counter.counts) < domains)
}

// scorePieces gives the nodes in r.pieces their costs, the nodes of all other domains (if
// there are any) restCost, and nodes in no domain the worst of those.
func (r *ranker) scorePieces(t *term, nodes bitset.Set, restCost int64, anyRest bool) (base int64) {
	if len(r.pieces) == 0 && !anyRest {
		return 0
	}
	base, worst := int64(math.MaxInt64), int64(math.MinInt64)
	if anyRest {
		base, worst = restCost, restCost
	}
	for _, p := range r.pieces {
		base, worst = min(base, p.cost), max(worst, p.cost)
	}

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
	if anyRest && restCost > base {
		r.rest.CopyFrom(labeled)
		for _, p := range r.pieces {
			r.rest.Subtract(p.nodes)
		}
		r.scores.Add(uint64(restCost-base), r.rest)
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

// scoreShares hands out pods as D'Hondt's method hands out seats: the next is
// due to the domain that it would leave least full for its share. maxSkew - 1
// more are let through anywhere, so equal shares act as a plain spread. Domains
// past that cost their place in order of fullness; unlisted ones come last.
//
// For shrinking, every domain costs its place in order of present fullness.
func (r *ranker) scoreShares(t *term, nodes bitset.Set, domains int, shrinking bool) (base int64) {
	var listed []fullness
	for value, share := range t.Spread.GetShares() {
		domain := t.counter.topology.domains[domainTerm(t.Per[0], value)]
		if domain != nil && t.counter.eligible.nodes.Intersects(domain.nodes) {
			listed = append(listed, fullness{int64(t.counter.counts[domain]) + 1, int64(share), domain})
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
	return r.scorePieces(t, nodes, cost+1, len(listed) < domains)
}

// keepFullest narrows nodes to those of a rule's fullest domains, for shrinking. It also
// ranks the domains that a spread does not look at, since they may still have the group's
// pods.
func (r *ranker) keepFullest(t *term, nodes bitset.Set) {
	r.scores.Reset(nodes)
	domains := len(t.counter.topology.domains)
	if len(t.Spread.GetShares()) > 0 {
		r.scoreShares(t, nodes, domains, true)
	} else {
		r.scoreCounts(t, nodes, domains, func(count int32) int64 { return int64(count) })
	}
	r.scores.KeepHighest()
}
