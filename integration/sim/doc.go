// Package sim runs whole members in simulated time, on a simulated network and
// simulated disks, and tests that a cluster loses nothing and always recovers.
// Raft, the stores and gRPC are the real ones. See docs/internals/testing.md.
//
//	go test ./integration/sim
//	go test ./integration/sim -run TestFaults -v -timeout 0 -faults 10000
package sim
