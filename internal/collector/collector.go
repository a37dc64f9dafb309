// Package collector paces Go's garbage collector for a member.
//
// Most of the heap is long-lived state, which every collection marks again. A small heap may
// grow severalfold in between, which costs little memory. A large one may not, or garbage
// would decide how big a machine the member needs.
package collector

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	garbageBytes           = 384 << 20
	minPercent, maxPercent = 33, 400
	// copyFactor is how far a large heap may grow while it has two states. Collecting them at
	// minPercent would reach nearly the same size.
	copyFactor = 3
)

// pacer is the process's one, as the collector is.
var pacer struct {
	sync.Mutex
	started bool
	// copies counts the calls of WithCopy that need more than the usual room, and goal is the heap that they may reach.
	copies int
	goal   uint64
}

// collecting is held while a state that has been dropped is collected.
var collecting sync.Mutex

// Start sets GOGC now and after every collection.
func Start() { afterCollection(struct{}{}) }

func afterCollection(struct{}) {
	adjust(func() { pacer.started = true })
	// An object with a pointer shares its memory with no other, so the next collection frees it.
	runtime.AddCleanup(new(*int), afterCollection, struct{}{})
}

// WithCopy runs what builds a second state, after which one of the two is garbage. A collection
// meanwhile would mark both and free neither, so it is put off until then. It waits for any such
// collection that is under way, so that the new copy takes the memory of the last.
func WithCopy(run func()) {
	if makeRoom() {
		defer collectCopy()
	}
	run()
}

// makeRoom reports whether a copy needs more room than the heap has anyway.
func makeRoom() (needed bool) {
	collecting.Lock()
	defer collecting.Unlock()
	live := liveBytes()
	adjust(func() {
		if needed = pacer.started && percent(live, copyFactor*live) > percent(live, 0); needed {
			if pacer.copies++; pacer.copies == 1 {
				pacer.goal = copyFactor * live
			}
		}
	})
	return needed
}

// collectCopy starts a collection. It lowers the goal only afterwards, since Go stops every goroutine
// that allocates while the heap is past its goal.
func collectCopy() {
	collecting.Lock()
	go func() {
		defer collecting.Unlock()
		runtime.GC()
		adjust(func() {
			if pacer.copies--; pacer.copies == 0 {
				pacer.goal = 0
			}
		})
	}()
}

// adjust makes a change to the pacer, and sets GOGC by it.
func adjust(change func()) {
	pacer.Lock()
	defer pacer.Unlock()
	if change(); pacer.started {
		debug.SetGCPercent(percent(liveBytes(), pacer.goal))
	}
}

// percent returns the GOGC for a heap that may reach at least some goal.
func percent(live, goal uint64) int {
	garbage := max(garbageBytes, max(goal, live)-live)
	return int(min(max(100*garbage/max(live, 1), minPercent), maxPercent))
}

func liveBytes() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}
