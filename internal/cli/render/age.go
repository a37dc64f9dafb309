package render

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// age returns the time since t in one unit, or "" if t is not set. A unit is used from two
// of it on, so that rounding down never halves an age.
func age(t *timestamppb.Timestamp) string {
	const day = 24 * time.Hour
	if t == nil {
		return ""
	}
	switch d := max(0, time.Since(t.AsTime())); { // the leader's clock may be ahead
	case d < 2*time.Minute:
		return strconv.Itoa(int(d/time.Second)) + "s"
	case d < 2*time.Hour:
		return strconv.Itoa(int(d/time.Minute)) + "m"
	case d < 2*day:
		return strconv.Itoa(int(d/time.Hour)) + "h"
	default:
		return strconv.Itoa(int(d/day)) + "d"
	}
}
