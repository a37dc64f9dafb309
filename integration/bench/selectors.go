//go:build linux

package main

import (
	"context"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const replicasPerPair = 3

// labelUnderSelectors labels every node of a cluster with many node selectors.
func (b *bench) labelUnderSelectors(ctx context.Context) error {
	pairs := b.scaled(5000)
	c, err := b.startPairs(ctx, pairs)
	if err != nil {
		return err
	}
	defer c.close()
	what := fmt.Sprintf("%s nodes get a label, with %s groups that each have their own node selector", count(2*pairs), count(pairs))
	if err := c.stallByLabel(ctx, what, 2*pairs); err != nil {
		return err
	}
	return c.verify(ctx, pairs*replicasPerPair)
}

// deleteUnderSelectors deletes one node of each pair, so that every group has pods to move.
func (b *bench) deleteUnderSelectors(ctx context.Context) error {
	pairs := b.scaled(5000)
	c, err := b.startPairs(ctx, pairs)
	if err != nil {
		return err
	}
	defer c.close()
	request := &v1.DeleteRequest{}
	for pair := range pairs {
		request.Nodes = append(request.Nodes, nodeName(2*pair))
	}
	what := fmt.Sprintf("%s of %s nodes are deleted, with %s groups that each have their own node selector", count(pairs), count(2*pairs), count(pairs))
	err = c.stall(ctx, what, c.oneRequest(func(ctx context.Context) error {
		_, err := c.Delete(ctx, request)
		return err
	}))
	if err != nil {
		return err
	}
	if err := c.expectNodes(ctx, "*", pairs); err != nil {
		return err
	}
	return c.verify(ctx, pairs*replicasPerPair)
}

// startPairs returns a cluster with a group for each pair of nodes. The caller must close it.
func (b *bench) startPairs(ctx context.Context, pairs int) (*cluster, error) {
	nodes := makeNodes(2 * pairs)
	for i, node := range nodes {
		node.Labels["pair"] = fmt.Sprint("pair-", i/2)
	}
	c, err := b.startCluster(ctx, nodes, 0)
	if err != nil {
		return nil, err
	}
	var groups []*v1.Group
	for pair := range pairs {
		name := fmt.Sprint("pair-", pair)
		spec := &v1.PodSpec{Requests: map[string]string{"cpu": "1"}, Nodes: "pair=" + name}
		groups = append(groups, &v1.Group{Name: name, Spec: spec, Replicas: new(int32(replicasPerPair))})
	}
	if err := c.applyGroups(ctx, groups...); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}
