//go:build unix

// Package harness runs real schedd processes for tests.
//
// It builds the binaries from this checkout, with the race detector if the test
// has it, and those of the last release. Members listen on loopback and end with
// their test; on Linux they also end if the test binary is killed. A member that
// reports a data race or exits unasked fails the test, and a failed test prints the
// members' logs. With -short, a test is skipped when it asks for a program or a cluster.
//
// Call its functions from the test's own goroutine: they end the test when they
// fail. A Disk's methods are the exception.
package harness

import (
	"context"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because tests also run on loaded
// machines, and only a failing test waits it out.
const Patience = 90 * time.Second

// Context returns a context that ends with the test or after Patience.
func Context(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	tb.Cleanup(cancel)
	return ctx
}

// Eventually polls check until it returns nil. After Patience it fails the test
// with the last error.
func Eventually(tb testing.TB, what string, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
