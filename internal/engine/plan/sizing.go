package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
)

// A merit is how well some added nodes serve.
type merit struct {
	unplaced int
	score    placement.Score
	// final says that no nodes could serve better.
	final bool
}

func (m merit) compare(other merit) int {
	return cmp.Or(cmp.Compare(other.unplaced, m.unplaced), m.score.Compare(other.score))
}

// A sizing looks for the fewest nodes, counted by template, that reach the best
// merit. It knows nothing of rules: it only tries counts.
type sizing struct {
	least []int
	// most is how many more nodes of one template are worth trying.
	most int
	// stopsAtPlateau gives up on more nodes once doubling them has not helped.
	stopsAtPlateau bool
	// guess is counts that are likely to suffice, if any are known.
	guess []int

	try   func(counts []int) (merit, error)
	tried map[string]merit
	err   error

	best      []int
	bestMerit merit
}

func newSizing(least []int, most int, try func([]int) (merit, error)) *sizing {
	return &sizing{least: least, most: most, try: try, tried: map[string]merit{}}
}

func (z *sizing) solve() ([]int, error) {
	z.best, z.bestMerit = z.least, z.meritOf(z.least)
	if z.guess != nil && !z.bestMerit.final && z.meritOf(z.guess).compare(z.bestMerit) > 0 {
		z.best, z.bestMerit = z.guess, z.meritOf(z.guess)
	}
	z.double(func(int) bool { return true })
	// A template can do harm, as when it opens a zone that a spread must then fill.
	for i := 0; i < len(z.least) && len(z.least) > 1 && !z.stopsAtPlateau; i++ {
		z.double(func(j int) bool { return j == i })
		z.double(func(j int) bool { return j != i })
	}
	z.best = z.trimmed(z.best)

	// One large template may do with fewer nodes than a mix.
	for i := range z.least {
		alone := z.plus(total(z.best)-total(z.least), func(j int) bool { return j == i })
		if !z.suffices(alone) {
			continue
		}
		if alone = z.trimmed(alone); cmp.Or(cmp.Compare(total(z.best), total(alone)), slices.Compare(alone, z.best)) > 0 {
			z.best = alone
		}
	}
	return z.best, z.err
}

func total(counts []int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (z *sizing) meritOf(counts []int) merit {
	key := fmt.Sprint(counts)
	if _, known := z.tried[key]; !known && z.err == nil {
		z.tried[key], z.err = z.try(counts)
	}
	return z.tried[key]
}

func (z *sizing) suffices(counts []int) bool { return z.meritOf(counts).compare(z.bestMerit) >= 0 }

// plus returns the least counts, with n more of some templates.
func (z *sizing) plus(n int, uses func(template int) bool) []int {
	counts := slices.Clone(z.least)
	for i := range counts {
		if uses(i) {
			counts[i] += n
		}
	}
	return counts
}

// double tries ever more nodes of some templates, and keeps what beats the best.
func (z *sizing) double(uses func(template int) bool) {
	most := min(z.most, (maxAddedNodes-total(z.least))/(total(z.plus(1, uses))-total(z.least)))
	for n := 1; n <= most && !z.bestMerit.final; n = max(n+1, min(2*n, most)) {
		counts := z.plus(n, uses)
		if m := z.meritOf(counts); m.compare(z.bestMerit) > 0 {
			z.best, z.bestMerit = counts, m
		} else if z.stopsAtPlateau && n > 1 {
			return
		}
	}
}

// trimmed lowers counts that suffice, later templates first, until none can be
// lowered by one.
func (z *sizing) trimmed(counts []int) []int {
	counts = slices.Clone(counts)
	for before := -1; before != total(counts); {
		before = total(counts)
		for i := len(counts) - 1; i >= 0; i-- {
			with := func(n int) []int { return slices.Replace(slices.Clone(counts), i, i+1, n) }
			switch low := z.least[i]; {
			case counts[i] == low:
			case z.suffices(with(low)):
				counts[i] = low
			case z.suffices(with(counts[i] - 1)):
				// low does not suffice, and counts[i] does.
				for counts[i]--; counts[i]-low > 1; {
					if middle := (low + counts[i]) / 2; z.suffices(with(middle)) {
						counts[i] = middle
					} else {
						low = middle
					}
				}
			}
		}
	}
	return counts
}
