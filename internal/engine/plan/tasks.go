package plan

import (
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A taskPlayer stands in for the holders of tasks in a simulation. Every task that is told to
// stop does, and every new one becomes ready. It notes how few pods of each group are ready meanwhile.
type taskPlayer struct {
	*sandbox
	// fewestReady has the groups that had a ready task at the start.
	fewestReady map[view.GroupName]int32
	// seen is how many of the transaction's changes have been looked at.
	seen int
	// starting has the pods that may need a new task.
	starting []*placement.Pod
}

func newTaskPlayer(x *sandbox) *taskPlayer {
	s := x.state
	player := &taskPlayer{sandbox: x, fewestReady: map[view.GroupName]int32{}, seen: len(x.loop.Tx.Changes())}
	if !s.Tasks.AnyReported() {
		return player
	}
	for g := range s.Groups("", "") {
		if ready := s.Tasks.StandingOfGroup(g).Ready; ready > 0 {
			player.fewestReady[view.NameOfGroup(g)] = int32(ready)
		}
	}
	// A task that has been ready and is not now is broken, and stays so.
	for p := range s.Pods.From("", "") {
		if t := s.Tasks.Of(p); t == nil && p.Restarted || t != nil && !t.Available && (t.State != v1.Task_STATE_UNREADY || !t.Settled && p.Restarted) {
			player.starting = append(player.starting, p)
		}
	}
	return player
}

func (tp *taskPlayer) clone() *taskPlayer {
	return &taskPlayer{tp.sandbox, maps.Clone(tp.fewestReady), tp.seen, slices.Clone(tp.starting)}
}

// do is sandbox.do, and goes on until no task is left to stop or start.
func (tp *taskPlayer) do(change func()) {
	tp.sandbox.do(change)
	tp.notice()
	for more := tp.state.Tasks.AnyReported(); more && !tp.stopped(); tp.notice() {
		tp.sandbox.do(func() { more = tp.play() })
	}
}

// notice looks at the changes since it last did.
func (tp *taskPlayer) notice() {
	s, touched := tp.state, map[view.GroupName]bool{}
	for _, c := range tp.loop.Tx.Changes()[tp.seen:] {
		switch o := c.Subject().(type) {
		case *placement.Task:
			touched[view.GroupName{Namespace: o.Namespace, Name: o.Group}] = true
		case *placement.Pod:
			before, _ := c.Before.(*placement.Pod)
			_, reported := tp.fewestReady[view.GroupOf(o)]
			if c.After != nil && (reported || o.Restarted) && (before == nil || before.Generation != o.Generation) {
				tp.starting = append(tp.starting, o)
			}
		}
	}
	tp.seen = len(tp.loop.Tx.Changes())
	for name := range touched {
		if fewest, reported := tp.fewestReady[name]; reported && s.Group(name.Namespace, name.Name) != nil {
			tp.fewestReady[name] = min(fewest, int32(s.Tasks.StandingOfGroup(s.Group(name.Namespace, name.Name)).Ready))
		}
	}
}

// complete adds to a group's outcome how it stands now and how few of its pods were ready, and returns it.
func (tp *taskPlayer) complete(outcome *v1.GroupOutcome, g *placement.Group) *v1.GroupOutcome {
	outcome.Status = tp.loop.Memory.GroupView(tp.explainer, g).GetStatus()
	outcome.Status.Revision = 0
	if fewest, reported := tp.fewestReady[view.NameOfGroup(g)]; reported {
		outcome.FewestReady = &fewest
	}
	return outcome
}

// play stops and starts what it can, and reports whether there was anything.
func (tp *taskPlayer) play() (played bool) {
	s, gate := tp.state, &tp.loop.Gate
	for _, t := range s.Tasks.Outgoing() {
		if t.Stop && !s.Tasks.OnLostNode(t) {
			gate.EndTask(t, storagev1.Cause_CAUSE_REPORTED)
			played = true
		}
	}
	tp.starting = slices.DeleteFunc(tp.starting, func(listed *placement.Pod) bool {
		p := s.Pod(listed.Namespace, listed.Name)
		if p == nil || p.Node == "" || s.Node(p.Node).Lost() {
			return true
		}
		if s.Tasks.Predecessors(p) != nil {
			return false
		}
		t := placement.NewTask(p)
		t.State, t.Started, t.Available, played = v1.Task_STATE_READY, true, true, true
		gate.PutTask(t, storagev1.Cause_CAUSE_REPORTED)
		return true
	})
	return played
}
