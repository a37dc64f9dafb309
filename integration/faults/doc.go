// Package faults tests that a cluster of real schedd processes stays
// linearizable, and loses nothing, while members are killed, paused, cut off and
// replaced, their disks fail, and backups are restored. The members use mutual
// TLS. It also tests that it would notice: see docs/internals/testing.md.
//
//	go test ./integration/faults
//	go test ./integration/faults -run TestFaults -v -timeout 0 -faults 500 -seed 7
package faults
