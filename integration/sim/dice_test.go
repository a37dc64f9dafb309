//go:build linux

package sim

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// sharedSource lets any goroutine roll a run's dice.
type sharedSource struct {
	mu     sync.Mutex
	source rand.Source
}

func (s *sharedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.Uint64()
}

func newDice(seed, stream uint64) *rand.Rand {
	return rand.New(&sharedSource{source: rand.NewPCG(seed, stream)})
}

func pick[T any](dice *rand.Rand, from ...T) T { return from[dice.IntN(len(from))] }

func shuffled[T any](dice *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	dice.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}
