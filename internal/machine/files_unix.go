//go:build unix

package machine

import (
	"math"
	"syscall"
)

// openFiles returns the soft limit, which Go has raised as far as the hard one allows.
func openFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
