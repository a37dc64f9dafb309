package store

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

func TestABurstIsFlushedWhenItEndsOrHasGrownLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, flushes := newModel(t), 0
		m.store.BeforeFlush(func() { flushes++ })
		for _, step := range []struct {
			what                      string
			intervals, bytes, flushes int
		}{
			{"a trickle", 3, 100, 3},
			{"a burst", 3, burstBytes, 0},
			{"its end", 1, 100, 1},
			{"a long burst", 2 * flushBytes / burstBytes, burstBytes, 2},
		} {
			before := flushes
			for range step.intervals {
				m.add(storagev1.Kind_KIND_POD, strings.Repeat("x", step.bytes))
				time.Sleep(flushInterval)
				synctest.Wait()
			}
			if flushes-before != step.flushes {
				t.Errorf("%s is flushed %d times, want %d", step.what, flushes-before, step.flushes)
			}
		}
		m.reopen()
	})
}
