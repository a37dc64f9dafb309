package meter

import (
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/testing/fixture"
)

func TestABatchIsFullByCallsOrBytesButNotByItsBacklog(t *testing.T) {
	m := New()
	m.Queue.Spend(2 * Chunk)
	m.Calls.Spend(maxCallWork - 1)
	if m.Full() || !m.Queue.Spent() || m.Queue.Left() != 0 {
		t.Fatalf("full %t with %+v", m.Full(), m)
	}
	byCalls, byBytes := m, m
	byCalls.Calls.Spend(1)
	byBytes.Bytes.Spend(maxCallBytes)
	if !byCalls.Full() || !byBytes.Full() {
		t.Errorf("full by calls %t, by bytes %t", byCalls.Full(), byBytes.Full())
	}
}

func TestLimitsCountOnlyWhatFollowsThem(t *testing.T) {
	c := fixture.New(t, "n1")
	p, work := c.Pod("p", "", fixture.CPU("1")), c.State.Work
	judge := func(times int) {
		for range times {
			c.State.Scheduler.Choose(p)
		}
	}
	judge(100)
	start, steps, allowance := Read(work), LimitSteps(work, 5), ForWork(work, 1)
	if steps.Left() != 5 || allowance.Spent() || start.Work() != 0 {
		t.Fatalf("at the start, %d steps are left and %d work is done; spent: %t", steps.Left(), start.Work(), allowance.Spent())
	}
	judge(100)
	if !steps.Exceeded() || !allowance.Spent() || start.Work() == 0 || (Allowance{}).Spent() {
		t.Errorf("in the end, %d steps are left and %d work is done; spent: %t", steps.Left(), start.Work(), allowance.Spent())
	}
	if steps.Extend(start.Steps() - 5); steps.Exceeded() || steps.Left() != 0 {
		t.Errorf("extended to what was used, %d steps are left", steps.Left())
	}
}

func TestTheThrottleAllowsABurstAndThenPauses(t *testing.T) {
	const searchVisits = 100 * SearchSteps
	var throttle Throttle
	now, searches := time.Unix(1000, 0), 0
	for ; throttle.Open(now) && searches < 1000; searches++ {
		throttle.Charge(searchVisits, now)
	}
	if searches != 21 {
		t.Errorf("the burst has %d searches", searches)
	}
	if !throttle.Open(now.Add(searchVisits * timePerVisit)) {
		t.Errorf("it stays shut for %v, which is more than one search costs", throttle.OpensAt.Sub(now))
	}
}
