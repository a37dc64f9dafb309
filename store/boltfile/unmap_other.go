//go:build !linux

package boltfile

import "go.etcd.io/bbolt"

// Unmap does something only on Linux.
func Unmap(*bbolt.Tx) {}
