//go:build linux

package main

import (
	"context"
)

// A command is linear if at four times the size it takes at most this much longer
// for each object. A quadratic one would take four times as long.
const linearGrowth = 1.5

func (c *cluster) schedctl(ctx context.Context, args ...string) (stdout []byte, seconds float64, err error) {
	seconds, err = timed(func() (err error) {
		stdout, err = output(ctx, c.build.program("schedctl"), append([]string{"--servers", c.members[0].address}, args...)...)
		return err
	})
	return stdout, seconds, err
}
