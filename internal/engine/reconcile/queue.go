package reconcile

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
)

// Queue is the controller that places waiting pods, in the order that the state keeps them in.
type Queue struct {
	state    *placement.State
	gate     *disrupt.Gate
	holder   *holder
	meter    *meter.Meter
	now      time.Time
	mode     Mode
	searcher *Searcher

	// mayWaitABatch says that the revision's request is to be put off, rather than have its
	// pods wait behind a backlog. behind says that one has.
	mayWaitABatch, behind bool
	// severalLines says that the pods being admitted are of several lines, and so must take turns.
	severalLines bool
}

// ErrBacklog says that a request has a pod that should go after a backlog.
var ErrBacklog = errors.New("waiting pods go first")

// Admit stores a new pod, and returns the stored copy. The waiting pods that go before it
// are placed first. It then gets the best node, or waits if there is none. If the batch could
// not try all of those, it also waits unless it takes nothing from them, or mayWait is false.
func (q *Queue) Admit(p placement.Pod, mayWait bool) *placement.Pod {
	if p.Gang = q.searcher.gangOfGroup(&p); p.Gang != 0 || q.mode == Loading {
		return q.AdmitToGang(p)
	}
	ahead := p.Spec.Priority()
	if (p.Domain != "" || q.state.Rejoins(&p)) && ahead < math.MaxInt32 {
		// A pod of an `each` group goes before others of its priority, or they would fill
		// a new node before its agents arrive. So does one that a running gang lacks.
		ahead++
	} else if q.severalLines && mayWait && !q.meter.Queue.Spent() {
		// Pods that have yet to be admitted may go before it, so the queue is to say when its turn is.
		q.meter.Queue += meter.QueuePerPod
		return q.wait(p)
	}
	var node string
	var before *placement.Pod
	if q.state.Accounts.Weighted() {
		// Being the newest does not make it the last of its priority.
		before = new(p)
	}
	itsTurn := q.placeBefore(ahead, before)
	if itsTurn {
		node = q.state.Scheduler.Choose(&p)
	} else if node, itsTurn = q.state.Scheduler.ChooseAhead(&p, ahead); !itsTurn {
		// If it fits nowhere, the backlog may yet bring what its affinity or spread needs.
		q.behind = q.behind || node != "" || q.state.Scheduler.DependsOnOtherPods(&p)
	}
	if node != "" && (itsTurn || !mayWait) {
		return q.gate.Bind(p, node)
	}
	return q.wait(p)
}

// Expect takes the namespaces of the pods that are about to be admitted.
func (q *Queue) Expect(namespaces iter.Seq[string]) {
	if q.severalLines = false; !q.state.Accounts.Weighted() {
		return
	}
	var first string
	for namespace := range namespaces {
		if first = cmp.Or(first, namespace); !q.state.Accounts.SameLine(first, namespace) {
			// They go through the queue, which must not run out of its share on the request's own pods.
			if q.severalLines = true; !q.meter.Queue.Spent() {
				q.meter.Queue = max(q.meter.Queue, meter.Chunk)
			}
			return
		}
	}
}

func (q *Queue) wait(p placement.Pod) *placement.Pod {
	stored := q.gate.Put(p)
	if stored.Preempts() {
		q.searcher.noteNew(stored)
	}
	return stored
}

// AdmitToGang stores a new pod of a gang, whose turn comes when the controllers next run.
func (q *Queue) AdmitToGang(p placement.Pod) *placement.Pod {
	stored := q.gate.Put(p)
	if p.Gang != 0 {
		q.searcher.noteNew(stored)
	}
	return stored
}

// StartRequest gives the queue its share for a request with some pods. If there is a backlog
// it gets none, so that the caller does not pay for that.
func (q *Queue) StartRequest(pods int) {
	backlog := q.meter.Queue.Spent() && q.anyWaiting(AnyPriority)
	if q.mayWaitABatch = backlog && pods > 0; !backlog {
		q.meter.Queue = max(q.meter.Queue, 0) + meter.Share(pods*meter.QueuePerPod)
	}
}

// NoteTaking is for a pod that is to get a node, or to change on one, other than through Admit.
func (q *Queue) NoteTaking(p *placement.Pod, node string) {
	if q.mayWaitABatch && !q.behind && q.anyWaiting(p.Spec.Priority()) {
		q.behind = !q.state.Scheduler.Uncontested(p.Detached(), node)
	}
}

// CheckTurn returns ErrBacklog if the request is better run in a later batch.
func (q *Queue) CheckTurn() error {
	if q.behind && q.mayWaitABatch {
		return ErrBacklog
	}
	return nil
}

func (q *Queue) anyWaiting(minPriority int32) bool {
	priority, waiting := q.state.Queue.NextPriority()
	return waiting && priority >= minPriority
}

// placeWaiting places the waiting pods of at least a priority that now fit. It reports
// whether it got through them all.
func (q *Queue) placeWaiting(minPriority int32) bool { return q.placeBefore(minPriority, nil) }

// placeBefore is placeWaiting for only those that go before a pod which is not stored yet, if one is given.
func (q *Queue) placeBefore(minPriority int32, last *placement.Pod) bool {
	for q.holder.notice(); q.anyWaiting(minPriority) || q.wokenByHolds(minPriority); q.holder.notice() {
		if last != nil && q.state.Queue.GoesFirst(last) {
			return true
		}
		if q.meter.Queue.Spent() {
			return false
		}
		var newcomer *placement.Pod
		if !meter.InBackground(q.state.Work, func() { newcomer = q.placeEarlier(minPriority, last) }) {
			q.meter.Queue = 0
		} else if newcomer != nil {
			start := meter.Read(q.state.Work)
			q.searcher.searchFor(newcomer)
			q.meter.Queue.Spend(start.Work())
		}
	}
	return true
}

// wokenByHolds lets the holder work, and reports whether that has made a pod worth a try. Those tries get a share
// of their own, or they would be a backlog that keeps the pod of the present request waiting. The holder is throttled.
func (q *Queue) wokenByHolds(minPriority int32) bool {
	if !q.holder.reconcile(minPriority) || !q.anyWaiting(minPriority) {
		return false
	}
	q.meter.Queue = max(q.meter.Queue, meter.Chunk/2)
	return true
}

// placeEarlier goes through the queue as far as its share allows. It stops at a new pod that
// takes a search, and returns it, since that search is its request's own work.
func (q *Queue) placeEarlier(minPriority int32, last *placement.Pod) (newcomer *placement.Pod) {
	start, share := meter.Read(q.state.Work), &q.meter.Queue
	defer func() { share.Spend(1 + start.Work()) }()
	for left := share.Left(); left > 0; left = share.Left() - start.Work() {
		q.holder.notice()
		switch p, node := q.state.Scheduler.NextToPlace(minPriority, meter.ForWork(q.state.Work, left).Until()); {
		case p == nil, last != nil && q.state.Queue.GoesFirst(last):
			return nil
		case p.Group != "" && p.Gang != q.searcher.gangOfGroup(p):
			share.Spend(q.searcher.regroup(q.state.Group(p.Namespace, p.Group)))
		case p.Spec.Priority() < math.MaxInt32 && q.holder.reconcile(p.Spec.Priority()+1):
			// A higher priority may now hold the room.
		case node != "":
			q.bind(p, node)
		case q.searcher.isNew(p):
			return p
		default:
			q.searcher.searchFor(p)
		}
	}
	return nil
}

func (q *Queue) bind(p *placement.Pod, node string) {
	q.gate.Bind(*p, node)
	q.meter.Queue.Spend(meter.Cost(p.Spec.Size()))
}
