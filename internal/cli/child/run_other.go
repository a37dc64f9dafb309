//go:build !unix

package child

import (
	"context"
	"errors"
	"os"
)

// Supported says whether this system has process groups.
const Supported = false

// Notify does nothing on this system.
func Notify(chan<- os.Signal) {}

// StatusAfter knows no signals on this system.
func StatusAfter(os.Signal) (status int, fatal bool) { return 0, false }

// Run fails on this system.
func Run(context.Context, Command) (status int, err error) { return 0, errors.ErrUnsupported }
