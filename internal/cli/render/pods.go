package render

import (
	"strconv"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const statePending = "Pending"

// A PodTable is the table of any number of pods. It keeps only what it shows of them.
type PodTable struct {
	out                       *output.Printer
	showNamespace, showLabels bool
	// runs is whether some pod has something for an agent to run.
	runs bool

	keys                                             rowKeys
	state, node, generation, group, requests, labels column
	pin, replaces, evictedFor, ends, set, age        column
	reason, standing                                 column
	tasks                                            podTasks
}

// podTasks is what a PodTable shows of tasks.
type podTasks struct {
	reported                           bool
	state, outgoing, restarts, trouble column
	overdue                            overdueTasks
}

// NewPodTable returns a table without pods.
func NewPodTable(out *output.Printer, allNamespaces, showLabels bool) *PodTable {
	return &PodTable{out: out, showNamespace: allNamespaces, showLabels: showLabels}
}

// Add adds pods, in any order.
func (t *PodTable) Add(pods []*v1.Pod) {
	var spec *v1.PodSpec
	var requests, labels string
	for i, pod := range pods {
		if i == 0 || pod.Spec != spec { // replicas share theirs
			spec, requests = pod.Spec, object.FormatPairs(pod.GetSpec().GetRequests())
			if t.showLabels {
				labels = orNone(object.FormatPairs(spec.GetLabels()))
			}
			t.runs = t.runs || spec.GetRun() != nil
		}
		t.showNamespace = t.showNamespace || pod.Namespace != t.out.Scope.Current()

		row, status := t.keys.add(pod), pod.GetStatus()
		t.state.set(row, podState(pod))
		t.node.set(row, orNone(status.GetNode()))
		t.generation.set(row, strconv.FormatUint(status.GetGeneration(), 10))
		t.group.set(row, status.GetGroup())
		t.requests.set(row, requests)
		t.labels.set(row, labels)
		if !pod.Adopt { // or its node says only where it was found
			t.pin.set(row, pod.Node)
		}
		replaces := t.out.Scope.RefName(status.GetReplaces())
		if replaces != "" && status.GetKeep() {
			replaces += " (kept)"
		}
		t.replaces.set(row, replaces)
		t.evictedFor.set(row, t.out.Scope.RefName(status.GetEvictedFor()))
		t.ends.set(row, timeIfSet(status.GetEndTime()))
		t.set.set(row, status.GetApplySet())
		t.age.set(row, age(status.GetCreateTime()))
		t.reason.set(row, status.GetReason())
		if q := status.GetQueue(); q != nil {
			t.standing.setUnique(row, Standing(q))
		}
	}
}

func podState(pod *v1.Pod) string {
	if object.IsPending(pod) {
		return statePending
	}
	state := "Placed"
	if pod.GetStatus().GetNodeLost() {
		state += ",NodeLost"
	}
	if pod.GetStatus().GetLeaving() {
		state += ",Leaving"
	}
	return state
}

// AddTasks adds a page of tasks, after the last pod. A page has those of one name together.
func (t *PodTable) AddTasks(tasks []*v1.Task) {
	t.tasks.reported = t.tasks.reported || len(tasks) > 0
	t.tasks.overdue.add(tasks)
	for len(tasks) > 0 {
		key, n := object.KeyOf(tasks[0]), 1
		for n < len(tasks) && object.KeyOf(tasks[n]) == key {
			n++
		}
		task, outgoing := splitTasks(tasks[:n])
		for _, row := range t.keys.named(key) {
			if task != nil {
				t.tasks.state.set(row, taskState(task))
			}
			t.tasks.outgoing.set(row, outgoing)
			t.tasks.restarts.set(row, unlessZero(task.GetRestarts()))
			t.tasks.trouble.set(row, Trouble(task))
		}
		tasks = tasks[n:]
	}
}

// DropTasks undoes every AddTasks.
func (t *PodTable) DropTasks() { t.tasks = podTasks{} }

// Print prints the table, and a note if tasks are overdue.
func (t *PodTable) Print() {
	t.out.PrintRows([]string{"NAMESPACE", "NAME", "STATUS", "NODE", "TASK", "GENERATION", "GROUP", "REQUESTS", "LABELS", "PINNED TO", "REPLACES",
		"EVICTED FOR", "OUTGOING", "RESTARTS", "ENDS", "SET", "AGE", "REASON"}, t.rows)
	t.tasks.overdue.note(t.out)
}

func (t *PodTable) rows(yield func([]string) bool) {
	reported := t.runs || t.tasks.reported
	firstAlike := -1 // of a run of pending pods with one reason
	var cells []string
	for _, row := range t.keys.inOrder() {
		key, reason := t.keys.at(row), t.reason.at(row)
		if trouble := t.tasks.trouble.at(row); trouble != "" && reason != "" {
			reason += "; " + trouble
		} else if trouble != "" {
			reason = trouble
		}
		if t.state.at(row) == statePending {
			if firstAlike >= 0 && t.keys.namespace.at(firstAlike) == key.Namespace && t.reason.at(firstAlike) == reason {
				reason = "same as " + t.keys.name.at(firstAlike)
			} else {
				firstAlike = row
			}
		}
		if standing := t.standing.at(row); standing != "" {
			reason += "; " + standing
		}
		cells = append(cells[:0], ifShown(t.showNamespace, key.Namespace), key.Name, t.state.at(row), t.node.at(row),
			ifShown(reported, orNone(t.tasks.state.at(row))), ifShown(reported, t.generation.at(row)),
			t.group.at(row), t.requests.at(row), t.labels.at(row), t.pin.at(row), t.replaces.at(row), t.evictedFor.at(row),
			t.tasks.outgoing.at(row), t.tasks.restarts.at(row), t.ends.at(row), t.set.at(row), t.age.at(row), reason)
		if !yield(cells) {
			return
		}
	}
}
