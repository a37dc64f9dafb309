package ui

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCostlyCallsAreFollowedByRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, calls := newPaced[int](t.Context(), time.Minute), 0
		var failure error
		ask := func(context.Context) (int, error) {
			time.Sleep(300 * time.Millisecond)
			calls++
			return calls, failure
		}
		expect := func(why, version string, insist bool, want int, wantLags bool) {
			t.Helper()
			if got := p.get("key", version, insist, ask); got.Value != want || got.Lags != wantLags || got.Asking || got.err != nil {
				t.Errorf("%s: got %+v; want answer %d, lags %t", why, got, want, wantLags)
			}
		}
		expect("the first call", "a", false, 1, false)
		time.Sleep(8 * time.Second)
		expect("a change during the rest", "b", false, 1, true)
		time.Sleep(time.Second)
		expect("the end of the rest", "b", false, 2, false)
		expect("the user insists", "c", true, 3, false)
		time.Sleep(10 * time.Second)
		expect("no change", "c", true, 3, false)

		failure = errors.New("no leader")
		if got := p.get("key", "d", false, ask); got.err == nil {
			t.Error("an error was lost")
		}
		failure = nil
		time.Sleep(shortestRest)
		expect("an error is not kept", "d", false, 5, false)
		if got := p.get("other", "d", false, ask); got.Value != 6 {
			t.Errorf("another question got the answer %d", got.Value)
		}
	})
}

func TestASlowCallHoldsNoRequestAndEndsWhenNobodyAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPaced[int](t.Context(), time.Hour)
		p.get("key", "a", false, func(context.Context) (int, error) { return 1, nil })
		var inFlight atomic.Int32
		hang := func(ctx context.Context) (int, error) {
			inFlight.Add(1)
			defer inFlight.Add(-1)
			<-ctx.Done()
			return 0, ctx.Err()
		}
		for range 5 {
			time.Sleep(forgetAfter / 2)
			began := time.Now()
			got := p.get("key", "b", true, hang)
			if took := time.Since(began); got.Value != 1 || !got.Lags || !got.Asking || took != patience || inFlight.Load() != 1 {
				t.Fatalf("got %+v after %v with %d calls in flight, want the old answer, marked so, and one call", got, took, inFlight.Load())
			}
		}
		time.Sleep(forgetAfter)
		if synctest.Wait(); inFlight.Load() != 0 || len(p.answers) != 0 {
			t.Errorf("%d calls and %d answers are left", inFlight.Load(), len(p.answers))
		}
	})
}
