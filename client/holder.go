package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// ErrStop matches the error of a [Holder] whose work is not wanted. Stop what is
// left of it, and then report STATE_STOPPED.
var ErrStop = errors.New("is to stop")

// askAgain is how long a holder that was told to wait relies on its watch. No event
// tells of the end of a pause.
const askAgain = 5 * time.Second

// A Holder speaks for one task: the work of one generation of a pod. Its methods
// wait out any outage, until their context ends, and are safe for concurrent use.
//
// A cluster that cannot keep tasks yet refuses them with NOT_SUPPORTED.
type Holder struct {
	client *Client
	task   *v1.TaskRef

	mu       sync.Mutex
	report   *v1.Report // the last that was sent
	answer   *v1.Answer // the last that came, at revision
	revision uint64
}

// Hold returns the holder of a placed pod's present generation. The pod is one that
// the cluster returned. Nothing is sent yet.
func (c *Client) Hold(pod *v1.Pod) *Holder {
	status := pod.GetStatus()
	return &Holder{client: c, task: &v1.TaskRef{
		Namespace: pod.GetNamespace(), Name: pod.GetName(), Uid: status.GetUid(), Node: status.GetNode(),
		Generation: max(status.GetGeneration(), 1), // a member of an older release shows none
	}}
}

// AwaitStart asks to start, and returns nil once the work may. It returns [ErrStop] if the
// pod has lost that place. If waiting is not nil, it is called with each new reason to wait.
func (h *Holder) AwaitStart(ctx context.Context, waiting func(*v1.Answer)) error {
	var told string
	for pause := pause(0); ; pause.take(ctx) {
		answer, err := h.Report(ctx, &v1.Report{State: v1.Task_STATE_STARTING})
		if err != nil || answer.GetAction() == v1.Answer_ACTION_GO {
			return err
		}
		if waiting != nil && answer.GetReason() != told {
			told = answer.GetReason()
			waiting(answer)
		}
		if err := h.awaitNews(ctx, func(t *v1.Task) bool { return !t.GetWaiting() }); err != nil {
			return err
		}
	}
}

// Report sends the task's state, with any message, ports and so on. It fills in
// which task is meant, and a sequence from the clock, so a report that arrives late
// cannot undo a later one. It returns [ErrStop] if work that has not ended is told to.
func (h *Holder) Report(ctx context.Context, report *v1.Report) (*v1.Answer, error) {
	if h.task.Uid == "" || h.task.Node == "" {
		return nil, fmt.Errorf("pod %q has no place to hold: give a placed pod that the cluster returned", h.task.Name)
	}
	h.mu.Lock()
	report = h.stamp(report)
	h.mu.Unlock()
	return h.send(ctx, report)
}

// stamp returns a copy of report that is now the task's latest. The caller holds mu.
func (h *Holder) stamp(report *v1.Report) *v1.Report {
	r := &v1.Report{}
	proto.Merge(r, report)
	r.Namespace, r.Name, r.Uid, r.Generation = h.task.Namespace, h.task.Name, h.task.Uid, h.task.Generation
	// The clock lets a holder that was restarted go on from where it was.
	r.Sequence = max(h.report.GetSequence()+1, uint64(time.Now().UnixMicro()))
	h.report = r
	return r
}

func (h *Holder) send(ctx context.Context, report *v1.Report) (*v1.Answer, error) {
	r, err := retryForever(ctx, h.client.Report, &v1.ReportRequest{Node: h.task.Node, Reports: []*v1.Report{report}})
	if err != nil {
		return nil, err
	}
	if len(r.GetAnswers()) != 1 {
		return nil, fmt.Errorf("the report on pod %q got %d answers", h.task.Name, len(r.GetAnswers()))
	}
	answer := r.GetAnswers()[0]
	h.mu.Lock()
	if h.report == report || h.answer == nil {
		h.answer, h.revision = answer, r.GetRevision()
	}
	h.mu.Unlock()
	if answer.GetAction() == v1.Answer_ACTION_STOP && !hasEnded(report.GetState()) {
		return answer, h.stop(answer.GetReason())
	}
	return answer, nil
}

func hasEnded(state v1.Task_State) bool {
	return state == v1.Task_STATE_STOPPED || state == v1.Task_STATE_SUCCEEDED || state == v1.Task_STATE_FAILED
}

// AwaitStop returns [ErrStop] once the task is told to stop or is gone, and otherwise the
// context's error or a refusal. It must follow a report.
//
// If a restore has forgotten the task, it repeats the last report, which records the task
// again if the pod still has that place. If not, the work runs on until the cluster is resumed.
func (h *Holder) AwaitStop(ctx context.Context) error {
	for pause := pause(0); ; pause.take(ctx) {
		switch answer, _ := h.lastAnswer(); {
		case answer == nil:
			return fmt.Errorf("pod %q has no task to stop: report on it first", h.task.Name)
		case answer.GetAction() == v1.Answer_ACTION_STOP:
			return h.stop(answer.GetReason())
		}
		if err := h.awaitNews(ctx, func(*v1.Task) bool { return false }); err != nil {
			return err
		}
		h.mu.Lock()
		report := h.stamp(h.report)
		if report.State == v1.Task_STATE_STARTING {
			report.State = v1.Task_STATE_UNREADY // it may be running, and so must keep its room
		}
		h.mu.Unlock()
		if _, err := h.send(ctx, report); err != nil {
			return err
		}
	}
}

func (h *Holder) lastAnswer() (*v1.Answer, uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.answer, h.revision
}

// awaitNews watches the task from the last answer on. It returns nil when it is time to
// report again: the task has changed as wanted, or the watch cannot tell what became of it.
func (h *Holder) awaitNews(ctx context.Context, wanted func(*v1.Task) bool) error {
	answer, revision := h.lastAnswer()
	watching := ctx
	if answer.GetAction() == v1.Answer_ACTION_WAIT {
		var cancel context.CancelFunc
		watching, cancel = context.WithTimeout(ctx, askAgain)
		defer cancel()
	}
	// A node's certificate must name the node, and a writer's the namespace.
	request := &v1.WatchRequest{AfterRevision: revision, Node: h.task.Node, Namespace: h.task.Namespace, Selector: named(h.task.Name)}
	for changes, err := range h.client.Follow(watching, request) {
		if err != nil && !outage(err) && (expired(ctx) || !expired(watching)) {
			return err
		}
		news := changes.GetResync()
		for _, e := range changes.GetEvents() {
			switch t := e.GetTask(); {
			case t.GetUid() != h.task.Uid || t.GetGeneration() != h.task.Generation:
			case e.GetRemoved():
				return h.stop("its task is gone")
			case t.GetStop():
				return h.stop("the pod was released, evicted, moved or changed")
			default:
				news = news || wanted(t)
			}
		}
		if news {
			break
		}
	}
	return nil
}

func (h *Holder) stop(why string) error {
	return fmt.Errorf("generation %d of pod %q %w: %s", h.task.Generation, h.task.Name, ErrStop, why)
}

// named returns the selector of the pod with this name.
func named(name string) string { return selector.Name + "=" + selector.Quote(name) }
