package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Task is the work that somebody runs for one generation of a pod. Its record never changes
// once it is in a state: an edit is a copy, given to Tx.PutTask.
//
// While it is its pod's present task, the pod takes the room for both. Once it is outgoing it
// takes room of its own; see outgoing.go.
type Task struct {
	TaskRecord
	// standIn is what the indexes count for it, while it holds room.
	standIn   *Pod
	hostIndex int32
}

// A TaskRecord is all that is stored of a task. storage.proto describes the fields.
type TaskRecord struct {
	Stamp

	// These are its pod's, so that it can outlast the pod.
	Namespace, Name, Group, Node string
	PodID                        uint64
	Spec                         *model.Spec
	Generation                   uint32
	Basis                        int32
	// Domain is set if an `each` group has counted the task's success there.
	Domain string

	// These are as its holder has reported them.
	Message, Address   string
	Holder             string
	Ports              []*storagev1.Port
	Sequence           uint64
	State              v1.Task_State
	Restarts, ExitCode int32
	Failing            bool

	Started, Waiting, Available, Settled bool
	Outgoing, Stop, Overlap, Overdue     bool
	NodeLost                             bool
	Heir                                 *v1.PodRef
	Coheirs                              []*v1.PodRef

	// These are in milliseconds since 1970.
	CreateTime, StartTime, ReadyTime, StopTime int64
}

// NewTask returns a task for a placed pod's present generation.
func NewTask(p *Pod) (t Task) {
	t.Follow(p)
	return t
}

// Follow gives the task what it has of its pod.
func (t *Task) Follow(p *Pod) {
	t.Namespace, t.Name, t.Group, t.Node, t.PodID = p.Namespace, p.Name, p.Group, p.Node, p.ID
	t.Spec, t.Generation, t.Basis = p.Spec, p.PresentGeneration(), p.Basis
}

// AsPod returns the pod as the task runs it, in no state.
func (t *Task) AsPod() *Pod {
	return &Pod{PodRecord: PodRecord{
		Stamp: Stamp{ID: t.PodID}, Namespace: t.Namespace, Name: t.Name, Group: t.Group, Node: t.Node,
		Spec: t.Spec, Generation: t.Generation, Basis: t.Basis,
	}}
}

// Ended reports whether the task has succeeded or failed.
func (t *Task) Ended() bool {
	return t.State == v1.Task_STATE_SUCCEEDED || t.State == v1.Task_STATE_FAILED
}

// HoldsRoom reports whether the task is outgoing and may still be running.
func (t *Task) HoldsRoom() bool { return t.Outgoing && !t.Ended() }

// Kept reports whether the task is outgoing, and is to go on until its successor is ready.
func (t *Task) Kept() bool { return t.HoldsRoom() && !t.Stop }

// CompareTasks orders tasks by namespace and name, and then oldest first.
func CompareTasks(a, b *Task) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace, b.Namespace)
	}
	if a.Name != b.Name {
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Or(cmp.Compare(a.PodID, b.PodID), cmp.Compare(a.Generation, b.Generation))
}

func (t *TaskRecord) encode(specIndex uint32) *storagev1.Task {
	return &storagev1.Task{
		Pod: &storagev1.Pod{
			Namespace: t.Namespace, Name: t.Name, Group: t.Group, Node: t.Node, SpecIndex: specIndex, Own: t.Spec.Own().Message(),
			Generation: t.Generation, Basis: t.Basis, Domain: t.Domain,
		},
		PodId: t.PodID, Message: t.Message, Address: t.Address, Ports: t.Ports, Sequence: t.Sequence,
		State: t.State, Restarts: t.Restarts, ExitCode: t.ExitCode, Holder: t.Holder, Failing: t.Failing,
		Started: t.Started, Waiting: t.Waiting, Available: t.Available, Settled: t.Settled,
		Outgoing: t.Outgoing, Stop: t.Stop, Overlap: t.Overlap, Overdue: t.Overdue, NodeLost: t.NodeLost, Heir: t.Heir, Coheirs: t.Coheirs,
		CreateTime: t.CreateTime, StartTime: t.StartTime, ReadyTime: t.ReadyTime, StopTime: t.StopTime,
	}
}

func (t *TaskRecord) decode(r *storagev1.Task, spec *model.Spec) {
	p := r.GetPod()
	*t = TaskRecord{
		Namespace: p.GetNamespace(), Name: p.GetName(), Group: p.GetGroup(), Node: p.GetNode(), Spec: spec,
		Generation: p.GetGeneration(), Basis: p.GetBasis(), Domain: p.GetDomain(),
		PodID: r.GetPodId(), Message: r.GetMessage(), Address: r.GetAddress(), Ports: r.GetPorts(), Sequence: r.GetSequence(),
		State: r.GetState(), Restarts: r.GetRestarts(), ExitCode: r.GetExitCode(), Holder: r.GetHolder(), Failing: r.GetFailing(),
		Started: r.GetStarted(), Waiting: r.GetWaiting(), Available: r.GetAvailable(), Settled: r.GetSettled(),
		Outgoing: r.GetOutgoing(), Stop: r.GetStop(), Overlap: r.GetOverlap(), Overdue: r.GetOverdue(), NodeLost: r.GetNodeLost(), Heir: r.GetHeir(), Coheirs: r.GetCoheirs(),
		CreateTime: r.GetCreateTime(), StartTime: r.GetStartTime(), ReadyTime: r.GetReadyTime(), StopTime: r.GetStopTime(),
	}
}

// hash is under the same constraint as a pod's.
func (t *TaskRecord) hash(h, spec digest.Hash) digest.Hash {
	h = h.Text(t.Namespace).Text(t.Name).Text(t.Group).Text(t.Node).Text(t.Domain).Text(t.Message).Text(t.Address).Text(t.Holder)
	for _, n := range [...]int64{int64(t.Generation), int64(t.Basis), int64(t.State), int64(t.Restarts), int64(t.ExitCode), t.CreateTime, t.StartTime, t.ReadyTime, t.StopTime} {
		h = h.Number(uint64(n))
	}
	var flags uint64
	for _, flag := range [...]bool{t.Failing, t.Started, t.Waiting, t.Available, t.Settled, t.Outgoing, t.Stop, t.Overlap, t.Overdue, t.NodeLost} {
		if flags <<= 1; flag {
			flags++
		}
	}
	h = h.Number(uint64(spec)).Number(t.PodID).Number(t.Sequence).Number(flags)
	for _, port := range t.Ports {
		h = h.Text(port.GetName()).Number(uint64(port.GetNumber()))
	}
	if t.Heir != nil {
		h = h.Text("heir").Message(t.Heir)
	}
	for _, heir := range t.Coheirs {
		h = h.Text("coheir").Message(heir)
	}
	if own := t.Spec.Own(); own != nil {
		h = h.Text("own").Message(own.Object)
	}
	return h
}

// SameReports reports whether two versions of a task agree in all that a report can change.
func (t *Task) SameReports(other *Task) bool {
	samePort := func(a, b *storagev1.Port) bool { return a.GetName() == b.GetName() && a.GetNumber() == b.GetNumber() }
	return t.Message == other.Message && t.Address == other.Address && slices.EqualFunc(t.Ports, other.Ports, samePort) &&
		t.Sequence == other.Sequence && t.State == other.State && t.Restarts == other.Restarts &&
		t.Started == other.Started && t.Waiting == other.Waiting && t.Holder == other.Holder && t.Failing == other.Failing
}
