package watch

import (
	"testing"
	"time"
)

func TestWatchersTakeTurnsOnlyWhenBusy(t *testing.T) {
	var p pace
	now := time.Now()
	for i := range 10 * wakeBurst {
		if now = now.Add(wakeInterval); p.turn(now) != 0 {
			t.Fatalf("wake %d at the steady rate was delayed", i)
		}
	}
	for range 2 {
		now = now.Add(time.Second)
		for i := 1; i < 3*wakeBurst; i++ {
			if got, want := p.turn(now), min(time.Duration(max(0, i-wakeBurst))*wakeInterval, maxWakeDelay); got != want {
				t.Fatalf("wake %d of a burst waits %v, want %v", i, got, want)
			}
		}
	}
}
