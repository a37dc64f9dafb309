package search

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// maxOneByOne is how large a gang may be for each of its pods to get a search for victims.
	maxOneByOne = 1_000
	// maxToImprove is how many units are worth taking away to see whether lower priorities would do.
	maxToImprove = 5_000
	// maxHeirs keeps within a log entry the names of the pods that wait for the victims' tasks.
	maxHeirs = 100_000
)

// A Clearing is the outcome of searching for the pods that must go for a whole gang to fit.
type Clearing struct {
	Outcome v1.PlaceResponse_Search
	Nodes   map[uint64]string // by pod id
	Victims []Victim
}

// A Victim is a pod to evict, and the pods that must not start until it has stopped. There is at least one.
type Victim struct {
	Pod   *placement.Pod
	Heirs []*placement.Pod
}

// A plan is a node for each pod of a gang, and what must go for them.
type plan struct {
	nodes map[uint64]string
	units [][]*placement.Pod
}

// A clearingSearch finds some plan, puts back the victims that it can do without, and starts again
// with only lower priorities, until that fails.
type clearingSearch struct {
	tx           *placement.Tx
	scheduler    *placement.Scheduler
	allowance    meter.Allowance
	pods         []*placement.Pod
	warrant      *placement.Warrant
	surroundings *placement.Surroundings
	// unsure says that some part of the search gave up.
	unsure bool
}

// GangVictims is Victims for all the pods of a gang. The victims have the lowest top priority and none
// is needless, but they may not be the fewest.
func GangVictims(tx *placement.Tx, allowance meter.Allowance, pods []*placement.Pod) Clearing {
	s := &clearingSearch{tx: tx, scheduler: tx.State.Scheduler, allowance: allowance, pods: pods}
	best := s.best()
	switch {
	case allowance.Spent() || best == nil && s.unsure:
		return Clearing{Outcome: v1.PlaceResponse_SEARCH_GAVE_UP}
	case best == nil || s.soonNeedless(best):
		return Clearing{Outcome: v1.PlaceResponse_SEARCH_IMPOSSIBLE}
	}
	victims, fit := s.withHeirs(best)
	if !fit {
		return Clearing{Outcome: v1.PlaceResponse_SEARCH_GAVE_UP}
	}
	return Clearing{v1.PlaceResponse_SEARCH_FOUND, best.nodes, victims}
}

func (s *clearingSearch) best() (best *plan) {
	state := s.tx.State
	gang := s.scheduler.NewGang(s.pods, state.Nodes.AllBut(nil), s.allowance.Until())
	if gang == nil {
		return nil
	}
	s.warrant = s.scheduler.WarrantOf(s.pods...)
	s.surroundings = gang.Surroundings(s.warrant)
	for !s.allowance.Spent() && state.Pods.AnyBelow(s.warrant.Below) && gang.MayFitUnder(s.warrant) {
		next, conclusive := s.oneByOne()
		if next == nil && !conclusive {
			next = s.inBulk(best != nil)
		}
		if next == nil {
			break
		}
		s.reprieve(next)
		best, s.warrant.Below = next, math.MinInt32
		for _, unit := range next.units {
			s.warrant.Below = max(s.warrant.Below, topPriority(unit))
		}
	}
	if best != nil && !s.surroundings.Plain() {
		s.rearrange(best)
	}
	return best
}

func topPriority(pods []*placement.Pod) int32 {
	return slices.MinFunc(pods, placement.ByPriority).Spec.Priority()
}

func (s *clearingSearch) remove(units [][]*placement.Pod) {
	for _, unit := range units {
		for _, p := range unit {
			s.tx.DeletePod(p)
		}
	}
}

// oneByOne lets each pod in turn preempt as it would alone. If that fails, it reports whether no other way could do better.
func (s *clearingSearch) oneByOne() (found *plan, conclusive bool) {
	if len(s.pods) > maxOneByOne {
		return nil, false
	}
	s.tx.Try(func() {
		next := &plan{nodes: make(map[uint64]string, len(s.pods))}
		for _, p := range s.pods {
			if s.allowance.Spent() {
				return
			}
			node := s.scheduler.Choose(p)
			if node == "" {
				victims := searchVictims(s.tx, p, s.warrant, len(s.pods))
				if node = victims.bestNode; node == "" {
					conclusive = s.surroundings.Plain() && !victims.limit.Exceeded()
					return
				}
				units := s.warrant.Units(victims.bestVictims)
				s.remove(units)
				next.units = append(next.units, units...)
			}
			putOnTrial(s.tx, p, node)
			next.nodes[p.ID] = node
		}
		if s.dependentsHold(next.nodes) {
			found = next
		}
	})
	return found, conclusive
}

// inBulk searches for the gang's nodes with more and more of the possible victims gone.
func (s *clearingSearch) inBulk(improving bool) (found *plan) {
	units := s.surroundings.Victims()
	if improving && len(units) > maxToImprove {
		return nil
	}
	s.tx.Try(func() {
		for gone := 0; gone < len(units) && found == nil && !s.allowance.Spent(); {
			more := min(len(units), max(len(s.pods), 4*gone))
			s.remove(units[gone:more])
			gone = more
			solution := s.searchNodes()
			if s.unsure = solution.Outcome == v1.PlaceResponse_SEARCH_GAVE_UP; solution.Outcome == v1.PlaceResponse_SEARCH_FOUND {
				found = &plan{solution.Nodes, units[:gone]}
				slices.Reverse(found.units) // so that the dearest are put back first
			}
		}
	})
	return found
}

func (s *clearingSearch) searchNodes() Solution {
	return Gang(s.tx, s.allowance, nil, s.pods, s.tx.State.Nodes.AllBut(nil), true)
}

// nodeFor judges a pod of the gang, which is stored as placed, as if it were the last to come.
func (s *clearingSearch) nodeFor(p *placement.Pod, among placement.NodeSet) string {
	defer s.tx.RollbackTo(s.tx.Mark())
	return s.scheduler.ChooseAmong(among, s.tx.PutPod(*p), nil)
}

func (s *clearingSearch) holds(p *placement.Pod, node string) bool {
	return s.nodeFor(p, s.tx.State.Nodes.Only(slices.Values([]string{node}))) != ""
}

// dependentsHold judges the pods that the coming and going of others may have undone.
func (s *clearingSearch) dependentsHold(nodes map[uint64]string) bool {
	return s.surroundings.Plain() || !slices.ContainsFunc(s.pods, func(p *placement.Pod) bool {
		return s.scheduler.DependsOnOtherPods(p) && !s.holds(p, nodes[p.ID])
	})
}

// putBackWhile offers each unit of a plan to mayStay, with its pods stored again, until none more stays. The
// highest priorities are first, and then the largest units. All the units must be gone.
func (s *clearingSearch) putBackWhile(pl *plan, mayStay func(unit []*placement.Pod) bool) {
	slices.SortStableFunc(pl.units, func(a, b []*placement.Pod) int {
		return cmp.Or(cmp.Compare(s.warrant.PriorityOf(b[0]), s.warrant.PriorityOf(a[0])), len(b)-len(a))
	})
	for before := 0; before != len(pl.units); {
		before = len(pl.units)
		pl.units = slices.DeleteFunc(pl.units, func(unit []*placement.Pod) bool {
			return !s.allowance.Spent() && putBackIf(s.tx, unit, func() bool { return mayStay(unit) })
		})
	}
}

// carryOut removes a plan's victims and places the gang. It returns the gang's pods by node.
func (s *clearingSearch) carryOut(pl *plan) map[string][]*placement.Pod {
	s.remove(pl.units)
	for _, p := range s.pods {
		putOnTrial(s.tx, p, pl.nodes[p.ID])
	}
	return s.byNode(pl)
}

func (s *clearingSearch) byNode(pl *plan) map[string][]*placement.Pod {
	byNode := map[string][]*placement.Pod{}
	for _, p := range s.pods {
		byNode[pl.nodes[p.ID]] = append(byNode[pl.nodes[p.ID]], p)
	}
	return byNode
}

// eachHolds asks a test of the pods of the gang that a unit could be in the way of, the nearest first.
func (s *clearingSearch) eachHolds(unit []*placement.Pod, byNode map[string][]*placement.Pod, test func(*placement.Pod) bool) bool {
	fails := func(p *placement.Pod) bool { return !test(p) }
	for _, victim := range unit {
		if slices.ContainsFunc(byNode[victim.Node], fails) {
			return false
		}
	}
	return !slices.ContainsFunc(unit, s.surroundings.Remote) || !slices.ContainsFunc(s.pods, fails)
}

// reprieve puts back the victims that are in the way of no pod which has nowhere else to go.
func (s *clearingSearch) reprieve(pl *plan) {
	s.tx.Try(func() {
		byNode, anywhere := s.carryOut(pl), s.tx.State.Nodes.AllBut(nil)
		s.putBackWhile(pl, func(unit []*placement.Pod) bool {
			left := map[uint64]string{} // where the pods were that have given way
			stays := s.eachHolds(unit, byNode, func(p *placement.Pod) bool {
				if s.holds(p, pl.nodes[p.ID]) {
					return true
				}
				node := s.nodeFor(p, anywhere)
				if node != "" {
					left[p.ID], pl.nodes[p.ID] = cmp.Or(left[p.ID], pl.nodes[p.ID]), node
					putOnTrial(s.tx, p, node)
				}
				return node != ""
			}) && (len(left) == 0 || s.dependentsHold(pl.nodes))
			if !stays {
				maps.Copy(pl.nodes, left)
			} else if len(left) > 0 {
				byNode = s.byNode(pl)
			}
			return stays
		})
	})
}

// rearrange is reprieve with a search for all the gang's nodes, for as many victims as its steps allow.
func (s *clearingSearch) rearrange(pl *plan) {
	limit, before := meter.LimitSteps(s.tx.State.Work, meter.SearchSteps), len(pl.units)
	s.tx.Try(func() {
		s.remove(pl.units)
		s.putBackWhile(pl, func([]*placement.Pod) bool {
			if limit.Exceeded() {
				return false
			}
			solution := s.searchNodes()
			if solution.Outcome == v1.PlaceResponse_SEARCH_FOUND {
				pl.nodes = solution.Nodes
			}
			return solution.Outcome == v1.PlaceResponse_SEARCH_FOUND
		})
	})
	if len(pl.units) < before {
		s.reprieve(pl)
	}
}

// soonNeedless reports whether a victim would go only for room that an outgoing task is about to give up.
func (s *clearingSearch) soonNeedless(pl *plan) (needless bool) {
	if !s.tx.State.Tasks.AnyOutgoing() {
		return false
	}
	s.tx.Try(func() {
		byNode := s.carryOut(pl)
		anyStopping := removeStopping(s.tx, func(p *placement.Pod) bool { return byNode[p.Node] != nil || s.surroundings.Remote(p) })
		needless = anyStopping && slices.ContainsFunc(pl.units, func(unit []*placement.Pod) bool {
			return putBackIf(s.tx, unit, func() bool {
				return s.eachHolds(unit, byNode, func(p *placement.Pod) bool { return s.holds(p, pl.nodes[p.ID]) })
			})
		})
	})
	return needless
}

// withHeirs lists a plan's victims. It returns false if they are too many for one log entry.
func (s *clearingSearch) withHeirs(pl *plan) (victims []Victim, fit bool) {
	byNode, work, heirs := s.byNode(pl), 0, 0
	for _, p := range slices.SortedFunc(slices.Values(slices.Concat(pl.units...)), placement.ComparePods) {
		v := Victim{p, byNode[p.Node]}
		if t := s.tx.State.Tasks.Of(p); t != nil && t.Started {
			if s.surroundings.Remote(p) {
				v.Heirs = s.pods
			}
			heirs += len(v.Heirs)
		}
		if v.Heirs == nil {
			v.Heirs = s.pods[:1]
		}
		victims, work = append(victims, v), work+meter.Cost(p.Spec.Size())
	}
	return victims, work <= maxVictimWork && heirs <= maxHeirs
}
