// Package testrun fits a test to the kind of run that it is in.
//
// A plain run checks everything at full size. A run with -short is for a quick
// answer, and leaves out whatever takes seconds. A run with the race detector is
// several times slower, so it leaves out long work in which the detector can find
// nothing, and keeps all the rest.
//
// So a slow test with concurrent code in it calls SkipIfShort, and any other slow
// test calls SkipIfReduced or takes its size from Size.
package testrun

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
)

// Reduced reports whether the run has -short or the race detector.
func Reduced() bool { return Race || testing.Short() }

// Size returns full in a plain run, and otherwise reduced.
func Size[T any](full, reduced T) T {
	if Reduced() {
		return reduced
	}
	return full
}

// SkipIfShort skips a slow test that the race detector must still see.
func SkipIfShort(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("it is too slow for -short")
	}
}

// SkipIfReduced skips a slow test that gains nothing from the race detector.
func SkipIfReduced(tb testing.TB) {
	tb.Helper()
	if Reduced() {
		tb.Skip("it is too slow for -short, and has nothing for the race detector")
	}
}

// Overlap raises the default of -parallel from the number of cores to n, for a
// package whose tests mostly wait. Call it from TestMain, before flags are parsed.
// It does nothing under the race detector, which leaves no idle time to fill.
func Overlap(n int) {
	parallel := flag.Lookup("test.parallel").Value
	if cores, _ := strconv.Atoi(parallel.String()); !Race && cores < n {
		_ = parallel.Set(strconv.Itoa(n)) // it takes any number
	}
}

// CollectLess trades memory for time, in a package whose tests make much garbage and
// keep little. Call it from TestMain. It does nothing under the race detector, which
// multiplies the memory.
func CollectLess() {
	if !Race {
		debug.SetGCPercent(400)
	}
}

// OneThreadIfRace is for a package that runs many timers under testing/synctest. Go 1.26
// runs all timers of a bubble in one context of the race detector, which crashes if two
// threads fire timers at once. The detector needs no second thread to find a race.
// Call it from TestMain.
func OneThreadIfRace() {
	if Race {
		runtime.GOMAXPROCS(1)
	}
}
