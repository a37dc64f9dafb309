package ui

import (
	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/object"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A taskIndex finds the task of a pod's present generation, and the outgoing tasks of a node.
type taskIndex struct {
	present  map[objectName]task
	outgoing map[string]map[taskID]*v1.Task // by node
	// replaced counts the outgoing tasks by their pod's name. Such a pod is to have another.
	replaced map[objectName]int
	// serving counts those of them that are ready and have not been told to stop.
	serving map[objectName]int
}

type taskID struct {
	objectName
	uid        string
	generation uint64
}

// A task keeps little, since there may be one for each pod.
type task struct {
	id    taskID
	state podState
}

func newTaskIndex() taskIndex {
	return taskIndex{map[objectName]task{}, map[string]map[taskID]*v1.Task{}, map[objectName]int{}, map[objectName]int{}}
}

func (x taskIndex) apply(t *v1.Task, removed bool) {
	id, node := taskID{nameOf(t), t.GetUid(), t.GetGeneration()}, t.GetNode()
	if x.present[id.objectName].id == id {
		delete(x.present, id.objectName)
	}
	if old := x.outgoing[node][id]; old != nil {
		if delete(x.outgoing[node], id); len(x.outgoing[node]) == 0 {
			delete(x.outgoing, node)
		}
		x.countOutgoing(old, -1)
	}
	switch {
	case removed:
	case t.GetOutgoing():
		if x.outgoing[node] == nil {
			x.outgoing[node] = map[taskID]*v1.Task{}
		}
		x.outgoing[node][id] = t
		x.countOutgoing(t, 1)
	default:
		x.present[id.objectName] = task{id, stateOfTask(t)}
	}
}

func (x taskIndex) countOutgoing(t *v1.Task, change int) {
	name := nameOf(t)
	count := func(counts map[objectName]int) {
		if counts[name] += change; counts[name] == 0 {
			delete(counts, name)
		}
	}
	count(x.replaced)
	if client.IsEndpoint(t) {
		count(x.serving)
	}
}

// A podState is the one word that is shown beside a pod: one of these, or the state of its task.
type podState string

const (
	podPlaced     podState = "" // and nobody reports on it
	podPending    podState = "pending"
	podLost       podState = "lost"
	podNotStarted podState = "not started"
	podWaiting    podState = "waiting"
	podFailing    podState = "failing"
	podReady      podState = "ready"
	podUnready    podState = "unready"
	podSucceeded  podState = "succeeded"
)

func stateOfTask(t *v1.Task) podState {
	switch {
	case client.IsEndpoint(t):
		return podReady
	case t.GetState() == v1.Task_STATE_READY:
		return podUnready
	case t.GetFailing():
		return podFailing
	case t.GetWaiting():
		return podWaiting
	}
	return podState(object.StateName(t.GetState()))
}

// unready reports whether a pod on a live node has work that should serve, and does not.
func (s podState) unready() bool {
	return s != podPlaced && s != podPending && s != podLost && s != podReady && s != podSucceeded
}

// stateOfPod needs mu.
func (m *mirror) stateOfPod(p *pod) podState {
	if p.node == "" {
		return podPending
	}
	if n := m.nodes[p.node]; n != nil && n.GetStatus().GetLost() {
		return podLost
	}
	return m.tasks.stateOf(p)
}

// stateOf is for a pod on a live node. As in a group's status, a task of any generation makes it ready.
func (x taskIndex) stateOf(p *pod) podState {
	if x.serving[p.objectName] > 0 {
		return podReady
	}
	return x.stateOfPresent(p)
}

// newTaskOf returns the state of a pod's present task if only an old one makes it ready, and otherwise "".
func (x taskIndex) newTaskOf(p *pod) podState {
	if x.serving[p.objectName] == 0 || x.stateOfPresent(p) == podReady {
		return ""
	}
	return x.stateOfPresent(p)
}

func (x taskIndex) stateOfPresent(p *pod) podState {
	if t, ok := x.present[p.objectName]; ok {
		return t.state
	}
	if p.runs || x.replaced[p.objectName] > 0 {
		return podNotStarted
	}
	return podPlaced
}
