//go:build linux

package main

import "math/rand/v2"

// dice is the source of every random choice in one world.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between returns a number from lo to hi inclusive.
func (d dice) between(lo, hi int) int { return lo + d.IntN(hi-lo+1) }

// pick returns one of the choices; repeat a choice to favour it.
func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// some returns from one to limit distinct choices.
func (d dice) some(limit int, choices ...string) []string {
	var chosen []string
	for _, i := range d.Perm(len(choices))[:d.between(1, min(limit, len(choices)))] {
		chosen = append(chosen, choices[i])
	}
	return chosen
}

// maybe sets o[key] to one of the choices, percent times in a hundred.
func (d dice) maybe(percent int, o object, key string, choices ...string) {
	if d.chance(percent) {
		o[key] = d.pick(choices...)
	}
}
