//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// pending sets a cluster with a long queue against its twin with none.
func (b *bench) pending(ctx context.Context) error {
	var twins []*cluster
	for range 2 {
		c, err := b.startCluster(ctx, makeNodes(b.scaled(standardNodes)), b.scaled(standardPods))
		if err != nil {
			return err
		}
		defer c.close()
		twins = append(twins, c)
	}
	waiting := b.scaled(100_000)
	if err := twins[0].queueEach(ctx, waiting, waitingPod); err != nil {
		return err
	}
	for _, load := range []struct{ callers, pods int }{{singleCallers, 1}, {batchCallers, batchSize}} {
		rates, err := alternate(b, twins, func(c *cluster) (float64, error) {
			steps, err := repeat(ctx, load.callers, b.roundTime, c.churn(load.pods))
			return steps * float64(load.pods), err
		})
		if err != nil {
			return err
		}
		b.compare(fmt.Sprintf("Place and Release with %s pods pending, %d per call", count(waiting), load.pods),
			perSecond(rates[0]), "none pending "+perSecond(rates[1]), rates[0]/rates[1], target{atLeast: 0.8})
	}
	return errors.Join(twins[0].verify(ctx, 0), twins[1].verify(ctx, 0))
}

// waitingPod is of apps that wait, in turn, for an empty node, for a resource
// that no node has, and for a pool that does not exist. Every release could help
// the first sort.
func waitingPod(i int) *v1.Pod {
	app := i / appSize
	spec := appSpec(1<<30 + app)
	switch app % 3 {
	case 0:
		spec.Requests["cpu"] = "64"
	case 1:
		spec.Requests["gpu"] = "1"
	case 2:
		spec.Nodes = "pool=spare"
	}
	return &v1.Pod{Name: fmt.Sprint("waiting-", i), Spec: spec}
}
