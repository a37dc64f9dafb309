package lease

import (
	"time"

	"github.com/schedd-project/schedd/internal/placement"
)

// TimeLimits has the deadline of each placed pod that has a time limit. Unlike the other deadlines these
// follow from a stored time, so a new leader does not start them again.
type TimeLimits struct{ timers }

// NewTimeLimits returns no deadlines.
func NewTimeLimits() TimeLimits { return TimeLimits{newTimers()} }

// Track follows a pod that was stored or removed.
func (ts TimeLimits) Track(p *placement.Pod, exists bool, now time.Time) {
	old := ts.byID[p.ID]
	if !exists || p.EndTime() == 0 {
		ts.replace(old, Timer{})
		return
	}
	// The stored time is rounded down, and no pod is to end early.
	since := time.Unix(int64(p.Placed)+1, 0)
	if old != nil && old.node == p.Node && old.placed == p.Placed {
		since = old.since
	} else if now.Before(since) {
		since = now
	}
	limit := p.Spec.Object.GetTimeLimit().AsDuration()
	ts.replace(old, Timer{id: p.ID, Namespace: p.Namespace, Name: p.Name, node: p.Node, placed: p.Placed, ttl: limit, since: since, deadline: since.Add(limit)})
}
