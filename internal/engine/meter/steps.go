package meter

import (
	"time"

	"github.com/schedd-project/schedd/internal/placement"
)

// Limits in search steps.
const (
	// SearchSteps is for one search: for a gang's nodes, or a preemptor's victims.
	SearchSteps = 30_000
	// MoveSteps is for one MovePods call.
	MoveSteps = 50_000
	// DrainSteps is for a drain's searches and second tries, beyond trying each pod once.
	DrainSteps = 60_000
	// RebalanceSteps is for a plan of moves, beyond judging each pod once.
	RebalanceSteps = 2_000_000
)

// A StepLimit is a number of search steps that may be made.
type StepLimit struct {
	work  *placement.Work
	until int
}

// LimitSteps allows some steps from now on.
func LimitSteps(w *placement.Work, steps int) StepLimit { return StepLimit{w, w.SearchSteps() + steps} }

// Left returns how many steps remain. It is negative once the limit is exceeded.
func (l StepLimit) Left() int { return l.until - l.work.SearchSteps() }

// Exceeded reports whether more steps were made than allowed.
func (l StepLimit) Exceeded() bool { return l.Left() < 0 }

// Extend allows some more steps.
func (l *StepLimit) Extend(steps int) { l.until += steps }

// A step takes about 5 µs, so retries get a fifth of the leader's time, and a burst of
// some twenty full searches beyond that.
const (
	timePerStep = 25 * time.Microsecond
	searchBurst = 15 * time.Second
)

// A Throttle spaces out the retries of searches. Almost any release makes a waiting gang
// or preemptor worth another search, so those that fail are paid for with a pause.
type Throttle struct {
	// OpensAt is when the next retry may run.
	OpensAt time.Time
}

// Open reports whether a retry may run.
func (t *Throttle) Open(now time.Time) bool { return !t.OpensAt.After(now) }

// Charge pays for a retry that failed.
func (t *Throttle) Charge(steps int, now time.Time) {
	if earliest := now.Add(-searchBurst); t.OpensAt.Before(earliest) {
		t.OpensAt = earliest
	}
	t.OpensAt = t.OpensAt.Add(time.Duration(steps) * timePerStep)
}
