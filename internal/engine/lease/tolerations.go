package lease

import (
	"time"

	"github.com/schedd-project/schedd/internal/placement"
)

// Tolerations has the deadline of each pod that tolerates a NoExecute taint of its node
// only for a duration.
type Tolerations struct{ timers }

// NewTolerations returns no deadlines.
func NewTolerations() Tolerations { return Tolerations{newTimers()} }

// Track says for how long in all a pod may stay on its node, or 0 for no limit.
func (ts Tolerations) Track(p *placement.Pod, limit time.Duration, now time.Time) {
	old := ts.byID[p.ID]
	if old == nil && limit == 0 || old != nil && old.ttl == limit && old.node == p.Node {
		return
	}
	t := Timer{id: p.ID, Namespace: p.Namespace, Name: p.Name, node: p.Node, ttl: limit, since: now, deadline: now.Add(limit)}
	// On the same node the time runs on. If each new limit restarted it, a second taint
	// that comes and goes would put the end off for ever.
	if old != nil && old.node == p.Node {
		if t.since = old.since; limit > old.ttl {
			t.deadline = old.since.Add(limit)
		} else if old.deadline.Before(t.deadline) {
			t.deadline = old.deadline
		}
	}
	ts.replace(old, t)
}
