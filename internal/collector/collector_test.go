package collector

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestThePercentFallsAsTheHeapGrows(t *testing.T) {
	for _, c := range []struct {
		live, goal uint64
		want       int
	}{
		{0, 0, 400}, {10 << 20, 0, 400}, {192 << 20, 0, 200}, {384 << 20, 0, 100}, {768 << 20, 0, 50}, {8 << 30, 0, 33},
		{10 << 20, 30 << 20, 400}, {1 << 30, 3 << 30, 200}, {2 << 30, 3 << 30, 50}, {4 << 30, 3 << 30, 33},
	} {
		if got := percent(c.live, c.goal); got != c.want {
			t.Errorf("with %d bytes live and a goal of %d: got %d, want %d", c.live, c.goal, got, c.want)
		}
	}
}

func metric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestACopyOfALargeHeapIsCollectedOnceItIsDropped(t *testing.T) {
	const size, cycles = 512 << 20, "/gc/cycles/total:gc-cycles"
	state := make([]byte, size) // never touched, so it takes no memory
	runtime.GC()
	Start()
	before := metric(cycles)
	WithCopy(func() {
		for range 64 {
			runtime.KeepAlive(make([]byte, size/64))
		}
		if n := metric(cycles) - before; n != 0 {
			t.Errorf("there were %d collections meanwhile", n)
		}
	})
	collecting.Lock()
	defer collecting.Unlock()
	if n, gogc := metric(cycles)-before, metric("/gc/gogc:percent"); n != 1 || gogc > 75 {
		t.Errorf("there were %d collections afterwards, and GOGC is %d", n, gogc)
	}
	runtime.KeepAlive(state)
}
