package telemetry

// A Caller is who made a call, in words that are safe to log. What is not known is empty.
type Caller struct {
	// Name is the role and name in the caller's certificate.
	Name string
	// Address is where the caller connected from.
	Address string
	// Via is the address of the member that forwarded the call, if one did.
	Via string
}
