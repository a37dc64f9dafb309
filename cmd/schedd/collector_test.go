package main

import "testing"

func TestGCPercentFallsAsTheHeapGrows(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 10 << 20: 400, 192 << 20: 200, 384 << 20: 100, 8 << 30: 50} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live: got %d, want %d", live, got, want)
		}
	}
}
