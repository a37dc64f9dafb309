package meter

import (
	"time"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// MaxChangedBytes refuses a small request that would rewrite far more.
const MaxChangedBytes = 64 << 20

// An Allowance is a number of visits that may be made. The zero one never runs out.
type Allowance struct {
	work  *placement.Work
	until int
}

// ForSearch allows what a search may cost that is no part of a request.
func ForSearch(w *placement.Work) Allowance { return Turns{}.Effort(w) }

// ForPage allows what one page of a list may cost.
func ForPage(w *placement.Work) Allowance { return Allowance{w, w.Visits() + 2*adviceVisits} }

// ForWork allows as many visits as count for some units of work.
func ForWork(w *placement.Work, work int) Allowance {
	return Allowance{w, w.Visits() + work*visitsPerWork}
}

// ForMoves allows what a list of moves may cost before the rest is left for another call.
func ForMoves(w *placement.Work) Allowance { return Allowance{w, w.Visits() + 2*TurnVisits} }

// Until returns the count of visits at which the allowance ends.
func (a Allowance) Until() int { return a.until }

// Spent reports whether the allowance has run out.
func (a Allowance) Spent() bool { return a.work != nil && a.work.Visits() > a.until }

// MaxWaiting bounds the pending pods and those that groups have yet to make.
const MaxWaiting = 2_000_000

// CheckChanges refuses a request whose changes are too large to store.
func CheckChanges(changes []placement.Change) error {
	bytes := 0
	for _, c := range changes {
		if bytes += c.Size(); bytes > MaxChangedBytes {
			return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the request would rewrite more than %d MiB of nodes and pods; change fewer at a time", MaxChangedBytes>>20)
		}
	}
	return nil
}

// Limits in search steps.
const (
	// SearchSteps is for one search: for a gang's nodes, or a preemptor's victims.
	SearchSteps = 30_000
	// MoveSteps is for one MovePods call.
	MoveSteps = 50_000
	// DrainSteps is for a drain's searches and second tries, beyond trying each pod once.
	DrainSteps = 60_000
	// ArrangeSteps is for the searches among the pods that one revision places.
	ArrangeSteps = 60_000
	// RebalanceSteps is for a plan of moves, beyond judging each pod once.
	RebalanceSteps = 2_000_000
	// RoomSteps is for all of a plan's searches for moves that let waiting pods in.
	RoomSteps = 1_000_000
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

// A visit takes about 50 ns, so retries get a fifth of the leader's time, and a burst of
// some twenty full searches beyond that.
const (
	timePerVisit = 250 * time.Nanosecond
	searchBurst  = 15 * time.Second
)

// A Throttle spaces out the retries of searches. Almost any release makes a waiting gang
// or preemptor worth another search, so those that fail are paid for with a pause.
type Throttle struct {
	// OpensAt is when the next retry may run.
	OpensAt time.Time
}

// Open reports whether a retry may run.
func (t *Throttle) Open(now time.Time) bool { return !t.OpensAt.After(now) }

// NextOpen returns the first time, from one on, when a retry may run.
func (t *Throttle) NextOpen(from time.Time) time.Time {
	if t.Open(from) {
		return from
	}
	return t.OpensAt
}

// Charge pays for a retry that failed.
func (t *Throttle) Charge(visits int, now time.Time) {
	t.pause(time.Duration(visits)*timePerVisit, searchBurst, now)
}

// ChargeForHolds pays for finding room to hold. That is done again after almost any release, and no
// caller waits for it, so it gets a fortieth of the leader's time, and a burst of some 100 ms beyond that.
// Its visits take twice the usual time, since each is to a pod that is in no cache.
func (t *Throttle) ChargeForHolds(visits int, now time.Time) {
	const timePerVisit, burst = 4 * time.Microsecond, 4 * time.Second
	t.pause(time.Duration(visits)*timePerVisit, burst, now)
}

func (t *Throttle) pause(length, burst time.Duration, now time.Time) {
	if earliest := now.Add(-burst); t.OpensAt.Before(earliest) {
		t.OpensAt = earliest
	}
	t.OpensAt = t.OpensAt.Add(length)
}
