package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Most of the heap is long-lived state, which every collection marks again. A
// small one may grow severalfold in between, which costs little memory. A large
// one may not, or garbage would decide how big a machine the member needs.
const (
	garbageBytes               = 384 << 20
	minGCPercent, maxGCPercent = 50, 400
)

func gcPercent(liveBytes uint64) int {
	return int(min(max(100*garbageBytes/max(liveBytes, 1), minGCPercent), maxGCPercent))
}

// paceCollector sets GOGC now and after every collection.
func paceCollector(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// An object with a pointer shares its memory with no other, so the next collection frees it.
	runtime.AddCleanup(new(*int), paceCollector, struct{}{})
}
