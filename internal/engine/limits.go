package engine

import (
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Limits on what a request sets off, which its size does not show.
const (
	// maxToil is a few seconds of judging, by State.Toil.
	maxToil = 60_000_000
	// maxWordingToil is what reasons and warnings may cost before they are left out.
	maxWordingToil = 6_000_000
	// maxChangedBytes refuses a small request that would rewrite far more.
	maxChangedBytes = 64 << 20
	// maxWaiting bounds the pending pods and those that groups have yet to make.
	maxWaiting = 2_000_000
)

// An allowance measures the toil of one request. The zero one never runs out.
type allowance struct {
	state *placement.State
	start int
}

func allowanceOf(s *placement.State) allowance { return allowance{s, s.Work.Visits()} }

func (a allowance) past(toil int) bool { return a.state != nil && a.state.Work.Visits()-a.start > toil }

// check is called between the objects of a request, so one alone is never refused.
func (a allowance) check() error {
	if a.past(maxToil) {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request takes too much judging to hold other callers up for; split it, or use fewer distinct rules that select many pods")
	}
	return nil
}

func checkChangedBytes(changes []placement.Change) error {
	bytes := 0
	for _, c := range changes {
		if bytes += c.Size(); bytes > maxChangedBytes {
			return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the request would rewrite more than %d MiB of nodes and pods; change fewer at a time", maxChangedBytes>>20)
		}
	}
	return nil
}

// checkWaiting refuses an op that asks for pods, if it has added to too many that
// wait. pending is how many were before it.
func (b *Batch) checkWaiting(o *Op, pending int) error {
	if !o.asks {
		return nil
	}
	added := b.state.Pods.PendingCount() - pending
	for name, old := range b.replaced {
		added += b.term.groups[name].toMake() - old.toMake()
	}
	if added <= 0 {
		return nil
	}
	waiting := b.state.Pods.PendingCount()
	for _, p := range b.term.groups {
		waiting += p.toMake()
	}
	if waiting > b.term.maxWaiting {
		return apierror.New(v1.ErrorReason_ERROR_REASON_QUEUE_FULL,
			"%d pods would be waiting, and the most is %d; release or place some first, or ask for fewer", waiting, b.term.maxWaiting)
	}
	return nil
}
