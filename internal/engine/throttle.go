package engine

import (
	"time"

	"github.com/schedd-project/schedd/internal/placement"
)

// Almost any release makes a waiting set or preemptor worth another search. The
// searches that fail are therefore paid for in time: at about 5 µs a step, they
// get a fifth of it, and a burst of some twenty full budgets beyond that.
const (
	timePerStep = 25 * time.Microsecond
	searchBurst = 15 * time.Second
)

// While searches are postponed, each batch still tries its first few small sets
// one by one.
const maxQuickTries, maxQuickPods = 8, 256

// A throttle spaces out the retries of searches.
type throttle struct {
	opensAt time.Time
	// waiting says that a search has been postponed until then.
	waiting bool
}

func (t *throttle) charge(steps int, now time.Time) {
	t.opensAt = later(t.opensAt, now.Add(-searchBurst)).Add(time.Duration(steps) * timePerStep)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// resumeSearch gives the search that has been postponed longest its turn.
func (b *Batch) resumeSearch() {
	for b.entitled == nil && b.state.Queue.AnyPostponed() && !b.term.searches.opensAt.After(b.now) {
		b.entitled = b.state.Queue.WakePostponed()
	}
}

// searchFor deals with a waiting pod that takes more than a decision to place.
// The first search is the caller's own, and only retries are rationed.
func (b *Batch) searchFor(p *placement.Pod) {
	isNew, entitled := p.Revision > b.state.Revision(), p == b.entitled
	if entitled {
		b.entitled = nil
	}
	if !isNew && !entitled && b.mustWaitItsTurn(p) {
		// Mostly no search is needed, and then lower priorities must not get in first.
		if b.quickTries++; p.Gang == 0 || b.quickTries > maxQuickTries || !b.placeSet(p, false) {
			b.state.Scheduler.Postpone(p)
		}
		return
	}
	start := b.state.Work.SearchSteps()
	if p.Gang != 0 && b.placeSet(p, true) || p.Gang == 0 && b.preempt(p) {
		return
	}
	if b.state.Scheduler.Sleep(p); !isNew {
		b.term.searches.charge(b.state.Work.SearchSteps()-start, b.now)
	}
}

// mustWaitItsTurn reports whether a retry is rationed just now. One with nobody to
// evict ends at once, and so is not.
func (b *Batch) mustWaitItsTurn(p *placement.Pod) bool {
	costly := p.Gang != 0 || b.state.Pods.AnyBelow(p.Spec.Priority())
	return b.mode == deciding && costly && (b.state.Queue.AnyPostponed() || b.term.searches.opensAt.After(b.now))
}
