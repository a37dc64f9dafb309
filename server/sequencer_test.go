package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

// blockSequencer leaves the sequencer waiting for the state, with one call, "first".
func (m *member) blockSequencer() (resume func()) {
	release := m.lockState()
	wait := m.placeAll(m.t.Context(), "first")
	m.awaitQueued(1)
	return func() {
		release()
		must(m.t, wait())
	}
}

func TestWaitingCallsShareAnEntry(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		before := m.lastIndex()
		release := m.lockState()
		wait := m.placeAll(t.Context(), names("p", 100)...)
		m.awaitQueued(100)
		release()
		must(t, wait())
		if entries := m.lastIndex() - before; entries > 2 {
			t.Errorf("100 waiting calls took %d entries", entries)
		}
		m.expectPods(names("p", 100)...)
	})
}

func TestOverload(t *testing.T) {
	t.Parallel()
	big := placeRequest("refused")
	big.Pods[0].Spec.Annotations = map[string]string{"a": strings.Repeat("x", 1000)}
	for name, limit := range map[string]sequencer.Load{"calls": {Calls: 3, Bytes: 1 << 20}, "bytes": {Calls: 100, Bytes: 1040}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *world) {
				m := startTuned(t, Config{}, tuning{queueLimit: limit})
				release := m.lockState()
				wait := m.placeAll(t.Context(), "a", "b", "c")
				m.awaitQueued(3)
				_, err := m.Place(t.Context(), big)
				expectReason(t, err, v1.ErrorReason_ERROR_REASON_OVERLOADED)
				if status.Code(err) != codes.ResourceExhausted {
					t.Errorf("code %v", status.Code(err))
				}
				release()
				must(t, wait())
				m.expectPods("a", "b", "c")
				_, err = m.Place(t.Context(), big)
				must(t, err)
			})
		})
	}
}

func TestCallWhoseCallerLeftIsDropped(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		resume := m.blockSequencer()
		op, err := engine.Prepare(placeRequest("abandoned"))
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		_, err = m.sequencer.Submit(ctx, op)
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN)
		if status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("code %v", status.Code(err))
		}
		resume()
		m.expectPods("first")
		m.awaitQueued(0)
	})
}

func TestPanicCostsOnlyItsOwnCall(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		resume := m.blockSequencer()
		before := m.placeAll(t.Context(), "before")
		m.awaitQueued(2)
		failed := make(chan error)
		go func() {
			_, err := m.sequencer.Submit(t.Context(), &engine.Op{}) // the engine panics on an empty op
			failed <- err
		}()
		m.awaitQueued(3)
		after := m.placeAll(t.Context(), "after")
		m.awaitQueued(4)
		resume()
		expectReason(t, <-failed, v1.ErrorReason_ERROR_REASON_INTERNAL)
		must(t, errors.Join(before(), after()))
		m.expectPods("after", "before", "first")
	})
}

func TestBacklogGoesFirstAndFinishesUnasked(t *testing.T) {
	testrun.SkipIfShort(t)
	simulate(t, func(t *world) {
		const waiting = 2*engine.MaxObjects + 500
		m := startAlone(t, Config{})
		spec := &v1.PodSpec{Requests: map[string]string{"slots": "1"}}
		enqueue := func(prefix string) {
			for some := range slices.Chunk(names(prefix, waiting), engine.MaxObjects) {
				request := &v1.PlaceRequest{}
				for _, name := range some {
					request.Pods = append(request.Pods, &v1.Pod{Name: name, Spec: spec})
				}
				_, err := m.Place(t.Context(), request)
				must(t, err)
			}
		}
		room := &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "big", Capacity: map[string]string{"slots": fmt.Sprint(waiting)}}}}
		placed := func() int32 {
			node, _ := m.GetNode(t.Context(), &v1.GetNodeRequest{Name: "big", Stale: true})
			return node.GetNode().GetStatus().GetPods()
		}

		t.Log("room for exactly the waiting pods appears, with a newcomer right behind")
		enqueue("w")
		resume := m.blockSequencer()
		applied, late := make(chan error, 1), make(chan *v1.PlaceResponse, 1)
		go func() {
			_, err := m.Apply(t.Context(), room)
			applied <- err
		}()
		m.awaitQueued(2)
		go func() {
			response, _ := m.Place(t.Context(), &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "late", Spec: spec}}})
			late <- response
		}()
		m.awaitQueued(3)
		resume()
		must(t, <-applied)
		if pods := (<-late).GetPods(); len(pods) != 1 || pods[0].Status.Node != "" || placed() != waiting {
			t.Fatalf("the newcomer got %v, and %d of %d waiting pods were placed", pods, placed(), waiting)
		}

		t.Log("with no caller at all, the leader works off a backlog too")
		enqueue("x")
		room.Nodes[0].Capacity["slots"] = fmt.Sprint(2 * waiting)
		_, err := m.Apply(t.Context(), room)
		must(t, err)
		eventually(t, "the node is full again", func() bool { return placed() == 2*waiting })
	})
}

func TestEntryFromAnotherTermIsFenced(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		op, err := engine.Prepare(placeRequest("stale"))
		must(t, err)
		var entry *storagev1.Entry
		must(t, m.dir.FSM.With(func(state *placement.State) {
			batch := engine.NewLeaderState(state, time.Now()).Begin(state, time.Now())
			_, err = batch.Run(op)
			entry = batch.Finish()
		}))
		must(t, err)
		data, err := raftfsm.Encode(entry, m.node.Term()-1)
		must(t, err)

		cause := m.node.Append(t.Context(), data)
		if !errors.Is(cause, raftfsm.ErrFenced) {
			t.Fatalf("got %v, want ErrFenced", cause)
		}
		m.expectPods()
		if err := m.node.Barrier(t.Context(), m.node.Term()-1); !errors.Is(err, outcome.ErrNotDone) || !strings.Contains(err.Error(), "the term has changed") {
			t.Errorf("a barrier for an earlier term gave %v", err)
		}
	})
}

func TestCloseAnswersQueuedCalls(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		release := m.lockState()
		wait := m.placeAll(t.Context(), "a", "b", "c")
		m.awaitQueued(3)
		m.beginStop()
		_, err := m.Place(t.Context(), placeRequest("too-late"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)
		release()
		must(t, wait())
		m.shutDown()
		m.start()
		m.expectPods("a", "b", "c")
	})
}

func TestMemberStopsOnAnEntryItCannotApply(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		data, err := raftfsm.Encode(&storagev1.Entry{
			BaseRevision: m.dir.FSM.Position().Revision,
			Transactions: []*storagev1.Transaction{{Facts: []*storagev1.Fact{{}}}},
		}, m.node.Term())
		must(t, err)
		if err := m.node.Append(t.Context(), data); err == nil {
			t.Fatal("the entry was applied")
		}
		<-m.Done()
		if err := m.Close(); err == nil || !strings.Contains(err.Error(), "cannot apply log entry") {
			t.Errorf("Close returned %v", err)
		}
		m.Server = nil
		must(t, m.conn.Close())
	})
}
