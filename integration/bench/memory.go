//go:build linux

package main

import (
	"errors"
	"fmt"
	"os/exec"
	"time"
)

// followPeak follows the peak resident size of a child, and returns a way to read that once the
// child has ended. Its rusage will not do: Go starts a child in the parent's memory, so that counts
// the peak of this process too.
func followPeak(cmd *exec.Cmd) (result func() (float64, error)) {
	done, peak := make(chan struct{}), 0.0
	go func() {
		defer close(done)
		for ; ; time.Sleep(5 * time.Millisecond) {
			now, err := procBytes(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmHWM")
			if err != nil {
				return
			}
			peak = now
		}
	}()
	return func() (float64, error) {
		if <-done; peak == 0 {
			return 0, errors.New("it ended before its memory could be read")
		}
		return peak, nil
	}
}

// anonymousDuring returns the most memory that a member had beyond its mapped files while
// do ran. The kernel keeps no such peak, so it is sampled.
func anonymousDuring(members []*member, do func() error) (peak float64, err error) {
	done := make(chan error, 1)
	go func() { done <- do() }()
	for ended := false; !ended; {
		select {
		case err = <-done:
			ended = true
		case <-time.After(100 * time.Millisecond):
		}
		now, readErr := largest(members, func(m *member) (float64, error) { return m.memory("RssAnon") })
		if peak = max(peak, now); ended {
			err = errors.Join(err, readErr)
		}
	}
	return peak, err
}
