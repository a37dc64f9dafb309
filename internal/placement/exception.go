package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// exceptions is the part of a guard that deals with its carriers' exceptions.
//
// With different(tenant), the carriers of each tenant have a rule of their own, and a
// newcomer is bound by all but its own tenant's. To spare it a look at each, the guard keeps
// by domain the pressure of the rule that is nearest to broken, and for that one rule how
// much lower the pressure would be without it.
type exceptions struct {
	byValue  map[model.Exception]*exception
	inDomain map[*domain]*domainCarriers
	pressure tally

	// stale has the domains whose pressure is to be worked out again, and unfilled the
	// exceptions whose counters are yet to be filled. Only a decision does either.
	stale    map[*domain]struct{}
	unfilled map[*exception]struct{}
}

// The pressures on a domain. At any other, a rule has room for one more pod.
const (
	atLimit   = 1
	overLimit = 2
)

// An exception is the carriers that exempt one value.
type exception struct {
	model.Exception
	carriers int32
	// exempted counts the pods that they exempt. A conflict needs no count, and has nil.
	exempted *counter
	relief   tally
}

type domainCarriers struct {
	counts map[*exception]int32
	// worst is the exception whose relief has this domain, if any.
	worst *exception
}

func newExceptions(t *topology) *exceptions {
	return &exceptions{
		byValue: map[model.Exception]*exception{}, inDomain: map[*domain]*domainCarriers{}, pressure: tally{topology: t},
		stale: map[*domain]struct{}{}, unfilled: map[*exception]struct{}{},
	}
}

// addException counts a carrier of a guard by its exception, or with -1 takes it out.
func (x *ruleIndex) addException(g *guard, r *model.BoundRule, d *domain, delta int32) {
	all := g.exceptions
	e := all.byValue[r.Exception]
	if e == nil {
		e = &exception{Exception: r.Exception, relief: tally{topology: all.pressure.topology}}
		if all.byValue[r.Exception] = e; g.max > 0 {
			e.exempted = x.emptyCounterOf(r.Exempted)
			e.exempted.users++
			all.unfilled[e] = struct{}{}
		}
	}
	if e.carriers += delta; e.carriers == 0 {
		delete(all.byValue, r.Exception)
		if delete(all.unfilled, e); e.exempted != nil {
			e.exempted.users--
		}
	}

	here := all.inDomain[d]
	if here == nil {
		here = &domainCarriers{counts: map[*exception]int32{}}
		all.inDomain[d] = here
	}
	if here.counts[e] += delta; here.counts[e] == 0 {
		delete(here.counts, e)
	}
	x.work.addVisits(2 * visitsPerCount)
	if all.stale[d] = struct{}{}; len(here.counts) == 0 {
		// The domain may be about to go, and no tally may count anything in it then.
		g.updatePressure(d)
		delete(all.inDomain, d)
	}
}

// countChanged follows a change to the guard's counter.
func (all *exceptions) countChanged(d *domain) {
	if all.inDomain[d] != nil {
		all.stale[d] = struct{}{}
	}
}

// fillExceptions fills the counters that a guard's pressure follows from.
func (x *ruleIndex) fillExceptions(all *exceptions) {
	if len(all.unfilled) == 0 {
		return
	}
	for _, e := range slices.SortedFunc(maps.Keys(all.unfilled), compareExceptions) {
		x.fill(e.exempted)
		delete(all.unfilled, e)
	}
}

func compareExceptions(a, b *exception) int { return cmp.Compare(a.Value, b.Value) }

// pressureOn returns the pressure of the rules that bind a pod with some exception. The
// guard's counters must be filled.
func (g *guard) pressureOn(newcomer model.Exception) netTally {
	all := g.exceptions
	if len(all.stale) > 0 {
		for d := range all.stale {
			g.updatePressure(d)
		}
		// Going through a map takes as long as when it was fullest.
		all.stale = map[*domain]struct{}{}
	}
	if e := all.byValue[newcomer]; e != nil {
		return netTally{&all.pressure, &e.relief}
	}
	return all.pressure.net()
}

// pressureOf returns how near one exception's rule is to broken in a domain.
func (g *guard) pressureOf(e *exception, d *domain) int32 {
	if g.max == 0 {
		return atLimit
	}
	return min(overLimit, max(0, g.counter.counts[d]-e.exempted.counts[d]-g.max+1))
}

func (g *guard) updatePressure(d *domain) {
	all, here := g.exceptions, g.exceptions.inDomain[d]
	delete(all.stale, d)
	var worst *exception
	var highest, second int32
	if g.max == 0 || g.counter.counts[d] >= g.max {
		// Few rules can be under their limit where the pods together are not, so this ends early.
		g.counter.topology.work.addVisits(min(len(here.counts), int(g.max)+2))
		for e := range here.counts {
			pressure := g.pressureOf(e, d)
			if second = max(second, min(highest, pressure)); pressure > highest {
				worst, highest = e, pressure
			}
			if second == min(overLimit, g.max+1) {
				break
			}
		}
	}
	if here.worst != nil {
		here.worst.relief.add(d, -here.worst.relief.counts[d])
	}
	if here.worst = nil; highest > second {
		here.worst = worst
		worst.relief.add(d, highest-second)
	}
	all.pressure.add(d, highest-all.pressure.counts[d])
}

// closing returns the first exception whose rule keeps a pod with another out of a domain, or nil.
func (g *guard) closing(d *domain, newcomer model.Exception) (first *exception) {
	if here := g.exceptions.inDomain[d]; here != nil {
		for e := range here.counts {
			if e.Exception != newcomer && g.pressureOf(e, d) > 0 && (first == nil || compareExceptions(e, first) < 0) {
				first = e
			}
		}
	}
	return first
}
