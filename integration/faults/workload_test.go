//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// Plain callers stay with one member, even a cut-off leader, and send each call
	// once and with no request id. The others use the Go client, which retries.
	plainCallers, retryingCallers = 6, 2
	// director is the caller of the calls that the test itself makes.
	director = plainCallers + retryingCallers

	// Porcupine's memory grows with the square of a history, so callers move to a
	// new namespace after this many names. What they leave must be there at the end.
	namesPerNamespace = 500

	longestThought = 30 * time.Millisecond
)

// A workload is callers that compete for slots, and the history of what they learn.
type workload struct {
	t       *testing.T
	began   time.Time
	apis    atomic.Pointer[[]v1.SchedulerServiceClient] // by caller
	names   atomic.Int64
	changes atomic.Int64 // acknowledged writes that placed or released a pod
	// floor is shared by the callers, and taken by whoever needs them quiet.
	floor sync.RWMutex

	mu      sync.Mutex
	history history
}

// start starts the callers. They end on stop, or with the test.
func (w *workload) start(seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var callers sync.WaitGroup
	for id := range plainCallers + retryingCallers {
		callers.Go(func() { w.compete(ctx, id, rand.New(rand.NewPCG(seed, uint64(id)))) })
	}
	stop = func() {
		cancel()
		callers.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

func (w *workload) compete(ctx context.Context, id int, dice *rand.Rand) {
	var seen []pod // in the last namespace that this caller used
	for last := ""; ctx.Err() == nil; {
		time.Sleep(between(dice, 0, longestThought))
		w.floor.RLock()
		req := request{verb: list, namespace: w.namespace()}
		if req.namespace != last {
			last, seen = req.namespace, nil
		}
		switch roll := dice.IntN(100); {
		case roll < 35:
			req.verb, req.name = place, w.newName()
		case roll < 65 && len(seen) > 0:
			i := dice.IntN(len(seen))
			req.verb, req.name = release, seen[i].name
			seen = slices.Delete(seen, i, i+1)
		case roll < 85:
			req.verb, req.name = get, podName(w.names.Load()-dice.Int64N(8))
		case roll < 90:
			req.verb = glance
		}
		attempt, cancel := context.WithTimeout(ctx, between(dice, 300*time.Millisecond, 3*time.Second))
		rep, ok := w.call(attempt, id, (*w.apis.Load())[id], req)
		cancel()
		w.floor.RUnlock()
		if ok && req.verb == list {
			seen = slices.Clone(rep.pods)
		} else if req.verb == place {
			seen = append(seen, rep.pods...)
		}
	}
}

// call makes a call and records it. It reports whether there was an answer.
func (w *workload) call(ctx context.Context, caller int, api v1.SchedulerServiceClient, req request) (reply, bool) {
	sent := time.Since(w.began)
	rep, err := ask(ctx, api, req)
	answered := time.Since(w.began)
	if err != nil {
		if !errors.Is(err, errNoEffect) {
			w.t.Error(err)
		}
		return rep, false
	}
	if (req.verb == place || req.verb == release) && len(rep.pods) > 0 {
		w.changes.Add(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, call{req, rep, caller, sent, answered})
	return rep, !rep.unknown
}

func (w *workload) recorded() history {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.history)
}

func (w *workload) namespace() string { return fmt.Sprint("ns-", w.names.Load()/namesPerNamespace) }
func (w *workload) newName() string   { return podName(w.names.Add(1)) }
func podName(number int64) string     { return fmt.Sprint("p", number) }

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}
