//go:build unix && !linux

package harness

import "errors"

var errNoSeccomp = errors.New("only Linux has them")

func canIntercept() error { return errNoSeccomp }

func intercept(*Disk) (stop func() error, err error) { return nil, errNoSeccomp }
