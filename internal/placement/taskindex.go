package placement

import (
	"iter"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A TaskIndex holds the tasks, and finds them by pod and by node.
type TaskIndex struct {
	work  *Work
	nodes *NodeIndex
	pods  *PodIndex

	byName *btree.BTreeG[*Task]
	hint   btree.PathHint
	// present has those that are not outgoing, by their pod's id.
	present map[uint64]*Task
	// outgoing has those that hold room, by id. outgoingFor has them again, under their own
	// name and their heirs'.
	outgoing    btree.Map[uint64, *Task]
	outgoingFor map[podName][]*Task
	// kept has those of them that have not been told to stop.
	kept btree.Map[uint64, *Task]
	// untidy has those that have ended and are to go, or that have yet to show their node's loss or return.
	untidy btree.Map[uint64, *Task]
	// failing has the present tasks of groups that are reported to keep failing.
	failing btree.Map[uint64, *Task]
	// completed has the successes of `each` groups, by group and domain.
	completed map[podName]map[string][]*Task
	totals    TaskTotals

	standings standings
}

// A podName is a namespace and the name of a pod or group in it.
type podName struct{ namespace, name string }

// TaskTotals counts the tasks of a cluster.
type TaskTotals struct {
	// Starting, Ready and Unready go by state. Ready leaves out those that are told to stop or
	// on a lost node, which are Unready.
	Starting, Ready, Unready   int
	Waiting, Outgoing, Overdue int
}

func newTaskIndex(work *Work, nodes *NodeIndex, pods *PodIndex) *TaskIndex {
	return &TaskIndex{
		work: work, nodes: nodes, pods: pods, present: map[uint64]*Task{}, outgoingFor: map[podName][]*Task{},
		completed: map[podName]map[string][]*Task{}, standings: newStandings(),
		byName: btree.NewBTreeGOptions(func(a, b *Task) bool { return CompareTasks(a, b) < 0 }, btree.Options{NoLocks: true}),
	}
}

// Len returns the number of tasks.
func (x *TaskIndex) Len() int { return x.byName.Len() }

// Totals counts the tasks that have not ended.
func (x *TaskIndex) Totals() TaskTotals { return x.totals }

// Of returns the task of a pod's present generation, or nil.
func (x *TaskIndex) Of(p *Pod) *Task { return x.present[p.ID] }

// version returns the stored task with the same pod and generation as t, or nil.
func (x *TaskIndex) version(t *Task) *Task {
	x.work.addVisits(visitsPerLookup)
	stored, _ := x.byName.GetHint(t, &x.hint)
	return stored
}

// From yields the tasks from those of a name on, in the order of CompareTasks.
func (x *TaskIndex) From(namespace, name string) iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		x.byName.Ascend(&Task{TaskRecord: TaskRecord{Namespace: namespace, Name: name}}, func(t *Task) bool {
			x.work.addVisits(1)
			return yield(t)
		})
	}
}

// Named returns the tasks of all the pods that have had a name, oldest first.
func (x *TaskIndex) Named(namespace, name string) (tasks []*Task) {
	if x.Len() == 0 {
		return nil
	}
	x.work.addVisits(visitsPerLookup)
	for t := range x.From(namespace, name) {
		if t.Name != name || t.Namespace != namespace {
			break
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// WithID returns the task of a name that has a record id, or nil.
func (x *TaskIndex) WithID(namespace, name string, id uint64) *Task {
	for _, t := range x.Named(namespace, name) {
		if t.ID == id {
			return t
		}
	}
	return nil
}

// On returns the tasks of a node, in the order of CompareTasks.
func (x *TaskIndex) On(node string) []*Task {
	h := x.nodes.host(node)
	if h == nil {
		return nil
	}
	x.work.addVisits(visitsPerCount * len(h.tasks))
	return slices.SortedFunc(slices.Values(h.tasks), CompareTasks)
}

// Matches reports whether a pod selector selects the task's pod, as the task runs it.
func (x *TaskIndex) Matches(pods selector.Selector, t *Task) bool {
	return x.pods.Matches(pods, &Pod{PodRecord: PodRecord{Namespace: t.Namespace, Name: t.Name, Group: t.Group, Spec: t.Spec}})
}

// Select yields the tasks that match a pod selector, in no particular order. The state must not
// change meanwhile.
func (x *TaskIndex) Select(pods selector.Selector) iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		if x.Len() == 0 {
			return
		}
		for p := range x.pods.Select(pods, Placed) {
			if t := x.Of(p); t != nil && !yield(t) {
				return
			}
		}
		others := append(x.Outgoing(), slices.DeleteFunc(x.untidy.Values(), func(t *Task) bool { return !t.Ended() })...)
		for _, byDomain := range x.completed {
			for _, tasks := range byDomain {
				others = append(others, tasks...)
			}
		}
		for _, t := range others {
			if x.work.visitOrStop(1); x.Matches(pods, t) && !yield(t) {
				return
			}
		}
	}
}

// AnyKept reports whether any outgoing task has not been told to stop.
func (x *TaskIndex) AnyKept() bool { return x.kept.Len() > 0 }

// AnyOutgoing reports whether any task holds room of its own.
func (x *TaskIndex) AnyOutgoing() bool { return x.outgoing.Len() > 0 }

// Outgoing returns the tasks that hold room of their own, oldest first.
func (x *TaskIndex) Outgoing() []*Task {
	x.work.addVisits(x.outgoing.Len())
	return x.outgoing.Values()
}

// AllKept returns the outgoing tasks that have not been told to stop, oldest first.
func (x *TaskIndex) AllKept() []*Task {
	x.work.addVisits(x.kept.Len())
	return x.kept.Values()
}

// AnyFailing reports whether Failing would return any task.
func (x *TaskIndex) AnyFailing() bool { return x.failing.Len() > 0 }

// Failing returns the present tasks of groups that keep failing, oldest first.
func (x *TaskIndex) Failing() []*Task {
	x.work.addVisits(x.failing.Len())
	return x.failing.Values()
}

// KeptFor returns the outgoing task that goes on until a pod is ready, or nil.
func (x *TaskIndex) KeptFor(p *Pod) *Task {
	for _, t := range x.outgoingFor[podName{p.Namespace, p.Name}] {
		if t.Kept() {
			return t
		}
	}
	return nil
}

// Predecessors returns the tasks that must stop before a placed pod's may start: the earlier
// ones of its name, and those whose room it was given. It waits for none on another node that
// is lost.
func (x *TaskIndex) Predecessors(p *Pod) (tasks []*Task) {
	for _, t := range x.outgoingFor[podName{p.Namespace, p.Name}] {
		if t.Stop && (t.Node == p.Node || !x.OnLostNode(t)) {
			tasks = append(tasks, t)
		}
	}
	x.work.addVisits(len(tasks))
	return tasks
}

// OnLostNode goes by the node itself, which Task.NodeLost may have yet to follow.
func (x *TaskIndex) OnLostNode(t *Task) bool {
	return x.nodes.lostCount > 0 && x.nodes.host(t.Node).Lost()
}

// Ready reports whether a task, which may be nil, serves and is to go on serving.
func (x *TaskIndex) Ready(t *Task) bool {
	return t != nil && t.State == v1.Task_STATE_READY && !t.Stop && !x.OnLostNode(t)
}

// AnyUntidy reports whether Untidy would return any task.
func (x *TaskIndex) AnyUntidy() bool { return x.untidy.Len() > 0 }

// Untidy returns the first of the tasks that have ended and are to go, or whose NodeLost is wrong.
func (x *TaskIndex) Untidy(limit int) (tasks []*Task) {
	x.untidy.Scan(func(_ uint64, t *Task) bool {
		tasks = append(tasks, t)
		return len(tasks) < limit
	})
	x.work.addVisits(len(tasks))
	return tasks
}

// Completed returns the tasks whose success an `each` group has counted, oldest first.
func (x *TaskIndex) Completed(g *Group) []*Task {
	tasks := slices.Concat(slices.Collect(maps.Values(x.completed[podName{g.Namespace, g.Name}]))...)
	x.work.addVisits(visitsPerLookup * len(tasks))
	slices.SortFunc(tasks, CompareTasks)
	return tasks
}

// Succeeded returns how many of a job's pods have.
func (x *TaskIndex) Succeeded(g *Group) int {
	n := int(g.Progress.GetSucceeded())
	for _, tasks := range x.completed[podName{g.Namespace, g.Name}] {
		x.work.addVisits(1)
		n += len(tasks)
	}
	return n
}

// names returns those of the pods that may wait for an outgoing task. One that is kept serves for its
// own pod alone, and is no concern of its heir yet.
func (t *Task) names() []podName {
	own, heir := podName{t.Namespace, t.Name}, podName{t.Heir.GetNamespace(), t.Heir.GetName()}
	if t.Heir == nil || heir == own || !t.Stop {
		return []podName{own}
	}
	names := []podName{own, heir}
	for _, other := range t.Coheirs {
		names = append(names, podName{other.GetNamespace(), other.GetName()})
	}
	return names
}

// Successors returns the pods that may wait for an outgoing task.
func (x *TaskIndex) Successors(t *Task) (pods []*Pod) {
	for _, n := range t.names() {
		if p := x.pods.get(n.namespace, n.name); p != nil {
			pods = append(pods, p)
		}
	}
	return pods
}

// shareTexts gives a task that is in no state yet the strings of another on its node, where they
// are equal. Most tasks of a node have one holder and one address.
func (x *TaskIndex) shareTexts(t *Task) {
	h := x.nodes.host(t.Node)
	if len(h.tasks) == 0 {
		return
	}
	if other := h.tasks[0]; other.Holder == t.Holder && other.Address == t.Address {
		t.Holder, t.Address = other.Holder, other.Address
	}
}

func (x *TaskIndex) add(t *Task) {
	h := x.nodes.host(t.Node)
	x.byName.SetHint(t, &x.hint)
	t.hostIndex, h.tasks = int32(len(h.tasks)), append(h.tasks, t)
	x.noteTidiness(t)
	x.total(t, 1)
	switch group := (podName{t.Namespace, t.Group}); {
	case !t.Outgoing:
		if x.present[t.PodID] = t; t.Failing && t.Group != "" {
			x.failing.Set(t.ID, t)
		}
	case t.HoldsRoom():
		if x.outgoing.Set(t.ID, t); t.Kept() {
			x.kept.Set(t.ID, t)
		}
		for _, n := range t.names() {
			at, _ := slices.BinarySearchFunc(x.outgoingFor[n], t, CompareTasks)
			x.outgoingFor[n] = slices.Insert(x.outgoingFor[n], at, t)
		}
	case t.Domain != "":
		if x.completed[group] == nil {
			x.completed[group] = map[string][]*Task{}
		}
		x.completed[group][t.Domain] = append(x.completed[group][t.Domain], t)
	}
}

// remove leaves the task in byName if another version is about to take its place.
func (x *TaskIndex) remove(t *Task, forGood bool) {
	if forGood {
		x.byName.DeleteHint(t, &x.hint)
	}
	h := x.nodes.host(t.Node)
	last := pop(&h.tasks)
	if last != t {
		h.tasks[t.hostIndex], last.hostIndex = last, t.hostIndex
	}
	x.untidy.Delete(t.ID)
	x.total(t, -1)
	switch group := (podName{t.Namespace, t.Group}); {
	case !t.Outgoing:
		if delete(x.present, t.PodID); t.Failing {
			x.failing.Delete(t.ID)
		}
	case t.HoldsRoom():
		x.outgoing.Delete(t.ID)
		x.kept.Delete(t.ID)
		for _, n := range t.names() {
			removeUnder(x.outgoingFor, n, t)
		}
	case t.Domain != "":
		if removeUnder(x.completed[group], t.Domain, t); len(x.completed[group]) == 0 {
			delete(x.completed, group)
		}
	}
}

func removeUnder[K comparable](lists map[K][]*Task, key K, t *Task) {
	if lists[key] = slices.DeleteFunc(lists[key], func(other *Task) bool { return other == t }); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

func (x *TaskIndex) noteTidiness(t *Task) {
	if t.Ended() && t.Domain == "" || !t.Ended() && t.NodeLost != x.OnLostNode(t) {
		x.untidy.Set(t.ID, t)
	} else {
		x.untidy.Delete(t.ID)
	}
}

func (x *TaskIndex) total(t *Task, delta int) {
	count := func(n *int, counts bool) {
		if counts {
			*n += delta
		}
	}
	ready := t.State == v1.Task_STATE_READY && !t.Stop && !t.NodeLost
	count(&x.totals.Starting, t.State == v1.Task_STATE_STARTING)
	count(&x.totals.Ready, ready)
	count(&x.totals.Unready, !ready && !t.Ended() && t.State != v1.Task_STATE_STARTING)
	count(&x.totals.Waiting, t.Waiting)
	count(&x.totals.Outgoing, t.HoldsRoom())
	count(&x.totals.Overdue, t.HoldsRoom() && t.Overdue)
}
