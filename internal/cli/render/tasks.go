package render

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A TaskTable is the table of any number of tasks. It keeps only what it shows of them.
type TaskTable struct {
	out           *output.Printer
	showNamespace bool
	keys          rowKeys
	// columns are those after the name.
	columns []column
	overdue overdueTasks
}

var taskHeader = []string{"NAMESPACE", "NAME", "GENERATION", "NODE", "STATE", "PORTS", "RESTARTS", "EXIT CODE", "AGE", "MESSAGE"}

// NewTaskTable returns a table without tasks.
func NewTaskTable(out *output.Printer, allNamespaces bool) *TaskTable {
	return &TaskTable{out: out, showNamespace: allNamespaces, columns: make([]column, len(taskHeader)-2)}
}

// Add adds tasks. Those of one name keep their order.
func (t *TaskTable) Add(tasks []*v1.Task) {
	t.overdue.add(tasks)
	for _, task := range tasks {
		t.showNamespace = t.showNamespace || task.Namespace != t.out.Scope.Current()
		row, code := t.keys.add(task), ""
		if hasExitCode(task) {
			code = fmt.Sprint(task.ExitCode)
		}
		for c, cell := range []string{fmt.Sprint(task.Generation), task.Node, taskState(task), formatPorts(task.Ports),
			unlessZero(task.Restarts), code, age(task.CreateTime), task.Message} {
			t.columns[c].set(row, cell)
		}
	}
}

// Print prints the table, and a note if tasks are overdue.
func (t *TaskTable) Print() {
	t.out.PrintRows(taskHeader, func(yield func([]string) bool) {
		var cells []string
		for _, row := range t.keys.inOrder() {
			cells = append(cells[:0], ifShown(t.showNamespace, t.keys.namespace.at(row)), t.keys.name.at(row))
			for c := range t.columns {
				cells = append(cells, t.columns[c].at(row))
			}
			if !yield(cells) {
				return
			}
		}
	})
	t.overdue.note(t.out)
}

// Endpoints returns the table of tasks that are endpoints. Every cell is one word.
func Endpoints(out *output.Printer, tasks []*v1.Task, allNamespaces bool) *output.Table {
	t := output.NewTable("NAMESPACE", "NAME", "NODE", "ADDRESS", "PORTS")
	showNamespace := allNamespaces || slices.ContainsFunc(tasks, func(t *v1.Task) bool { return t.Namespace != out.Scope.Current() })
	for _, task := range object.ByNamespaceAndName(tasks) {
		t.Add(ifShown(showNamespace, task.Namespace), task.Name, task.Node, task.Address, orNone(formatPorts(task.Ports)))
	}
	return t
}

// HostPorts returns HOST:PORT for each task, with spaces between.
func HostPorts(tasks []*v1.Task, port string) string {
	return strings.Join(object.Map(object.ByNamespaceAndName(tasks), func(t *v1.Task) string {
		return net.JoinHostPort(t.Address, strconv.Itoa(int(t.Ports[port])))
	}), " ")
}

func formatPorts(ports map[string]int32) string {
	return strings.Join(object.Map(slices.Sorted(maps.Keys(ports)), func(name string) string { return fmt.Sprintf("%s=%d", name, ports[name]) }), ",")
}

func hasExitCode(t *v1.Task) bool {
	return t.State == v1.Task_STATE_SUCCEEDED || t.State == v1.Task_STATE_FAILED
}

// taskFlags names what is said of a task beside its state.
func taskFlags(t *v1.Task) (flags []string) {
	add := func(set bool, name string) {
		if set {
			flags = append(flags, name)
		}
	}
	add(t.Failing, "failing")
	add(t.Waiting, "waiting")
	add(t.Outgoing, "outgoing")
	add(t.Stop, "stop")
	add(t.Overdue, "overdue")
	add(t.NodeLost, "node-lost")
	return flags
}

// taskState reads like "ready" or "ready,outgoing,stop".
func taskState(t *v1.Task) string {
	return strings.Join(append([]string{object.StateName(t.State)}, taskFlags(t)...), ",")
}

// Trouble returns what a task that is not ready says of itself, short enough for a line. The task may be nil.
func Trouble(t *v1.Task) string {
	const longest = 200
	if t.GetState() == v1.Task_STATE_READY {
		return ""
	}
	return prose.Abridge(t.GetMessage(), longest)
}

// splitTasks divides the tasks of one pod's name into the present one, if any, and the nodes of the others.
func splitTasks(tasks []*v1.Task) (present *v1.Task, outgoing string) {
	var others []string
	for _, t := range tasks {
		switch {
		case !t.Outgoing:
			present = t
		case t.Overdue:
			others = append(others, t.Node+"(overdue)")
		default:
			others = append(others, t.Node)
		}
	}
	return present, strings.Join(others, ",")
}

// MostOutgoing is how many tasks Outgoing names.
const MostOutgoing = 5

// Outgoing ends a sentence about total tasks with some of them, as in ": web-0 on n1 (overdue), ...".
// The overdue come first. It is "" if there are none to name.
func Outgoing(out *output.Printer, tasks []*v1.Task, total int32) string {
	var overdue, others []string
	for _, t := range object.ByNamespaceAndName(tasks) {
		switch name := out.Name(t) + " on " + t.Node; {
		case t.Overdue:
			overdue = append(overdue, name+" (overdue)")
		case t.Stop:
			others = append(others, name)
		default:
			others = append(others, name+" (kept until its successor is ready)")
		}
	}
	names := slices.Concat(overdue, others)[:min(len(tasks), MostOutgoing)]
	if len(names) == 0 {
		return ""
	}
	if int(total) > len(names) {
		names = append(names, "...")
	}
	return ": " + strings.Join(names, ", ")
}

// NoteOverdue tells of the tasks that should have stopped long ago, whose pods may be gone.
func NoteOverdue(out *output.Printer, tasks []*v1.Task) {
	var overdue overdueTasks
	overdue.add(tasks)
	overdue.note(out)
}

// overdueTasks is what NoteOverdue needs to know of a list.
type overdueTasks struct {
	count int
	first *v1.Task
}

func (o *overdueTasks) add(tasks []*v1.Task) {
	for _, t := range tasks {
		if t.Overdue {
			o.count, o.first = o.count+1, cmp.Or(o.first, t)
		}
	}
}

func (o *overdueTasks) note(out *output.Printer) {
	if first := o.first; first != nil {
		out.Notef("warning: %s overdue to stop, such as %s on %s. If its work is gone: schedctl report %s stopped --uid %s --generation %d",
			output.Count(o.count, "task"), out.Name(first), first.Node, object.Argument(first), first.Uid, first.Generation)
	}
}
