//go:build linux

package main

// A command is linear if at four times the size it takes at most this much longer
// for each object. A quadratic one would take four times as long.
const linearGrowth = 1.5
