package explain

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// gangReason says why a pod's gang waits, as of the last search for it.
func (e Explainer) gangReason(p *placement.Pod) string {
	s := e.State
	result, pods := s.Queue.GangResult(p.Gang), s.Queue.GangSize(p.Gang)
	switch {
	case result.Obstacle == "":
		return "together: it waits for a way to place its whole set"
	case slices.ContainsFunc(result.Namespaces, func(namespace string) bool { return !e.Audience.Sees(namespace) }):
		return "together: it waits with " + HiddenPod
	case result.Search == v1.PlaceResponse_SEARCH_GAVE_UP:
		return fmt.Sprintf("together: gave up on a set of %d, though there may be a way; %s", pods, result.Obstacle)
	}
	// The nodes may have changed since the search, in a way that called for no other.
	waits := fmt.Sprintf("together: it must wait with its set of %d; %s", pods, result.Obstacle)
	return e.within(func() string {
		if s.Scheduler.Hopeless(p.Gang) {
			return fmt.Sprintf("together: impossible for a set of %d; %s", pods, result.Obstacle)
		}
		return waits + e.preemptionNote(p)
	}, waits)
}
