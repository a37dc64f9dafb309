package admission

import (
	"context"

	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// maxAddressBytes is more than any IP address with a zone and a port has.
const maxAddressBytes = 128

// RemoteAddress returns where the call's connection comes from.
func (c *Call) RemoteAddress() string { return c.conn.address }

// CallerOf says who made the call that ctx is serving, even after it has ended. The result
// is empty if the work is the member's own.
func CallerOf(ctx context.Context) (caller telemetry.Caller) {
	c := CallOf(ctx)
	if c == nil {
		return caller
	}
	if c.Caller != nil {
		caller.Name, caller.Certificate = c.Caller.String(), c.Caller.Certificate.ID
	}
	if !c.forwarded {
		caller.Address = c.RemoteAddress()
		return caller
	}
	caller.Via = c.RemoteAddress()
	if len(c.forwardedFrom) > 0 {
		// Without TLS, anybody can pass for a member and send any text.
		caller.Address = prose.Excerpt(c.forwardedFrom[0], maxAddressBytes)
	}
	return caller
}
