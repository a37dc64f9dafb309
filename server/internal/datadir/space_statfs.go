//go:build linux || darwin || freebsd

package datadir

import (
	"golang.org/x/sys/unix"
)

// diskSpace returns the bytes of dir's file system that are free to use, and all of them.
func diskSpace(dir string) (free, total int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(dir, &fs)
	return product(fs.Bavail, fs.Bsize), product(fs.Blocks, fs.Bsize), err
}

// product takes whichever types a system gives to counts and sizes.
func product[A, B int32 | uint32 | int64 | uint64](a A, b B) int64 { return int64(a) * int64(b) }
