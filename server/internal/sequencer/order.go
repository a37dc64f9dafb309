package sequencer

import "time"

// order puts first the waiting calls that the next batch may take, and returns how many they are.
//
// Renewals lead, since a lease must not run out while its renewal waits behind a full batch.
// The others go in the order in which they came. But once slow calls have filled a batch, the
// next is for the quick ones alone, so these wait for one slow call and not for all.
func (s *Sequencer) order() (calls int, quickOnly bool) {
	if moveToFront(s.waiting, func(c *call) bool { return c.op.Renewal() }) > 0 {
		s.renewedAt = time.Now()
	}
	if s.quickTurn {
		if quick := moveToFront(s.waiting, (*call).quick); quick > 0 {
			return quick, true
		}
	}
	return len(s.waiting), false
}

func (c *call) quick() bool { return c.next.Quick() || c.next.Renewal() }

// moveToFront keeps the order otherwise, and returns how many calls it picked.
func moveToFront(calls []*call, pick func(*call) bool) int {
	var others []*call
	picked := calls[:0]
	for _, c := range calls {
		if pick(c) {
			picked = append(picked, c)
		} else {
			others = append(others, c)
		}
	}
	copy(calls[len(picked):], others)
	return len(picked)
}
