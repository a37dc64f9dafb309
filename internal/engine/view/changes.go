package view

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
)

// A PodChange is one pod as it was before some changes and as it is after. Either may be nil.
type PodChange struct{ Before, After *placement.Pod }

func (f PodChange) pod() *placement.Pod {
	if f.After != nil {
		return f.After
	}
	return f.Before
}

// Arrived reports whether the pod has a node that it did not start on.
func (f PodChange) Arrived() bool {
	return f.After != nil && f.After.Node != "" && (f.Before == nil || f.Before.Node != f.After.Node)
}

// PodChanges sums up what some changes did to each pod, by namespace and name.
func PodChanges(changes []placement.Change) (pods []PodChange) {
	index := map[uint64]int{}
	for _, c := range changes {
		p, ok := c.Subject().(*placement.Pod)
		if !ok {
			continue
		}
		if _, seen := index[p.ID]; !seen {
			before, _ := c.Before.(*placement.Pod)
			index[p.ID], pods = len(pods), append(pods, PodChange{Before: before})
		}
		pods[index[p.ID]].After, _ = c.After.(*placement.Pod)
	}
	pods = slices.DeleteFunc(pods, func(f PodChange) bool { return f.pod() == nil })
	slices.SortStableFunc(pods, func(a, b PodChange) int { return placement.ComparePods(a.pod(), b.pod()) })
	return pods
}
