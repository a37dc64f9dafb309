package plan

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// letIn plans moves for the waiting pods that the caller may read, in the order of their turns.
func (pl *planner) letIn() {
	s := pl.state
	limit := meter.LimitSteps(s.Work, pl.roomSteps)
	defer func() { pl.roomSteps = limit.Left() }()

	done := map[*placement.Pod]bool{}
	pl.unsearched = 0
	// Each pod that is placed can change the order of the rest.
	for again := true; again && !pl.over(); {
		again = slices.ContainsFunc(s.Queue.Firsts(), func(p *placement.Pod) bool {
			// If the plan is too short for one pod's moves, later pods must not use up the room.
			if done[p] || !pl.explainer.Audience.Sees(p.Namespace) || pl.more || pl.over() {
				return false
			}
			if done[p] = true; limit.Exceeded() {
				pl.unsearched++
				return false
			}
			return pl.makeRoomFor(p)
		})
	}
}

func (pl *planner) makeRoomFor(p *placement.Pod) bool {
	step, gaveUp := pl.shifter().RoomFor(p)
	if gaveUp {
		pl.unsearched++
	}
	aim := &v1.Move{Reason: "that makes room for " + view.Name(pl.explainer, p), MovedFor: view.Ref(p)}
	if p.Gang != 0 {
		aim.Reason += " and its set"
	}
	return step != nil && pl.take(step, aim)
}

func (x *sandbox) stillWaits(p *placement.Pod) bool {
	now := x.state.Pod(p.Namespace, p.Name)
	return now == nil || now.Node == ""
}

// finishSteps makes the stored moves by which an earlier plan is still making room. Otherwise this one
// would make more for the same pod, or move other pods into it.
func (pl *planner) finishSteps() {
	s := pl.state
	pods := slices.DeleteFunc(s.Members.Leaving(), func(p *placement.Pod) bool { return p.Move.GetHeir() == nil })
	slices.SortFunc(pods, placement.ComparePods)
	// One may need the room of another.
	for before := -1; before != len(pods); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool {
			to := p.Move.GetTo()
			if s.Node(to) == nil || !disrupt.Allows(s, p, disrupt.CauseOf(p.Move)) || s.Scheduler.Violations(disrupt.AsMoved(s, p, to), placement.Admission) != nil {
				return false
			}
			pl.loop.Gate.MoveTo(p, to, disrupt.Moved.Trial())
			pl.leaving[p.ID] = true
			return true
		})
	}
}

// letInByForce goes on from the end of the plan with force, for some steps, and returns the moves that
// this adds.
func (pl *planner) letInByForce(steps int) []*v1.Move {
	if !pl.wantsForce {
		return nil
	}
	forced := *pl
	forced.cause, forced.moves, forced.most, forced.limit, forced.roomSteps = pl.cause.Force(true), nil, meter.MaxObjects, meter.StepLimit{}, steps
	forced.letIn()
	return forced.moves
}

// A movesOutcome is what some added nodes and moves do for the pods that wait.
type movesOutcome struct {
	counts []int
	moves  []*v1.Move
	// placed is true for the ids of the pods that wait without these moves and nodes, and not with them.
	placed map[uint64]bool
	// unsure says that a search was cut short.
	unsure bool
}

// stepsPerCount is what the searches for room get for each count of nodes that is tried.
const stepsPerCount = meter.RoomSteps / 8

// sizeWithMoves solves a sizing again, with moves that let pods in once the nodes are there. add goes
// back to the end of the scenario, and adds nodes.
func (s *simulation) sizeWithMoves(without *sizing, add func(counts []int), newest uint64) movesOutcome {
	if total(without.best) == 0 && without.bestMerit.final {
		return movesOutcome{counts: without.best}
	}
	add(without.best)
	waiting := s.pending()
	outcomes, steps, unsure := map[string]movesOutcome{}, meter.RoomSteps, false
	z := newSizing(without.least, without.most, func(counts []int) (merit, error) {
		add(counts)
		start := meter.Read(s.state.Work)
		pl := s.newPlanner(selector.Everything(), disrupt.Moved, meter.MaxObjects, min(steps, stepsPerCount))
		pl.letIn()
		outcome := movesOutcome{counts: counts, moves: append(pl.moves, pl.letInByForce(min(steps, stepsPerCount))...), placed: map[uint64]bool{}}
		for _, p := range waiting {
			outcome.placed[p.ID] = !s.stillWaits(p)
		}
		outcomes[fmt.Sprint(counts)], steps, unsure = outcome, steps-start.Steps(), unsure || pl.unsearched > 0
		left := s.unserved(newest)
		return merit{unplaced: left, final: left == 0}, s.err
	})
	z.guess = without.best
	counts, _ := z.solve() // which fails only if the sandbox has
	outcome := outcomes[fmt.Sprint(counts)]
	outcome.unsure = unsure
	return outcome
}

// note is the end of the reason of a pod that the outcome places.
func (o movesOutcome) note() string {
	if total(o.counts) == 0 {
		return "; moving other pods would let it in"
	}
	return fmt.Sprintf("; it gets in with %s, if other pods move too", view.Plural(total(o.counts), "new node"))
}
