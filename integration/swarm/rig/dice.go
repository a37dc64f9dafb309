package main

import "math/rand/v2"

// dice is the source of every random choice in one world.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between returns a number from lo to hi inclusive.
func (d dice) between(lo, hi int) int { return lo + d.IntN(hi-lo+1) }

// pick returns one of the choices; repeat a choice to favour it.
func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
