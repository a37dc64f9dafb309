package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// Plain callers stay with one member, even a cut-off leader, and send each call
	// once and with no request id. The others use the Go client, which retries.
	plainCallers, retryingCallers = 6, 2
	// testCallerID is the caller of the calls that the test itself makes.
	testCallerID = plainCallers + retryingCallers

	// Porcupine's memory grows with the square of a history, so callers move to a
	// new namespace after this many names. What they leave must be there at the end.
	namesPerNamespace = 500
)

func (w *Workload) contend(ctx context.Context, id int, rng *rand.Rand) {
	var seen []pod // in the last namespace that this caller used
	for last := ""; wait.Sleep(ctx, between(rng, 0, w.options.ThinkTime)) && w.contending.enter(ctx); {
		req := request{verb: list, namespace: w.namespace()}
		if req.namespace != last {
			last, seen = req.namespace, nil
		}
		switch roll := rng.IntN(100); {
		case roll < 35:
			req.verb, req.name = place, w.newName()
		case roll < 65 && len(seen) > 0:
			i := rng.IntN(len(seen))
			req.verb, req.name = release, seen[i].name
			seen = slices.Delete(seen, i, i+1)
		case roll < 85:
			req.verb, req.name = get, podName(w.names.Load()-rng.Int64N(8))
		case roll < 90:
			req.verb = staleList
		}
		attempt, cancel := context.WithTimeout(ctx, between(rng, 300*time.Millisecond, 3*time.Second))
		rep, ok := w.call(attempt, id, w.apiOf(id), req)
		cancel()
		w.contending.leave()
		if ok && req.verb == list {
			seen = slices.Clone(rep.pods)
		} else if req.verb == place {
			seen = append(seen, rep.pods...)
		}
	}
}

func (w *Workload) apiOf(caller int) v1.SchedulerServiceClient {
	m := w.members.Load()
	if caller < plainCallers && len(m.plain) > 0 {
		return m.plain[caller%len(m.plain)]
	}
	return m.retrying
}

// call makes a call and records it. It reports whether there was an answer.
func (w *Workload) call(ctx context.Context, caller int, api v1.SchedulerServiceClient, req request) (reply, bool) {
	sent := w.Elapsed()
	rep, err := ask(ctx, api, req)
	answered := w.Elapsed()
	if err != nil {
		if !errors.Is(err, errNoEffect) {
			w.t.Errorf("%.3f s: caller %d: %v", answered.Seconds(), caller, err)
		}
		return rep, false
	}
	c := call{req, rep, caller, sent, answered}
	if c.kind() == Placed || c.kind() == Released {
		w.changes.Add(1)
	}
	w.count(c.kind(), 1)
	if req.namespace != uncheckedNamespace {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.history = append(w.history, c)
	}
	return rep, !rep.unknown
}

func (w *Workload) recorded() history {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.history)
}

// listNamespaces adds a list of each chosen namespace to the history. A write that
// was acknowledged and lost then leaves no legal order.
func (w *Workload) listNamespaces(ctx context.Context, chosen func(namespace string) bool) error {
	for _, namespace := range w.standingNamespaces() {
		if !chosen(namespace) {
			continue
		}
		err := w.await(ctx, func() error {
			attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
			defer cancel()
			if _, answered := w.call(attempt, testCallerID, w.client(), request{verb: list, namespace: namespace}); !answered {
				return fmt.Errorf("%w: no list of namespace %s", errNotYet, namespace)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// standingNamespaces are those of the history that no restore has taken back.
func (w *Workload) standingNamespaces() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	standing := map[string]bool{}
	for _, c := range w.history {
		if !w.undone[c.namespace] {
			standing[c.namespace] = true
		}
	}
	return slices.Sorted(maps.Keys(standing))
}

func (w *Workload) namespace() string {
	e := w.epoch.Load()
	if e.unchecked {
		return uncheckedNamespace
	}
	return fmt.Sprint(e.prefix(), w.names.Load()/namesPerNamespace)
}

func (w *Workload) newName() string { return podName(w.names.Add(1)) }
func podName(number int64) string   { return fmt.Sprint("p", number) }
