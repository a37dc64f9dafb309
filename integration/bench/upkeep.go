//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// watchers measures single load with and without watchers, each of one node and
// on a connection of its own. In the smaller cluster they see every change.
func (b *bench) watchers(ctx context.Context) error {
	watchers := b.scaled(1000)
	for _, nodes := range []int{b.scaled(standardNodes), watchers} {
		if err := b.watchersAmong(ctx, watchers, makeNodes(nodes)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) watchersAmong(ctx context.Context, watchers int, nodes []*v1.Node) error {
	c, err := b.startCluster(ctx, nodes, len(nodes)*standardPods/standardNodes)
	if err != nil {
		return err
	}
	defer c.close()
	longestLag := 0.0
	rates, err := alternate(b, []int{watchers, 0}, func(n int) (float64, error) {
		rate, lag, err := c.churnWatched(ctx, nodes[:n])
		longestLag = max(longestLag, lag)
		return rate, err
	})
	if err != nil {
		return err
	}
	b.compare(fmt.Sprintf("Place and Release, 1 per call, with watchers on %s of %s nodes", count(watchers), count(len(nodes))),
		perSecond(rates[0]), "no watchers "+perSecond(rates[1]), rates[0]/rates[1], target{atLeast: 0.7})
	b.state("The time from the last answer until they have all seen it", duration(longestLag))
	return c.verify(ctx, 0)
}

// churnWatched returns pods per second, and how much later the watchers had seen
// every change. They are spread over the members.
func (c *cluster) churnWatched(ctx context.Context, nodes []*v1.Node) (rate, lag float64, err error) {
	var watching errgroup.Group
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var unseen atomic.Int64
	watched := map[string]bool{}
	for i, node := range nodes {
		conn, err := connect(c.members[i%len(c.members)])
		if err != nil {
			return 0, 0, err
		}
		defer conn.Close()
		stream, err := v1.NewSchedulerServiceClient(conn).Watch(ctx, &v1.WatchRequest{Node: node.Name})
		if err == nil {
			_, err = stream.Recv() // the present state
		}
		if err != nil {
			return 0, 0, err
		}
		watched[node.Name] = true
		watching.Go(func() error {
			for {
				message, err := stream.Recv()
				if err != nil {
					return err
				}
				unseen.Add(-int64(len(message.Events)))
			}
		})
	}

	rate, err = repeat(ctx, singleCallers, c.bench.roundTime, func(ctx context.Context) error {
		placed, err := c.place(ctx, c.apps.next(1))
		if err != nil {
			return err
		}
		if watched[placed[0].node] {
			unseen.Add(2)
		}
		return c.release(ctx, placed)
	})
	if err != nil {
		return 0, 0, err
	}
	lag, err = timed(func() error {
		return await(ctx, "the watchers", c.members, func() error {
			if n := unseen.Load(); n != 0 {
				return fmt.Errorf("they have %d changes yet to see", n)
			}
			return nil
		})
	})
	cancel()
	if ended := watching.Wait(); err != nil {
		return 0, 0, errors.Join(err, ended)
	}
	return rate, lag, nil
}
