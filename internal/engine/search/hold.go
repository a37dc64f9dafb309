package search

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxEndings is how many pods a search may take away to find where a gang would fit.
const maxEndings = 5_000

// Room is where a waiting pod or gang will fit once other work has ended, and how long that takes.
type Room struct {
	// Nodes has one for each pod.
	Nodes []string
	placement.Wait
}

// Soonest returns the room, among some nodes, that a pod or all the pods of a gang will have first, or nil if there is none.
func Soonest(tx *placement.Tx, pods []*placement.Pod, among placement.NodeSet) *Room {
	s := tx.State
	forecast := s.Scheduler.NewForecast()
	allowance := meter.ForMoves(s.Work)
	room := claim(tx, pods, func(i int) (string, placement.Wait) { return forecast.Soonest(pods[i], among) })
	// Pods that are alike, and that need no other, cannot be in each other's way by a poor choice.
	if room != nil || len(pods) == 1 || allowance.Spent() || !slices.ContainsFunc(pods, func(p *placement.Pod) bool {
		return !p.Spec.SameBytes(pods[0].Spec) || s.Scheduler.DependsOnOtherPods(p)
	}) {
		return room
	}
	if nodes := afterEndings(tx, pods, among); nodes != nil {
		return At(tx, pods, nodes, among)
	}
	return nil
}

// At returns the wait of some pods for a node each, or nil if they would not fit there, or a node is not among some.
func At(tx *placement.Tx, pods []*placement.Pod, nodes []string, among placement.NodeSet) *Room {
	forecast := tx.State.Scheduler.NewForecast()
	return claim(tx, pods, func(i int) (string, placement.Wait) {
		if wait, possible := forecast.At(pods[i], nodes[i], among); possible {
			return nodes[i], wait
		}
		return "", placement.Wait{}
	})
}

// claim gives each pod in turn the node that next returns.
func claim(tx *placement.Tx, pods []*placement.Pod, next func(i int) (string, placement.Wait)) (room *Room) {
	allowance, found := meter.ForWork(tx.State.Work, 2*meter.Chunk+2*len(pods)), Room{}
	tx.Try(func() {
		for i, p := range pods {
			node, wait := next(i)
			if node == "" || i < len(pods)-1 && allowance.Spent() {
				return
			}
			if found.Nodes, found.Wait = append(found.Nodes, node), found.And(wait); i < len(pods)-1 {
				putOnTrial(tx, p, node)
			}
		}
		room = &found
	})
	return room
}

// afterEndings searches for a gang's nodes with more and more of the pods gone that are expected to end.
func afterEndings(tx *placement.Tx, pods []*placement.Pod, among placement.NodeSet) (nodes []string) {
	const tries = 4
	endings, all := tx.State.Scheduler.NewForecast().Endings(pods, among, maxEndings)
	if !all || len(endings) == 0 {
		return nil
	}
	tx.Try(func() {
		allowance, gone := meter.ForMoves(tx.State.Work), 0
		for halvings := tries - 1; halvings >= 0 && nodes == nil; halvings-- {
			for ; gone <= (len(endings)-1)>>halvings; gone++ {
				tx.DeletePod(endings[gone])
			}
			if found := Gang(tx, allowance, nil, pods, among, true); found.Outcome == v1.PlaceResponse_SEARCH_FOUND {
				for _, p := range pods {
					nodes = append(nodes, found.Nodes[p.ID])
				}
			}
		}
	})
	return nodes
}
