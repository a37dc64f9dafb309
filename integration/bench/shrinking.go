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
	drained, moves := 0, 0
	spent, err := c.costBeside(ctx, series{1, func(ctx context.Context) (int, error) {
		for run := range runs {
			request := &v1.DrainRequest{}
			for i := run; i < c.nodes; i += stride {
				request.Nodes = append(request.Nodes, nodeName(i))
			}
			response, err := c.Drain(ctx, request)
			if err != nil {
				return 0, err
			}
			drained, moves = drained+len(request.Nodes), moves+len(response.Moves)
		}
		return runs, nil
	}})
	if err != nil {
		return spent, err
	}
	if moves == 0 {
		return spent, errors.New("no pod was moved")
	}
	list, err := c.AllNodes(ctx, &v1.ListNodesRequest{PageSize: 10_000})
	if err != nil {
		return spent, err
	}
	var emptied []string
	for _, node := range list.Nodes {
		if node.GetCordoned() && node.Status.Pods == 0 {
			emptied = append(emptied, node.Name)
		}
	}
	if len(emptied) != drained {
		return spent, fmt.Errorf("%d of %d nodes are cordoned and empty", len(emptied), drained)
	}
	_, err = c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: emptied, Cordoned: new(false)})
	return spent, err
}

// scaleDown leaves it to the final listing to show that the pods are gone.
func (c *grownCluster) scaleDown(ctx context.Context) (cost, error) {
	had := c.pods / 2
	keeps := had / 2
	c.pods -= had - keeps
	return c.costBeside(ctx, series{1, func(ctx context.Context) (int, error) {
		if _, err := c.Scale(ctx, &v1.ScaleRequest{Group: &v1.GroupRef{Name: bigGroup}, Replicas: new(int32(keeps))}); err != nil {
			return 0, err
		}
		return 1, c.awaitGroup(ctx, bigGroup)
	}})
}
