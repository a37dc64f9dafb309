package meter

import (
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Limits in visits, of which a core makes some twenty million a second.
const (
	// MaxVisits is what one request may cost, over all its turns, before it is refused.
	MaxVisits = 120_000_000
	// maxEffort is where the parts of a request that can give up do so: a drain leaves the
	// other pods, and a search says that it gave up.
	maxEffort = 80_000_000
	// TurnVisits is how long anything fills caches before it lets other callers in.
	TurnVisits = 1_000_000
	// quickVisits is what a request may cost that has gone ahead of others.
	quickVisits = 400_000
)

// Turns is how far a request has got. All its changes are made in one turn. The ones before
// are undone, and only fill the caches that it needs.
type Turns struct {
	// Quick says that the next turn is a short one.
	Quick bool
	built int
}

// Take runs one turn. If that is stopped, the request is to be run again as next says, or
// else refused with the error.
func (t Turns) Take(w *placement.Work, run func()) (next Turns, again bool, err error) {
	limit, before := placement.Limit{Visits: max(1, MaxVisits-t.built), Building: TurnVisits}, w.Built()
	if t.Quick {
		limit.Visits = quickVisits
	}
	switch outcome := w.Within(limit, run); {
	case outcome == placement.Finished:
		return t, false, nil
	case outcome == placement.OutOfVisits && !t.Quick:
		return t, false, errTooCostly()
	default:
		return Turns{built: t.built + w.Built() - before}, true, nil
	}
}

// Effort returns the allowance of the turn that is about to begin.
func (t Turns) Effort(w *placement.Work) Allowance {
	return Allowance{w, w.Visits() + maxEffort - t.built}
}

// AtOnce runs what has no turns to take, and stops it if it costs more than a request may.
func AtOnce(w *placement.Work, run func()) error {
	if w.Within(placement.Limit{Visits: MaxVisits}, run) != placement.Finished {
		return errTooCostly()
	}
	return nil
}

// InBackground runs work that is no request's own, and reports whether it got to its end.
// If not, it has stopped before filling a cache, and will get further in the next batch.
func InBackground(w *placement.Work, run func()) bool {
	return w.Within(placement.Limit{Building: TurnVisits}, run) == placement.Finished
}

// Briefly runs a shortcut, and reports whether it got to its end within a turn.
func Briefly(w *placement.Work, run func()) bool {
	return w.Within(placement.Limit{Visits: TurnVisits}, run) == placement.Finished
}

func errTooCostly() error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
		"the request takes too much judging to hold other callers up for; split it, or use fewer distinct rules that select many pods")
}

// Advice is the allowance for one kind of advice in a response, such as its warnings. The
// zero value is unused.
type Advice struct{ spent int }

// All of one kind of advice may cost adviceVisits, and its last piece maxPieceVisits.
const adviceVisits, maxPieceVisits = 1_000_000, 4_000_000

// Try runs what works out one piece of advice, and reports whether that got to its end. It
// must change nothing. What it costs is not held against the request.
func (a *Advice) Try(w *placement.Work, advise func()) bool {
	if a.spent > adviceVisits {
		return false
	}
	before := w.Visits()
	outcome := w.Within(placement.Limit{Visits: maxPieceVisits}, advise)
	a.spent += w.Visits() - before
	return outcome == placement.Finished
}
