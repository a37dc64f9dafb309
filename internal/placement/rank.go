package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Soft rules are scored as costs, lowest best. bitset.Scores takes no negative
// numbers, so each function here adds a node's cost above some base, and
// returns that base. Only explanations need it.

// A piece is some nodes with one cost.
type piece struct {
	cost  int64
	nodes bitset.Sparse
}

// A weight gives or takes points. One of its fields is set.
type weight struct {
	taint      *taintedNodes
	preference *boundPreference
	term
}

// scoreWeights scores the nodes by some weights. A node's points are the
// negative of its cost.
func (d *decision) scoreWeights(weights []weight, nodes bitset.Set) (base int64) {
	d.scores.Reset(nodes)
	for i := range weights {
		switch w := &weights[i]; {
		case w.taint != nil:
			d.scores.AddSparse(softTaintCost, w.taint.nodes)
		case w.preference != nil:
			base += d.scorePreference(w.preference, nodes)
		default:
			base += d.scoreCounts(&w.term, nodes, w.counter.domainCount(), w.cost)
		}
	}
	return base
}

func (d *decision) scorePreference(p *boundPreference, nodes bitset.Set) (base int64) {
	preferred := d.s.nodeSet(p.nodes).nodes
	if p.weight < 0 {
		d.scores.Add(uint64(-p.weight), preferred)
		return 0
	}
	d.spare.CopyFrom(nodes)
	d.spare.AndNot(preferred)
	d.scores.Add(uint64(p.weight), d.spare)
	return -p.weight
}

// cost is what a soft conflict, limit or affinity costs a domain with some pods.
func (t *term) cost(count int32) int64 {
	switch count = max(0, count-t.inside); {
	case t.kind != v1.Cause_KIND_AFFINITY:
		return t.weight * max(0, int64(count+t.self)-int64(t.bound))
	case count >= t.bound:
		return -t.weight
	default:
		return 0
	}
}

// scoreSpread scores the nodes by their excess over a soft spread's maxSkew.
func (d *decision) scoreSpread(t *term, nodes bitset.Set) (base int64) {
	d.scores.Reset(nodes)
	if len(t.spread.GetShares()) > 0 {
		return d.scoreShares(t, nodes, t.counter.domainCount(), false)
	}
	allowed := int64(t.counter.floor(t.spread.GetMinDomains())) + int64(t.bound)
	return d.scoreCounts(t, nodes, t.counter.domainCount(), func(count int32) int64 { return max(0, int64(count+t.self)-allowed) })
}

// scoreCounts gives each node the cost of its domain's count, among some domains.
func (d *decision) scoreCounts(t *term, nodes bitset.Set, domains int, cost func(count int32) int64) (base int64) {
	d.pieces = d.pieces[:0]
	for count, occupied := range t.counter.occupied() {
		d.pieces = append(d.pieces, piece{cost(count), occupied})
	}
	return d.scorePieces(t, nodes, cost(0), len(t.counter.counts) < domains)
}

// scorePieces gives the nodes in d.pieces their costs, the nodes of all other
// domains (if there are any) restCost, and nodes in no domain the worst of those.
func (d *decision) scorePieces(t *term, nodes bitset.Set, restCost int64, anyRest bool) (base int64) {
	if len(d.pieces) == 0 && !anyRest {
		return 0
	}
	base, worst := int64(math.MaxInt64), int64(math.MinInt64)
	if anyRest {
		base, worst = restCost, restCost
	}
	for _, p := range d.pieces {
		base, worst = min(base, p.cost), max(worst, p.cost)
	}

	labeled := t.counter.topology.labeled
	d.spare.CopyFrom(nodes)
	if d.spare.AndNot(labeled); !d.spare.Empty() {
		if t.allowUnlabeled {
			base = min(base, 0)
			worst = 0
		}
		d.scores.Add(uint64(worst-base), d.spare)
	}
	d.addPieces(base, len(nodes))
	if anyRest && restCost > base {
		d.rest.CopyFrom(labeled)
		for _, p := range d.pieces {
			d.rest.Subtract(p.nodes)
		}
		d.scores.Add(uint64(restCost-base), d.rest)
	}
	return base
}

// addPieces scores the pieces by their costs above a base. Large ones of one cost,
// such as zones that are level, are added as one.
func (d *decision) addPieces(base int64, words int) {
	const large = 8
	for i, p := range d.pieces {
		alike := func(other piece) bool { return other.cost == p.cost && len(other.nodes) >= large }
		switch {
		case p.cost == base:
		case len(p.nodes) < large:
			d.scores.AddSparse(uint64(p.cost-base), p.nodes)
		case !slices.ContainsFunc(d.pieces[:i], alike):
			d.rest = append(d.rest[:0], make(bitset.Set, words)...)
			for _, other := range d.pieces[i:] {
				if alike(other) {
					d.rest.Include(other.nodes)
				}
			}
			d.scores.Add(uint64(p.cost-base), d.rest)
		}
	}
}

// A fill is how full a domain is for its share.
type fill struct {
	pods, share int64
	domain      *domain
}

func compareFills(a, b fill) int { return cmp.Compare(a.pods*b.share, b.pods*a.share) }

// scoreShares hands out pods as D'Hondt's method hands out seats: the next is
// due to the domain that it would leave least full for its share. maxSkew - 1
// more are let through anywhere, so equal shares act as a plain spread. Domains
// past that cost their place in order of fullness; unlisted ones come last.
//
// For shrinking, every domain costs its place in order of present fullness.
func (d *decision) scoreShares(t *term, nodes bitset.Set, domains int, shrinking bool) (base int64) {
	var listed []fill
	for value, share := range t.spread.GetShares() {
		domain := t.counter.topology.domains[domainTerm(t.per[0], value)]
		if domain != nil && t.counter.eligible.nodes.Intersects(domain.nodes) {
			listed = append(listed, fill{int64(t.counter.counts[domain]) + 1, int64(share), domain})
		}
	}
	d.pieces = d.pieces[:0]
	var cost int64
	if len(listed) > 0 {
		previous := slices.MinFunc(listed, compareFills)
		shift := int64(t.self) - int64(t.bound)
		if shrinking {
			previous, shift = fill{share: 1}, -1
		}
		for i := range listed {
			listed[i].pods += shift
		}
		slices.SortFunc(listed, compareFills)
		for _, f := range listed {
			if compareFills(f, previous) > 0 {
				cost, previous = cost+1, f
			}
			d.pieces = append(d.pieces, piece{cost, f.domain.nodes})
		}
	}
	return d.scorePieces(t, nodes, cost+1, len(listed) < domains)
}
