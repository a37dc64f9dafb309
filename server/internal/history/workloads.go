package history

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/prose"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	stateWords    = wordsOf(v1.Task_State_name, "STATE_")
	causeReported = causeWords[storagev1.Cause_CAUSE_REPORTED]
)

func (d *describer) pod(c placement.Change) {
	before, after := sides[*placement.Pod](c)
	cause := wordFor(causeWords, c.Cause, "")
	switch {
	case after == nil:
		d.say("released", cause, before.Node, "")
	case before == nil && after.Node == "":
		d.say(actionCreated, whyMade(after), "", "")
	case before == nil:
		d.say("placed", whyMade(after), "", after.Node)
	case before.Node == after.Node:
		d.podInPlace(before, after, cause)
	case before.Node == "":
		d.say("placed", cmp.Or(cause, "room found"), "", after.Node)
	case after.Node == "":
		d.say("evicted", cause, before.Node, "")
	default:
		d.say("moved", cause, before.Node, after.Node)
	}
}

func whyMade(p *placement.Pod) string {
	switch {
	case p.Adopted:
		return causeWords[storagev1.Cause_CAUSE_ADOPTED]
	case p.Group != "":
		return "wanted by group"
	default:
		return causeRequested
	}
}

// podInPlace passes over the scheduler's own bookkeeping, such as a new basis.
func (d *describer) podInPlace(before, after *placement.Pod, cause string) {
	d.e.text[textNode] = after.Node
	sameSpec := before.Spec.SameBytes(after.Spec) && before.Spec.VariantKey() == after.Spec.VariantKey()
	if !sameSpec || before.PresentGeneration() != after.PresentGeneration() || before.Pin != after.Pin ||
		before.Group != after.Group || before.Adopted != after.Adopted || before.Overstayed != after.Overstayed {
		d.say(actionUpdated, cause, "", "")
	}
	switch {
	case after.Move != nil && !proto.Equal(before.Move, after.Move):
		d.say("waits to move", cause, "", after.Move.GetTo())
	case after.Move == nil && before.Move != nil:
		d.say("stays", cause, "", "")
	}
}

func (d *describer) task(c placement.Change) {
	before, after := sides[*placement.Task](c)
	cause := wordFor(causeWords, c.Cause, "")
	switch {
	case after != nil:
		d.taskStays(cmp.Or(before, &noTask), after, cause)
	case before.Ended(): // which has been said
	case c.Cause == storagev1.Cause_CAUSE_REPORTED:
		d.say("stopped", cause, stateOf(before), "")
	default:
		d.say("gone", cause, stateOf(before), "")
	}
}

var noTask placement.Task

// taskStays makes no entry for a message, ports or times alone, which a holder may change all day.
func (d *describer) taskStays(before, after *placement.Task, cause string) {
	from, to := stateOf(before), stateOf(after)
	// Once a task is known to be failing, its restarts are no news.
	if before != &noTask && after.Restarts > before.Restarts && !before.Failing {
		var why string
		if from == to {
			why = cmp.Or(troubleOf(after), troubleOf(before))
		}
		d.sayWith(why, "restarted", "", "")
	}
	switch {
	case from == to:
	case after.Ended():
		d.e.text[textExitCode] = strconv.Itoa(int(after.ExitCode))
		d.sayWith(after.Message, to, from, "exit code "+d.e.text[textExitCode])
		d.e.text[textExitCode] = ""
	case after.Failing && after.Restarts >= manyRestarts:
		d.say(to, causeReported, from, to)
	default:
		d.sayWith(troubleOf(after), to, from, to)
	}
	if after.Failing && !before.Failing && from == to {
		d.sayWith(after.Message, "failing", "", "")
	}
	switch {
	case after.Ended():
	case after.Stop && !before.Stop:
		d.say("told to stop", cause, "", "")
	case after.Outgoing && !before.Outgoing:
		d.say("outgoing", cause, "", "")
	}
	if after.Overdue && !before.Overdue {
		d.say("overdue", "not stopped", "", "")
	}
}

// These keep tasks that fail over and over from crowding out the rest of the history. One that has had
// manyRestarts, and is ready only between failures, has said why several times.
const (
	maxMessageBytes = 256
	manyRestarts    = 10
)

// troubleOf returns what a task says while it is not ready.
func troubleOf(t *placement.Task) string {
	if t.State == v1.Task_STATE_READY {
		return ""
	}
	return t.Message
}

// sayWith is say for a report with a message.
func (d *describer) sayWith(message, action, from, to string) {
	d.e.text[textMessage] = prose.Abridge(message, maxMessageBytes)
	d.say(action, causeReported, from, to)
	d.e.text[textMessage] = ""
}

// stateOf tells a task that has permission to start from one that has only asked for it.
func stateOf(t *placement.Task) string {
	if t.State == v1.Task_STATE_STARTING && !t.Started {
		return "waiting"
	}
	return wordFor(stateWords, t.State, "")
}

func (d *describer) group(c placement.Change) {
	before, after := sides[*placement.Group](c)
	switch {
	case before != nil && before.Deleting && (after == nil || after.Deleting):
		// It was deleted when that was asked for.
	case after == nil || after.Deleting:
		d.say(actionDeleted, causeRequested, "", "")
	case before == nil || before.Deleting:
		d.say(actionCreated, causeRequested, "", replicasOf(after))
	default:
		d.rollout(before, after)
		if from, to := replicasOf(before), replicasOf(after); from != to {
			d.say("scaled", causeRequested, from, to)
		}
		if !sameSettings(before.Object, after.Object) {
			d.say(actionUpdated, causeRequested, "", "")
		}
	}
}

func (d *describer) rollout(before, after *placement.Group) {
	was, is := before.Progress, after.Progress
	from, to, deadline := versionOf(before), versionOf(after), causeWords[storagev1.Cause_CAUSE_DEADLINE]
	isPresentSpec := func(v *storagev1.Version) bool { return string(v.GetSpec()) == after.Spec.Encoded() }
	switch newSpec := !before.Spec.SameBytes(after.Spec); {
	case newSpec && is.GetRolledBackFrom() != 0:
		if !was.GetStalled() { // it passed its deadline in this very revision
			d.say(actionStalled, deadline, "", from)
		}
		d.say(actionRolledBack, deadline, from, to)
	case newSpec && slices.ContainsFunc(before.Versions, isPresentSpec):
		d.say(actionRolledBack, causeRequested, from, to)
	case newSpec:
		d.say("new spec", causeRequested, from, to)
	case is.GetStalled() && !was.GetStalled():
		d.say(actionStalled, deadline, "", to)
	case was.GetRolling() && !is.GetRolling():
		d.say("rolled out", "all ready", "", to)
	case was.GetStalled() && !is.GetStalled() && was.GetPaused() == is.GetPaused():
		d.say(actionResumed, "", "", to)
	}
	switch {
	case is.GetPaused() && !was.GetPaused():
		d.say(actionPaused, causeRequested, "", to)
	case was.GetPaused() && !is.GetPaused():
		d.say(actionResumed, causeRequested, "", to)
	}
	if finished(after) && !finished(before) {
		d.say("finished", causeWords[storagev1.Cause_CAUSE_SUCCEEDED], "", to)
	}
}

// versionOf is empty at the first feature level, which counts no versions.
func versionOf(g *placement.Group) string {
	if g.Progress == nil {
		return ""
	}
	return fmt.Sprint("version ", g.Version())
}

func finished(g *placement.Group) bool {
	return g.Object.Completions != nil && g.Object.GetEach() == nil && g.Progress.GetSucceeded() >= g.Object.GetCompletions()
}

func replicasOf(g *placement.Group) string {
	if g.Object.Replicas == nil {
		return ""
	}
	return strconv.Itoa(int(g.Object.GetReplicas()))
}

// sameSettings compares all but the number of replicas.
func sameSettings(a, b *v1.Group) bool {
	if a == b {
		return true
	}
	a = proto.CloneOf(a)
	a.Replicas = b.Replicas
	return proto.Equal(a, b)
}
