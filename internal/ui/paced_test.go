package ui

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestCostlyCallsAreFollowedByRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			p     paced[int]
			calls int
		)
		expect := func(why, version string, insist bool, want int, wantLags bool) {
			t.Helper()
			got, lags, err := p.get(version, insist, func() (int, error) {
				time.Sleep(time.Second)
				calls++
				return calls, nil
			})
			if got != want || lags != wantLags || err != nil {
				t.Errorf("%s: got answer %d, lags %t, %v; want %d, %t", why, got, lags, err, want, wantLags)
			}
		}
		expect("the first call", "a", false, 1, false)
		time.Sleep(29 * time.Second)
		expect("a change during the rest", "b", false, 1, true)
		time.Sleep(time.Second)
		expect("the end of the rest", "b", false, 2, false)
		expect("the user insists", "c", true, 3, false)
		time.Sleep(time.Hour)
		expect("no change", "c", true, 3, false)

		if _, _, err := p.get("d", false, func() (int, error) { return 0, errors.New("no leader") }); err == nil {
			t.Error("an error was lost")
		}
		expect("an error is not kept", "d", false, 4, false)
	})
}
