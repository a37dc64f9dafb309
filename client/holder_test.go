package client_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var ready = &v1.Report{State: v1.Task_STATE_READY, Ports: map[string]int32{"http": 80}}

// A site is a real cluster of one member, whose node n1 has one slot.
type site struct {
	*client.Client
	t   *testing.T
	ctx context.Context
}

func newSite(t *testing.T) site {
	t.Parallel()
	address, stop := startServer()
	t.Cleanup(stop)
	s := site{connect(t, []string{address}), t, patient(t)}
	s.must(s.Apply(s.ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1", Capacity: map[string]string{"slots": "1"}}}}))
	return s
}

func (s site) must(_ proto.Message, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) place(name string, spec *v1.PodSpec) *v1.Pod {
	s.t.Helper()
	placed, err := s.Place(s.ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name, Spec: spec}}})
	s.must(placed, err)
	return placed.GetPods()[0]
}

func (s site) release(name string, stopped bool) {
	s.t.Helper()
	s.must(s.Release(s.ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: name}}, Stopped: stopped}))
}

func slot(priority int32) *v1.PodSpec {
	return &v1.PodSpec{Requests: map[string]string{"slots": "1"}, Priority: priority, Preempt: true}
}

func inBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func TestAPreemptorGetsLeaveOnceItsVictimHasStopped(t *testing.T) {
	s := newSite(t)
	victim := s.Hold(s.place("victim", slot(0)))
	s.must(nil, victim.AwaitStart(s.ctx, nil))
	told := inBackground(func() error { return victim.AwaitStop(s.ctx) })

	preemptor, answers := s.Hold(s.place("preemptor", slot(1))), make(chan *v1.Answer, 10)
	leave := inBackground(func() error { return preemptor.AwaitStart(s.ctx, func(a *v1.Answer) { answers <- a }) })
	if err := <-told; !errors.Is(err, client.ErrStop) {
		t.Fatalf("the victim got %v", err)
	}
	select {
	case a := <-answers:
		if !slices.Equal(names(a.GetWaitsFor()), []string{"victim"}) {
			t.Errorf("the preemptor was told %v", a)
		}
	case err := <-leave:
		t.Fatalf("the preemptor did not wait: %v", err)
	}
	if _, err := victim.Report(s.ctx, ready); !errors.Is(err, client.ErrStop) {
		t.Errorf("a report of the victim got %v", err)
	}
	s.must(victim.Report(s.ctx, &v1.Report{State: v1.Task_STATE_STOPPED}))
	s.must(nil, <-leave)

	gone := inBackground(func() error { return preemptor.AwaitStop(s.ctx) })
	s.release("preemptor", true)
	if err := <-gone; !errors.Is(err, client.ErrStop) {
		t.Errorf("a task that is gone got %v", err)
	}
}

func TestAHolderNeedsAPlaceAndAReport(t *testing.T) {
	s := newSite(t)
	placed, pending := s.place("placed", slot(0)), s.place("pending", slot(0))
	for what, err := range map[string]error{
		"a pending pod": s.Hold(pending).AwaitStart(s.ctx, nil),
		"no report":     s.Hold(placed).AwaitStop(s.ctx),
	} {
		if err == nil || errors.Is(err, client.ErrStop) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func TestAHolderIsWokenByItsWatchAndRepeatsALostReport(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		free := &v1.WatchResponse{Revision: 2, Events: []*v1.Event{{Object: &v1.Event_Task{Task: &v1.Task{Uid: "7", Generation: 1}}}}}
		f := startFake(t, inTurn(answers(errUnknown), answers(nil), streams(nil, free), answers(nil)))
		began := time.Now()
		err := connect(t, []string{f.address}).Hold(&v1.Pod{Name: "web", Status: &v1.PodStatus{Uid: "7", Node: "n1"}}).AwaitStart(patient(t), nil)
		if got := f.received(); err != nil || len(got) != 4 || !proto.Equal(got[0], got[1]) {
			t.Fatalf("got %v after %v, want one report twice, a watch and another report", err, got)
		}
		if waited := time.Since(began); waited > 2*time.Second {
			t.Errorf("leave came after %v on the test's clock, so not from the watch", waited)
		}
	})
}

// Report tells a task to wait until it has watched.
func (f *fake) Report(ctx context.Context, req *v1.ReportRequest) (*v1.ReportResponse, error) {
	action := v1.Answer_ACTION_WAIT
	if slices.ContainsFunc(f.received(), func(m proto.Message) bool { _, ok := m.(*v1.WatchRequest); return ok }) {
		action = v1.Answer_ACTION_GO
	}
	return &v1.ReportResponse{Revision: 1, Answers: []*v1.Answer{{Action: action}}}, f.serve(ctx, req)
}

func TestARestoreStopsNothingUntilTheClusterIsResumed(t *testing.T) {
	s := newSite(t)
	remembered := s.Hold(s.place("remembered", nil))
	backup, err := s.Backup(s.ctx, &v1.SaveSnapshotRequest{}, nil)
	s.must(nil, err)
	lease := leased(3 * time.Second).GetSpec()
	pod := s.place("forgotten", lease)
	forgotten := s.Hold(pod)
	s.must(remembered.Report(s.ctx, ready))
	s.must(forgotten.Report(s.ctx, ready))
	kept := inBackground(func() error { return s.KeepPod(s.ctx, pod, time.Now()) })
	told := inBackground(func() error { return forgotten.AwaitStop(s.ctx) })
	running := inBackground(func() error { return remembered.AwaitStop(s.ctx) })
	s.must(s.Restore(s.ctx, &v1.RestoreSnapshotRequest{Data: backup.Data}, nil))

	// The task of a pod that the backup has is recorded again.
	for endpoints, err := range s.FollowEndpoints(s.ctx, nil) {
		if s.must(nil, err); slices.Equal(names(endpoints.GetTasks()), []string{"remembered"}) {
			break
		}
	}
	// A release is meant, even in a pause. This takes as long as a renewal of the other is due.
	released := s.place("released", lease)
	s.release("released", false)
	if err := s.KeepPod(s.ctx, released, time.Now()); !errors.Is(err, client.ErrGone) {
		t.Errorf("a pod that was released in the pause got %v", err)
	}
	if len(kept)+len(told)+len(running) > 0 {
		t.Fatalf("in the pause, %d leases and %d tasks ended", len(kept), len(told)+len(running))
	}

	s.must(s.Resume(s.ctx, &v1.ResumeRequest{}))
	if lease, task := <-kept, <-told; !errors.Is(lease, client.ErrGone) || !errors.Is(task, client.ErrStop) {
		t.Errorf("after the pause the lease got %v, and the task %v", lease, task)
	}
	s.release("remembered", false)
	if err := <-running; !errors.Is(err, client.ErrStop) {
		t.Errorf("the task that was recorded again got %v", err)
	}
}

func TestFollowEndpointsYieldsOnlyWhatMatters(t *testing.T) {
	s := newSite(t)
	next, stop := iter.Pull2(s.FollowEndpoints(s.ctx, &v1.WatchRequest{Selector: ".name in (a,b)"}))
	defer stop()
	expect := func(want ...string) {
		t.Helper()
		if got, err, _ := next(); err != nil || !slices.Equal(names(got.GetTasks()), want) {
			t.Fatalf("got %v, %v; want %q", got, err, want)
		}
	}
	expect()
	a, b, other := s.Hold(s.place("a", nil)), s.Hold(s.place("b", nil)), s.Hold(s.place("other", nil))
	s.must(other.Report(s.ctx, ready))
	s.must(b.Report(s.ctx, ready))
	expect("b")
	s.must(b.Report(s.ctx, &v1.Report{State: v1.Task_STATE_READY, Message: "warm"}))
	s.must(nil, a.AwaitStart(s.ctx, nil))
	s.must(a.Report(s.ctx, ready))
	expect("a", "b")
	s.must(a.Report(s.ctx, &v1.Report{State: v1.Task_STATE_READY, Address: "10.0.0.1"}))
	expect("a", "b")
	s.release("b", false)
	expect("a")

	all, err := s.AllTasks(s.ctx, &v1.ListTasksRequest{PageSize: 1})
	if err != nil || !slices.Equal(names(all.GetTasks()), []string{"a", "b", "other"}) {
		t.Errorf("the pages of tasks join to %v, %v", all, err)
	}
}
