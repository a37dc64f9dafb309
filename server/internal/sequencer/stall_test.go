package sequencer

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallBeginsOnlyOnceItsExcuseHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stall
		var excused atomic.Bool
		expect := func(want bool, when string) {
			synctest.Wait()
			stalled := false
			select {
			case <-s.begun():
				stalled = true
			default:
			}
			if stalled != want {
				t.Errorf("%s, stalled is %t", when, stalled)
			}
		}
		excused.Store(true)
		end := s.after(StallLimit, excused.Load)
		time.Sleep(10 * StallLimit)
		expect(false, "while it is excused")
		excused.Store(false)
		time.Sleep(StallLimit + time.Second)
		expect(true, "a limit later")
		end()
		expect(false, "after its end")
	})
}
