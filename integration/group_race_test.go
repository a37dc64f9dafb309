//go:build unix && race

package integration

// The race detector makes members too slow for the full size.
func init() { largeGroup = 30_000 }
