package raftfsm

import (
	"cmp"
	"slices"
	"sync"
)

// keptCheckpoints is several seconds' worth at the highest rate of entries.
const keptCheckpoints = 1 << 14

// A Checkpoint sums up the state as of one log entry.
type Checkpoint struct {
	Index, Revision, Digest uint64
}

// checkpoints are those of the latest entries, in order. They have a lock of their
// own, so that a member can be compared while it decides.
type checkpoints struct {
	mu   sync.Mutex
	list []Checkpoint
}

func (c *checkpoints) add(next Checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.list) == keptCheckpoints {
		c.list = c.list[1:]
	}
	c.list = append(c.list, next)
}

func (c *checkpoints) reset(only Checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.list = []Checkpoint{only}
}

// LastCheckpoint returns that of the last entry applied.
func (f *FSM) LastCheckpoint() Checkpoint {
	c := &f.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.list[len(c.list)-1]
}

// Checkpoint returns that of a recent entry. It returns false for one that has not
// been applied or is forgotten, and while the state needs rebuilding.
func (f *FSM) Checkpoint(index uint64) (Checkpoint, bool) {
	if f.trust.broken() != nil {
		return Checkpoint{}, false
	}
	c := &f.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	i, found := slices.BinarySearchFunc(c.list, index, func(c Checkpoint, index uint64) int { return cmp.Compare(c.Index, index) })
	if !found {
		return Checkpoint{}, false
	}
	return c.list[i], true
}
