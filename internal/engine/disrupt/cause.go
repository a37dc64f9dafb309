package disrupt

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Cause is why a pod leaves its node or changes.
type Cause uint16

// The causes. Each needs a row in protections, and has the number of its storagev1.Cause.
// A test checks both.
const (
	// Released is a Release or Delete that names the pod.
	Released Cause = iota + 1
	// Replaced is another pod taking its place: by replaces, or by joining its full group.
	Replaced
	// Updated is a request that changes the pod on its node.
	Updated
	// Adopted is a request that says where the pod runs.
	Adopted
	// Drained is a Drain of its node.
	Drained
	// Moved is a MovePods, or a plan of such moves.
	Moved
	// NodeDeleted is a Delete of its node.
	NodeDeleted

	// ScaledDown is its group asking for fewer pods, or being deleted.
	ScaledDown
	// RolledOut is its group's new spec reaching the pod on its node.
	RolledOut
	// MovedByRollout is its group's new spec needing another node.
	MovedByRollout
	// Enforced is its group's enforce mending a rule that the pod breaks.
	Enforced
	// Preempted is a pod of higher priority needing its room.
	Preempted
	// LeaseExpired is its own ttl running out.
	LeaseExpired
	// NodeLost is its node's ttl running out.
	NodeLost
	// Tainted is a NoExecute taint on its node that it does not tolerate.
	Tainted
	// TolerationTimed is its time on a tainted node running out, or being given back.
	TolerationTimed
	// Deselected is its node no longer matching a group with strictNodes.
	Deselected
	// Succeeded and Failed are its task ending by itself.
	Succeeded
	Failed
	// MoveCancelled is its stored move being dropped.
	MoveCancelled
	// KeptFailing is its task failing again and again on its node.
	KeptFailing
	// TimeLimit is its time limit running out.
	TimeLimit

	numCauses
)

// A cause can carry these too. The first three come from a request, and the next two from a Pace.
const (
	forced Cause = 1 << (8 + iota)
	keeping
	unbudgeted
	startsFirst
	overlaps
	// trial is for a change that will be undone. See Cause.Trial.
	trial

	flags = forced | keeping | unbudgeted | startsFirst | overlaps | trial
)

// A protection is a reason to leave a pod where it is.
type protection uint8

const (
	copying  protection = 1 << iota // it is a copy, or is being copied
	pinned                          // its owner chose its node
	bare                            // it has no group, so nothing would start it elsewhere
	sticky                          // its data is on its node
	paused                          // the cluster is paused, or the brake is on
	sameSpec                        // only an edit to its profile has outdated it
	// nobody is for a cause that protects no pod, to tell its row from a missing one.
	nobody

	// needsForce is the protections that force overrides.
	needsForce = bare | sticky
)

// protections says which pods each cause leaves alone.
var protections = [numCauses]protection{
	Released:    nobody,
	Replaced:    nobody,
	Updated:     nobody,
	Adopted:     nobody,
	Drained:     copying | pinned | bare | sticky,
	Moved:       copying | pinned | bare | sticky,
	NodeDeleted: bare | sticky,

	ScaledDown:     nobody,
	RolledOut:      nobody,
	MovedByRollout: sticky | paused | sameSpec,
	Enforced:       paused,
	// The preemptor's own spec narrows its victims further; see placement.VictimFinder.
	Preempted:       paused,
	LeaseExpired:    nobody,
	NodeLost:        bare | sticky | paused,
	Tainted:         bare | sticky | paused,
	TolerationTimed: nobody,
	Deselected:      bare | paused,
	Succeeded:       nobody,
	Failed:          nobody,
	MoveCancelled:   nobody,
	KeptFailing:     bare | sticky | paused,
	TimeLimit:       nobody,
}

func (c Cause) with(flag Cause, set bool) Cause {
	if set {
		return c | flag
	}
	return c
}

// Force returns the cause as that of a request with force, if force is set.
func (c Cause) Force(force bool) Cause { return c.with(forced, force) }

// Keep is Force for keep.
func (c Cause) Keep(keep bool) Cause { return c.with(keeping, keep) }

// IgnoreBudgets is Force for ignoreBudgets.
func (c Cause) IgnoreBudgets(ignore bool) Cause { return c.with(unbudgeted, ignore) }

// Trial returns the cause for trying out where pods would end, once every task had stopped
// and started. Tasks then vanish at once. Ask Allows with the real cause first.
func (c Cause) Trial() Cause { return c | trial | unbudgeted | forced }

// Forced reports whether the cause is that of a request with force.
func (c Cause) Forced() bool { return c&forced != 0 }

// IgnoresBudgets reports whether the cause is that of a request with ignoreBudgets.
func (c Cause) IgnoresBudgets() bool { return c&unbudgeted != 0 }

func (c Cause) stored() storagev1.Cause { return storagev1.Cause(c &^ flags) }

// budgeted reports whether schedd chooses the moment, and so must keep the pod's budgets.
func (c Cause) budgeted() bool {
	switch c &^ flags {
	case Updated, Drained, Moved, RolledOut, MovedByRollout, Enforced:
		return !c.IgnoresBudgets()
	default:
		return false
	}
}

// StoredMove returns a drain, or a move to a node, as it is stored to be made later.
func (c Cause) StoredMove(to string) *storagev1.Move {
	return &storagev1.Move{To: to, Force: c.Forced(), Keep: c&keeping != 0, IgnoreBudgets: c.IgnoresBudgets()}
}

// CauseOf is the reverse of StoredMove.
func CauseOf(m *storagev1.Move) Cause {
	c := Moved
	if m.GetTo() == "" {
		c = Drained
	}
	return c.Force(m.GetForce()).Keep(m.GetKeep()).IgnoreBudgets(m.GetIgnoreBudgets())
}

// protectionsOf returns those that count for a pod. One whose task goes on until the next has
// taken over loses nothing that force would have to waive.
func (c Cause) protectionsOf(s *placement.State, p *placement.Pod) protection {
	if c.Forced() || c.copies(s, p) {
		return protections[c&^flags] &^ needsForce
	}
	return protections[c&^flags]
}

// firstOf returns the first of some protections that a pod has, or 0.
func firstOf(among protection, s *placement.State, p *placement.Pod) protection {
	switch {
	case among&copying != 0 && s.Pods.Counterpart(p) != nil:
		return copying
	case among&pinned != 0 && p.Pin != "" && !p.Adopted && p.Group == "":
		return pinned
	case among&bare != 0 && p.Group == "":
		return bare
	case among&sticky != 0 && p.Group != "" && s.Group(p.Namespace, p.Group).Object.GetSticky():
		return sticky
	case among&paused != 0 && s.MovesPaused():
		return paused
	// Such a pod is outdated because its profile has got its first maxPercent limit.
	case among&sameSpec != 0 && p.Basis == 0 && p.Spec.SameBytes(s.Group(p.Namespace, p.Group).Spec):
		return sameSpec
	default:
		return 0
	}
}

// Allows reports whether a pod may be disrupted for a cause.
func Allows(s *placement.State, p *placement.Pod, cause Cause) bool {
	return firstOf(cause.protectionsOf(s, p), s, p) == 0
}

// Paused reports whether a cause may disrupt no pod at all for now, so that looking for
// one would be in vain.
func Paused(s *placement.State, cause Cause) bool {
	return protections[cause&^flags]&paused != 0 && s.MovesPaused()
}

// NeedsForce reports whether an operator must force a move of the pod.
func NeedsForce(s *placement.State, p *placement.Pod) bool { return firstOf(needsForce, s, p) != 0 }

// WhyNot is Allows in words. It returns "" if the pod may be disrupted.
func WhyNot(e explain.Explainer, p *placement.Pod, cause Cause) string {
	switch firstOf(cause.protectionsOf(e.State, p), e.State, p) {
	case copying:
		other := e.State.Pods.Counterpart(p)
		if other == e.State.Pods.Replaced(p) {
			return fmt.Sprintf("it is a copy of %s, so it stays until that is released", view.Name(e, other))
		}
		return fmt.Sprintf("it is being copied to %s, so it stays until one of them is released", view.Name(e, other))
	case pinned:
		return "it is pinned to " + p.Pin
	case bare:
		return "it is a bare pod, which only force moves" + cause.whyNotCopied(e.State, p)
	case sticky:
		if cause == MovedByRollout {
			return "the group is sticky"
		}
		return fmt.Sprintf("group %s is sticky, so only force moves it", p.Group) + cause.whyNotCopied(e.State, p)
	case paused:
		return "moves are paused"
	case sameSpec:
		return "editing a profile moves nothing"
	default:
		return ""
	}
}

// PlannedMove is view.Move, and says whether the move needs force.
func (c Cause) PlannedMove(s *placement.State, p *placement.Pod, to, reason string) *v1.Move {
	m := view.Move(p, to, reason)
	m.NeedsForce = NeedsForce(s, p) && !c.copies(s, p)
	return m
}
