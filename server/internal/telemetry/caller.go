package telemetry

import (
	"cmp"
	"strings"
)

// A Caller is who made a call, in words that are safe to log. What is not known is empty.
type Caller struct {
	// Name is the role and name in the caller's certificate.
	Name string
	// Certificate is the id of that certificate.
	Certificate string
	// Address is where the caller connected from.
	Address string
	// Via is the address of the member that forwarded the call, if one did.
	Via string
}

// String returns the caller's name, or without TLS its address. It is valid UTF-8, as a log
// entry needs, whatever the zone of an IPv6 address is called.
func (c Caller) String() string { return strings.ToValidUTF8(cmp.Or(c.Name, c.Address), "?") }
