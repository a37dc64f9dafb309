//go:build linux

package main

import (
	"context"
	"fmt"
	"time"
)

// A cost is what one run of an operation takes.
type cost struct {
	// cpu is the processor seconds of all the members, beyond what they use without it.
	cpu float64
	// seconds is the time that its caller waits.
	seconds float64
	// felt is nil if there was no bystander.
	felt *disturbance
}

func (c cost) asFelt() string {
	if c.felt == nil {
		return "it takes " + duration(c.seconds)
	}
	return fmt.Sprintf("it takes %s; a bystander's slowest call %v", duration(c.seconds), c.felt)
}

// A series is the rounds in which an operation is measured. The median counts, since a large
// member that is idle still hashes its whole state now and then, which takes seconds.
type series struct {
	rounds int
	// round runs the operation once or more, and returns how often. The kernel counts
	// processor time in steps of 10 ms, so one run of a short operation says little.
	round func(context.Context) (runs int, err error)
}

// repeated is the series that takes a step for the time of each round, at least once.
func (b *bench) repeated(do step) series {
	return series{b.rounds, func(ctx context.Context) (int, error) {
		seconds, err := latencies(ctx, b.roundTime, do)
		return len(seconds), err
	}}
}

// costBeside measures a series beside a bystander, whose own cost it leaves out.
func (c *cluster) costBeside(ctx context.Context, s series) (spent cost, err error) {
	if err := c.awaitQuiet(ctx, idleCores); err != nil {
		return spent, err
	}
	felt, err := c.beside(ctx, func(ctx context.Context) (err error) {
		spent, err = c.costOf(ctx, s)
		return err
	})
	spent.felt = &felt
	return spent, err
}

// costOfEach is costBeside for an operation that must be prepared again for each round.
func (c *cluster) costOfEach(ctx context.Context, prepare step, round func(context.Context) (int, error)) (cost, error) {
	var cpu, seconds []float64
	worst := disturbance{leaseHeld: true}
	for range c.bench.rounds {
		if err := prepare(ctx); err != nil {
			return cost{}, err
		}
		spent, err := c.costBeside(ctx, series{1, round})
		if err != nil {
			return cost{}, err
		}
		c.bench.log.Printf("growth: a round takes %s of CPU time", duration(spent.cpu))
		cpu, seconds = append(cpu, spent.cpu), append(seconds, spent.seconds)
		worst = disturbance{max(worst.slowest, spent.felt.slowest), worst.leaseHeld && spent.felt.leaseHeld}
	}
	return cost{median(cpu), median(seconds), &worst}, nil
}

// costAlone measures a series with no other caller.
func (c *cluster) costAlone(ctx context.Context, s series) (cost, error) {
	if err := c.awaitQuiet(ctx, idleCores); err != nil {
		return cost{}, err
	}
	return c.costOf(ctx, s)
}

func (c *cluster) costOf(ctx context.Context, s series) (cost, error) {
	var idle, cpu, seconds []float64
	for range c.bench.rounds {
		cores, err := c.coresUsed(c.bench.roundTime / 2)
		if err != nil {
			return cost{}, err
		}
		idle = append(idle, cores)
	}
	for range s.rounds {
		spent, err := c.costAbove(ctx, median(idle), s)
		if err != nil {
			return cost{}, err
		}
		cpu, seconds = append(cpu, spent.cpu), append(seconds, spent.seconds)
	}
	return cost{cpu: median(cpu), seconds: median(seconds)}, nil
}

// costAbove measures one round. It counts until the members are back to using idle cores, so that it includes
// the followers' share, writing behind and collecting the garbage.
func (c *cluster) costAbove(ctx context.Context, idle float64, s series) (cost, error) {
	before, err := c.cpuSeconds()
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	runs, err := s.round(ctx)
	if err != nil {
		return cost{}, err
	}
	waited := time.Since(start)
	if err := c.awaitQuiet(ctx, idle); err != nil {
		return cost{}, err
	}
	after, err := c.cpuSeconds()
	cpu := max(0, after-before-idle*time.Since(start).Seconds())
	return cost{cpu: cpu / float64(runs), seconds: waited.Seconds() / float64(runs)}, err
}

// idleCores is about what three members use with no caller.
const idleCores = 0.1

// awaitQuiet returns once the members have caught up, and use little more than idle cores. At the
// default time for a round, it looks long enough to see the flush that follows a burst of writes.
func (c *cluster) awaitQuiet(ctx context.Context, idle float64) error {
	const margin = 0.1
	if err := c.awaitMembers(ctx); err != nil {
		return err
	}
	return await(ctx, "the members to go quiet", c.members, func() error {
		cores, err := c.coresUsed(c.bench.roundTime)
		if err == nil && cores > idle+margin {
			err = fmt.Errorf("they use %.2f cores", cores)
		}
		return err
	})
}

// coresUsed watches the members for a while.
func (c *cluster) coresUsed(while time.Duration) (float64, error) {
	start := time.Now()
	before, err := c.cpuSeconds()
	if err != nil {
		return 0, err
	}
	time.Sleep(while)
	after, err := c.cpuSeconds()
	return (after - before) / time.Since(start).Seconds(), err
}

func (c *cluster) cpuSeconds() (total float64, err error) {
	for _, m := range c.members {
		seconds, err := m.cpuSeconds()
		if err != nil {
			return 0, err
		}
		total += seconds
	}
	return total, nil
}
