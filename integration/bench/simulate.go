//go:build linux

package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// simulate measures one caller's latency while another asks, again and again,
// what the loss of a zone would do.
func (b *bench) simulate(ctx context.Context) error {
	nodes, pods := b.scaled(standardNodes), b.scaled(150_000)
	c, err := b.startCluster(ctx, makeNodes(nodes), 0)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.addGroups(ctx, pods/appSize); err != nil {
		return err
	}
	var quiet, busy, simulations []float64
	loseZone := func(ctx context.Context) error {
		seconds, err := timed(func() error {
			response, err := c.Simulate(ctx, &v1.SimulateRequest{Fail: "zone=zone-0"})
			if err == nil && len(response.FailedNodes) != nodes/zones {
				err = fmt.Errorf("the simulation lost %d nodes, not %d", len(response.FailedNodes), nodes/zones)
			}
			return err
		})
		simulations = append(simulations, seconds)
		return err
	}
	probe := func(ctx context.Context, into *[]float64) error {
		var placed []placement
		seconds, err := timed(func() (err error) {
			placed, err = c.place(ctx, c.apps.next(1))
			return err
		})
		if *into = append(*into, seconds); err != nil {
			return err
		}
		return c.release(ctx, placed)
	}
	for range b.rounds {
		if _, err := repeat(ctx, 1, b.roundTime, func(ctx context.Context) error { return probe(ctx, &quiet) }); err != nil {
			return err
		}
		if err := during(ctx, b.roundTime, loseZone, func(ctx context.Context) error { return probe(ctx, &busy) }); err != nil {
			return err
		}
	}
	b.state(fmt.Sprintf("Simulate the loss of %s of %s nodes, with %s pods in groups", count(nodes/zones), count(nodes), count(pods)), duration(median(simulations)))
	b.compare("One caller's median Place latency meanwhile", duration(median(busy)), "normally "+duration(median(quiet)), median(busy)/median(quiet), target{atMost: 2})
	busiest, usual := percentile(busy, 99), percentile(quiet, 99)
	b.compare("Its 99th percentile", duration(busiest), "normally "+duration(usual), busiest/usual, target{})
	return c.verify(ctx, pods)
}

// during repeats background for a while, and foreground for as long as that takes.
func during(ctx context.Context, while time.Duration, background, foreground step) error {
	group, ctx := errgroup.WithContext(ctx)
	var done atomic.Bool
	group.Go(func() error {
		defer done.Store(true)
		_, err := repeat(ctx, 1, while, background)
		return err
	})
	group.Go(func() error {
		for {
			if err := foreground(ctx); err != nil || done.Load() {
				return err
			}
		}
	})
	return group.Wait()
}
