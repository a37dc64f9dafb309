// Package machine is what a member takes from the machine that it runs on, so that
// tests can run whole members on simulated ones.
package machine

import (
	"context"
	"net"

	"github.com/schedd-project/schedd/internal/disk"
)

// A Machine is a network, a disk and a processor.
type Machine struct {
	Listen func(address string) (net.Listener, error)
	Dial   func(ctx context.Context, address string) (net.Conn, error)
	Disk   disk.Disk
	// OpenFiles is how many files and sockets the process may have open, or 0 for any number.
	OpenFiles int
	// Decide is called as the leader begins a batch, under the state lock. In
	// simulated time a decision takes as long as this does.
	Decide func()
}

// Real returns the machine that the process runs on.
func Real() Machine {
	return Machine{
		Listen: func(address string) (net.Listener, error) { return net.Listen("tcp", address) },
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Disk:      disk.OS{},
		OpenFiles: openFiles(),
		Decide:    func() {},
	}
}

type key struct{}

// With returns a context that makes server.Start run its member on m. A field of
// server.Config would be public API.
func With(ctx context.Context, m Machine) context.Context { return context.WithValue(ctx, key{}, m) }

// From returns the machine that With put in ctx, or the real one.
func From(ctx context.Context) Machine {
	if m, ok := ctx.Value(key{}).(Machine); ok {
		return m
	}
	return Real()
}
