package boltfile

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Unmap takes the pages that have been read of a file out of the process's resident memory. They
// stay in the page cache, and all values stay valid. The transaction keeps the map where it is.
func Unmap(tx *bbolt.Tx) {
	// It is only advice.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
}
