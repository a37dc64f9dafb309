package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxVictimWork keeps the evictions for one pod within a log entry.
const maxVictimWork = maxQueueWork

// tieSteps is what a search spends, once it has an answer, on looking for an equal one
// whose victims can be placed again. In a full cluster there is none, and every node ties.
const tieSteps = 2_000

// An eviction is a victim as it was on its node, and whom it made room for.
type eviction struct{ victim, winner *placement.Pod }

// preempt places a waiting pod that fits nowhere by evicting others, if it can.
func (b *Batch) preempt(p *placement.Pod) (placed bool) {
	if b.state.MovesPaused() || !b.state.Pods.AnyBelow(p.Spec.Priority()) {
		return false
	}
	node, victims := findVictims(b.tx, p, b.ousted)
	if node == "" {
		return false
	}
	why := &storagev1.Eviction{Revision: b.state.Revision() + 1, EvictedFor: refTo(p)}
	for _, victim := range victims {
		loose := b.ousted(victim)
		loose.Eviction = why
		b.tx.PutPod(*loose)
		if victim.Group != "" {
			b.touch(groupName{victim.Namespace, victim.Group})
		}
		b.evictions = append(b.evictions, eviction{victim, p})
		b.queueWork += costOf(victim.Spec.Size())
	}
	b.putOn(*p, node)
	return true
}

func refTo(p *placement.Pod) *v1.PodRef {
	return &v1.PodRef{Namespace: p.Namespace, Name: p.Name, Uid: uid(p)}
}

// A hunt looks for the lightest toll for which some node admits a pod.
type hunt struct {
	tx *placement.Tx
	*placement.VictimFinder
	pod *placement.Pod
	// ousted returns a victim as it would wait.
	ousted          func(*placement.Pod) *placement.Pod
	limit, tieLimit int

	// The branch being tried: who is gone, and who may not go.
	node        string
	topPriority int32
	gone        []*placement.Pod
	spared      map[*placement.Pod]bool

	bestNode    string
	bestVictims []*placement.Pod
	best        placement.EvictionCost
}

// findVictims returns a node and the pods that must go for it to admit p, or "".
// If the budget runs out, they are the best so far, and still none is needless.
func findVictims(tx *placement.Tx, p *placement.Pod, ousted func(*placement.Pod) *placement.Pod) (node string, victims []*placement.Pod) {
	h := &hunt{tx: tx, pod: p, ousted: ousted, tieLimit: math.MaxInt, spared: map[*placement.Pod]bool{}, best: placement.EvictionCost{Priority: math.MaxInt32}}
	tx.Try(func() {
		h.VictimFinder = tx.State.Scheduler.NewVictimFinder(p)
		prospects := h.Candidates()
		h.limit = tx.State.Work.SearchSteps() + searchSteps
		for _, prospect := range prospects {
			for h.mayBeatBest(prospect.AtLeast) && !h.outOfSteps() {
				if h.node = h.TakeBest(prospect); h.node == "" {
					break
				}
				h.tryNode(prospect.AtLeast.Priority)
			}
		}
		if h.bestNode != "" && h.outOfSteps() {
			h.reprieve()
		}
	})
	slices.SortFunc(h.bestVictims, placement.ComparePods)
	return h.bestNode, h.bestVictims
}

func (h *hunt) outOfSteps() bool { return h.tx.State.Work.SearchSteps() > h.limit }

// mayBeatBest takes a lower bound, which says nothing of victims that would wait.
func (h *hunt) mayBeatBest(atLeast placement.EvictionCost) bool {
	if h.tx.State.Work.SearchSteps() > h.tieLimit {
		atLeast.Waiting = h.best.Waiting
	}
	return atLeast.Compare(h.best) < 0
}

func (h *hunt) blockades() ([]placement.Blockers, bool) {
	return h.BlockersOn(h.node, func(p *placement.Pod) bool { return p.Spec.Priority() <= h.topPriority && !h.spared[p] })
}

// tryNode lets ever higher priorities go, until that clears the node.
func (h *hunt) tryNode(lowest int32) {
	h.topPriority = h.best.Priority
	blockades, possible := h.blockades()
	if !possible {
		return
	}
	var priorities []int32
	for _, blockade := range blockades {
		for _, p := range blockade.Pods {
			priorities = append(priorities, max(lowest, p.Spec.Priority()))
		}
	}
	slices.Sort(priorities)
	for _, h.topPriority = range slices.Compact(priorities) {
		if h.topPriority > h.best.Priority || h.outOfSteps() {
			return
		}
		h.greedily()
		h.branch()
	}
}

// without runs f with some more pods gone.
func (h *hunt) without(pods []*placement.Pod, f func()) {
	mark, before := h.tx.Mark(), len(h.gone)
	for _, p := range pods {
		h.tx.DeletePod(p)
	}
	h.gone = append(h.gone, pods...)
	f()
	h.gone = h.gone[:before]
	h.tx.RollbackTo(mark)
}

// narrowest returns the blockade that leaves the least choice. It returns false
// if the branch ends here, because the node is clear or cannot beat the best.
func (h *hunt) narrowest() (placement.Blockers, bool) {
	blockades, possible := h.blockades()
	if !possible {
		return placement.Blockers{}, false
	}
	if len(blockades) == 0 {
		h.record()
		return placement.Blockers{}, false
	}
	needed := slices.MaxFunc(blockades, func(a, b placement.Blockers) int { return cmp.Compare(a.AtLeast, b.AtLeast) }).AtLeast
	atLeast := placement.EvictionCost{Priority: h.topPriority, Pods: len(h.gone) + needed}
	return slices.MinFunc(blockades, func(a, b placement.Blockers) int {
		return cmp.Compare(len(a.Pods)-a.AtLeast, len(b.Pods)-b.AtLeast)
	}), h.mayBeatBest(atLeast) && atLeast.Pods <= maxVictimWork
}

func (h *hunt) record() {
	toll, work := placement.EvictionCost{Priority: math.MinInt32, Pods: len(h.gone)}, 0
	for _, p := range h.gone {
		toll.Priority, work = max(toll.Priority, p.Spec.Priority()), work+costOf(p.Spec.Size())
	}
	if !h.mayBeatBest(toll) || work > maxVictimWork {
		return
	}
	if toll.Priority != h.best.Priority || toll.Pods != h.best.Pods {
		h.tieLimit = h.tx.State.Work.SearchSteps() + tieSteps
	}
	if toll.Waiting = h.countWaiting(); toll.Compare(h.best) < 0 {
		h.best, h.bestNode, h.bestVictims = toll, h.node, slices.Clone(h.gone)
	}
}

// countWaiting returns how many of those that are gone would find no node, in the order
// of the queue, once the pod has the cleared one.
func (h *hunt) countWaiting() (waiting int) {
	defer h.tx.RollbackTo(h.tx.Mark())
	winner := *h.pod
	winner.Node, winner.Domain = h.node, ""
	h.tx.PutPod(winner)
	for _, victim := range slices.SortedFunc(slices.Values(h.gone), func(a, b *placement.Pod) int {
		return placement.CompareWaiting(a.QueueKey(), b.QueueKey())
	}) {
		loose := h.ousted(victim)
		if loose.Node = h.tx.State.Scheduler.Choose(loose); loose.Node == "" {
			waiting++
		} else {
			h.tx.PutPod(*loose)
		}
	}
	return waiting
}

// greedily finds a first answer in few steps, however many victims it takes.
func (h *hunt) greedily() {
	if blockade, open := h.narrowest(); open {
		h.without(blockade.Pods[:blockade.AtLeast], h.greedily)
	}
}

// branch tries each pod of a blockade as the first of it to go.
func (h *hunt) branch() {
	blockade, open := h.narrowest()
	if !open {
		return
	}
	pods := blockade.Pods[:len(blockade.Pods)-blockade.AtLeast+1]
	for i, p := range pods {
		if h.outOfSteps() {
			break
		}
		if !slices.ContainsFunc(pods[:i], func(tried *placement.Pod) bool { return h.Interchangeable(tried, p) }) {
			h.without(pods[i:i+1], h.branch)
		}
		h.spared[p] = true
	}
	for _, p := range pods {
		delete(h.spared, p)
	}
}

// reprieve puts back the victims that turn out not to be in the way, the most
// important first.
func (h *hunt) reprieve() {
	slices.SortStableFunc(h.bestVictims, compareIgnoringAge)
	for _, p := range h.bestVictims {
		h.tx.DeletePod(p)
	}
	for before := 0; before != len(h.bestVictims); {
		before = len(h.bestVictims)
		h.bestVictims = slices.DeleteFunc(h.bestVictims, func(p *placement.Pod) bool {
			mark := h.tx.Mark()
			h.tx.PutPod(*p)
			needless := h.Admits(h.bestNode)
			if !needless {
				h.tx.RollbackTo(mark)
			}
			return needless
		})
	}
}
