//go:build linux

package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Batched load is a few callers with many pods in a call.
	batchCallers, batchSize = 16, 100
	// Single load is many callers with one.
	singleCallers = 256
)

// A step is one call, or a few in a row, by one caller.
type step func(context.Context) error

// inBatches does n items as batched load.
func inBatches(ctx context.Context, n int, do func(ctx context.Context, from, to int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchCallers)
	for from := 0; from < n && ctx.Err() == nil; from += batchSize {
		group.Go(func() error { return do(ctx, from, min(from+batchSize, n)) })
	}
	return group.Wait()
}

// repeat has each caller take steps for a while, at least one, and returns the
// steps per second.
func repeat(ctx context.Context, callers int, while time.Duration, do step) (float64, error) {
	group, ctx := errgroup.WithContext(ctx)
	var steps atomic.Int64
	start := time.Now()
	for range callers {
		group.Go(func() error {
			for {
				err := do(ctx)
				if steps.Add(1); err != nil || time.Since(start) >= while {
					return err
				}
			}
		})
	}
	err := group.Wait()
	return float64(steps.Load()) / time.Since(start).Seconds(), err
}

// latencies has one caller take steps for a while, and returns the seconds of each.
func latencies(ctx context.Context, while time.Duration, do step) (seconds []float64, err error) {
	_, err = repeat(ctx, 1, while, func(ctx context.Context) error {
		took, err := timed(func() error { return do(ctx) })
		seconds = append(seconds, took)
		return err
	})
	return seconds, err
}

func timed(do func() error) (seconds float64, err error) {
	start := time.Now()
	err = do()
	return time.Since(start).Seconds(), err
}

// alternate measures the sides in turn, so that a noisy spell hits them all, and
// returns the median of each.
func alternate[Side any](b *bench, sides []Side, measure func(Side) (float64, error)) ([]float64, error) {
	results := make([][]float64, len(sides))
	for range b.rounds {
		for i, side := range sides {
			result, err := measure(side)
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], result)
			// Let what the side writes behind finish in its own time.
			time.Sleep(b.roundTime / 4)
		}
	}
	medians := make([]float64, len(sides))
	for i := range medians {
		medians[i] = median(results[i])
	}
	return medians, nil
}

func median(values []float64) float64 { return percentile(values, 50) }

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

// placeOne is the step of single load.
func (c *cluster) placeOne(ctx context.Context) error {
	_, err := c.place(ctx, c.apps.next(1))
	return err
}

// churn returns a step that places n pods in one call and releases them in another.
func (c *cluster) churn(n int) step {
	c.apps.skipToNextApp()
	return func(ctx context.Context) error {
		placed, err := c.place(ctx, c.apps.next(n))
		if err != nil {
			return err
		}
		return c.release(ctx, placed)
	}
}
