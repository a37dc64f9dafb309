//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// drain empties every hundredth node, which at full size moves half the pods that one
// call may. A drain cannot be repeated, so each run takes its nodes from the next zone.
func (c *grownCluster) drain(ctx context.Context) (cost, error) {
	const runs, stride = 5, 100
	var drained []string
	first := 0
	reopen := func(ctx context.Context) error {
		err := c.reopen(ctx, drained)
		drained = nil
		return err
	}
	spent, err := c.costOfEach(ctx, reopen, func(ctx context.Context) (int, error) {
		moves := 0
		for range runs {
			request := &v1.DrainRequest{}
			for i := first; i < c.nodes; i += stride {
				request.Nodes = append(request.Nodes, nodeName(i))
			}
			response, err := c.Drain(ctx, request)
			if err != nil {
				return 0, err
			}
			first, drained, moves = (first+1)%stride, append(drained, request.Nodes...), moves+len(response.Moves)
		}
		if moves == 0 {
			return 0, errors.New("no pod was moved")
		}
		return runs, nil
	})
	if err != nil {
		return spent, err
	}
	return spent, reopen(ctx)
}

// reopen uncordons drained nodes, and fails unless they are just those that are cordoned and empty.
func (c *grownCluster) reopen(ctx context.Context, drained []string) error {
	if len(drained) == 0 {
		return nil
	}
	list, err := c.AllNodes(ctx, &v1.ListNodesRequest{PageSize: 10_000})
	if err != nil {
		return err
	}
	emptied := 0
	for _, node := range list.Nodes {
		if node.GetCordoned() && node.Status.Pods == 0 {
			emptied++
		}
	}
	if emptied != len(drained) {
		return fmt.Errorf("%d of %d nodes are cordoned and empty", emptied, len(drained))
	}
	_, err = c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: drained, Cordoned: new(false)})
	return err
}

// scaleDown leaves it to the final listing to show that the pods are gone.
func (c *grownCluster) scaleDown(ctx context.Context) (cost, error) {
	had := c.pods / 2
	keeps := had / 2
	c.pods -= had - keeps
	scaleTo := func(ctx context.Context, replicas int) error {
		if _, err := c.Scale(ctx, &v1.ScaleRequest{Group: &v1.GroupRef{Name: bigGroup}, Replicas: new(int32(replicas))}); err != nil {
			return err
		}
		return c.awaitGroup(ctx, bigGroup)
	}
	return c.costOfEach(ctx,
		func(ctx context.Context) error { return scaleTo(ctx, had) },
		func(ctx context.Context) (int, error) { return 1, scaleTo(ctx, keeps) })
}
