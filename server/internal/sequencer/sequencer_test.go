package sequencer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/telemetry"
	"github.com/schedd-project/schedd/store"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A localLog commits an entry by applying it, unless it has been told to fail.
type localLog struct {
	fsm     *raftfsm.FSM
	last    uint64
	failure error
}

func (*localLog) Leads() bool                             { return true }
func (*localLog) Term() uint64                            { return 1 }
func (*localLog) BeginTerm(context.Context, uint64) error { return nil }
func (l *localLog) Barrier(context.Context, uint64) error { return l.failure }

func (l *localLog) Append(_ context.Context, data []byte) error {
	if l.failure != nil {
		return l.failure
	}
	l.last++
	err, _ := l.fsm.Apply(&raft.Log{Index: l.last, Term: 1, Data: data}).(error)
	return err
}

// newSequencer returns one that is not running, so that a test can say what is in each batch.
func newSequencer(t *testing.T) (*Sequencer, *localLog) {
	logger := slog.New(slog.DiscardHandler)
	source := raftfsm.Source{Log: raft.NewInmemStore(), Snapshots: raft.NewInmemSnapshotStore()}
	fsm, err := raftfsm.Open(filepath.Join(t.TempDir(), "state.db"), source, store.Options{Level: raftfsm.FeatureLevel, Log: logger, Disk: disk.OS{}})
	must(t, err)
	t.Cleanup(func() { must(t, fsm.Close()) })
	log := &localLog{fsm: fsm}
	s := New(Options{
		Member: "a", Log: log, FSM: fsm, Deciding: func() {}, Logger: logger, Metrics: telemetry.NewMetrics(),
		CallerOf: func(context.Context) telemetry.Caller { return telemetry.Caller{} },
	})
	must(t, run(t, s, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}})[0].err)
	return s, log
}

// submit queues some requests.
func submit(t *testing.T, s *Sequencer, requests ...proto.Message) (calls []*call) {
	for _, request := range requests {
		op, err := engine.Prepare(request)
		must(t, err)
		calls = append(calls, &call{ctx: t.Context(), op: op, next: op, done: make(chan struct{})})
		must(t, s.queue.push(calls[len(calls)-1]))
	}
	s.waiting, _ = s.queue.take(s.waiting)
	return calls
}

// run queues all the requests, and then runs batches until they are answered.
func run(t *testing.T, s *Sequencer, requests ...proto.Message) []*call {
	calls := submit(t, s, requests...)
	for len(s.waiting) > 0 {
		s.round(t.Context())
	}
	return calls
}

// batchFiller returns a request that leaves no room in its batch for another.
func batchFiller() *v1.PlaceRequest {
	r := &v1.PlaceRequest{DryRun: true}
	for i := range engine.MaxObjects {
		r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{}})
	}
	return r
}

func place(name string, spec *v1.PodSpec) *v1.PlaceRequest {
	return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name, Spec: spec}}}
}

func TestRenewalOvertakesAFullBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ttl = time.Second
		s, _ := newSequencer(t)
		must(t, run(t, s, place("kept", &v1.PodSpec{Ttl: durationpb.New(ttl)}))[0].err)
		time.Sleep(ttl + time.Millisecond)
		renewal := run(t, s, batchFiller(), &v1.RenewRequest{Pods: []*v1.PodRef{{Name: "kept"}}})[1]
		if must(t, renewal.err); len(renewal.response.(*v1.RenewResponse).Gone) > 0 {
			t.Error("the lease ran out while its renewal was queued")
		}
	})
}

func TestQuickAndSlowCallsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSequencer(t)
		slow := submit(t, s, batchFiller(), batchFiller(), batchFiller())
		// The first round is for a slow call, since it came first.
		for round, slowLeft := range []int{2, 2, 1, 1, 0, 0} {
			submit(t, s, place(fmt.Sprint("quick", round), &v1.PodSpec{}))
			s.round(t.Context())
			if quickLeft := 1 - round%2; len(s.waiting) != slowLeft+quickLeft || slowLeft > 0 && s.waiting[0] != slow[3-slowLeft] {
				t.Fatalf("after round %d, %d calls wait; want %d slow ones in their order, and %d quick", round, len(s.waiting), slowLeft, quickLeft)
			}
		}
	})
}

func TestOnlyAWriteThatMayHaveCommittedIsNotDecidedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := newSequencer(t)
		expect := func(when string, wantUnknown bool) {
			calls := run(t, s, place("p", &v1.PodSpec{}), &v1.GetNodeRequest{Name: "n1"}, place("q", &v1.PodSpec{Profile: "absent"}))
			write, others := calls[0], calls[1:]
			if failure, _ := apierror.Decode(write.err); wantUnknown && failure.Reason != v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN {
				t.Errorf("%s, the write got %v", when, write.err)
			}
			if !wantUnknown {
				others = calls
			}
			for _, c := range others {
				if c.response != nil || !errors.Is(c.err, outcome.ErrNotDone) {
					t.Errorf("%s, a call got %v, %v", when, c.response, c.err)
				}
			}
		}
		log.failure = errors.New("leadership was lost")
		expect("with the entry in flight", true)
		log.failure = fmt.Errorf("%w: not the leader", outcome.ErrNotDone)
		expect("with the entry refused", false)
		log.failure = nil
		defer s.Suspend()()
		expect("during a transfer", false)
	})
}
