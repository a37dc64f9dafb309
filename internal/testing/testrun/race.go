//go:build race

package testrun

// Race says whether the race detector is built in.
const Race = true
