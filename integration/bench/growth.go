//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A cluster that is growthFactor times as large may cost mostGrowth times as much.
const growthFactor, mostGrowth = 10, 15

// An operation is work on a whole cluster. It checks its own effect.
type operation struct {
	name, what string
	measure    func(*grownCluster, context.Context) (cost, error)
}

// Those that change the cluster come last, so that one cluster serves them all.
var operations = []operation{
	{"audit", "Audit", (*grownCluster).audit},
	{"rebalance", "Rebalance", (*grownCluster).rebalance},
	{"simulate", "Simulate the loss of a zone", (*grownCluster).simulateZoneLoss},
	{"save", "Save a backup", (*grownCluster).save},
	{"restart", "Restart a follower", (*grownCluster).restartFollower},
	{"restore", "Restore a backup", (*grownCluster).restore},
	{"drain", "Drain 1% of the nodes", (*grownCluster).drain},
	{"scale-down", "Halve a group that has half the pods", (*grownCluster).scaleDown},
}

func growthPart() part {
	p := part{name: "growth", run: (*bench).growth}
	for _, op := range operations {
		p.shapes = append(p.shapes, op.name)
	}
	return p
}

// growth sets the processor time of each operation on a large cluster against that on a small one.
func (b *bench) growth(ctx context.Context) error {
	chosen := slices.DeleteFunc(slices.Clone(operations), func(op operation) bool { return !b.match.MatchString(op.name) })
	// Doubling last leaves spare nodes, at any scale, for apps with one pod on each.
	nodes, pods := 2*b.scaled(standardNodes/2), 2*b.scaled(100_000/2)
	small, err := b.costsAt(ctx, nodes, pods, chosen)
	if err != nil {
		return err
	}
	large, err := b.costsAt(ctx, growthFactor*nodes, growthFactor*pods, chosen)
	if err != nil {
		return err
	}
	for i, op := range chosen {
		measure := fmt.Sprintf("%s: CPU time at %s nodes and %s pods (%s)", op.what, count(growthFactor*nodes), count(growthFactor*pods), large[i].asFelt())
		b.compare(measure, duration(large[i].cpu), "a tenth the size "+duration(small[i].cpu), large[i].cpu/small[i].cpu, target{atMost: mostGrowth})
	}
	return b.control(ctx, nodes, pods)
}

func (b *bench) control(ctx context.Context, nodes, pods int) error {
	small, err := b.controlCost(ctx, nodes, pods)
	if err != nil {
		return err
	}
	large, err := b.controlCost(ctx, growthFactor*nodes, growthFactor*pods)
	b.compare("A control, without schedd: copy each pod, and list it under its node", duration(large), "a tenth the size "+duration(small), large/small, target{})
	return err
}

// bigGroup has half the pods of a grownCluster.
const bigGroup = "big"

// A grownCluster has half its pods in one group, and half in groups of the mixed workload.
type grownCluster struct {
	*cluster
	nodes, pods int
}

func (b *bench) costsAt(ctx context.Context, nodes, pods int, chosen []operation) ([]cost, error) {
	started, err := b.startCluster(ctx, makeNodes(nodes), 0)
	if err != nil {
		return nil, err
	}
	defer started.close()
	c := &grownCluster{started, nodes, pods}
	spec := &v1.PodSpec{Labels: map[string]string{"app": bigGroup}, Requests: map[string]string{"cpu": "500m", "memory": "1Gi"}}
	if err := c.applyGroups(ctx, &v1.Group{Name: bigGroup, Spec: spec, Replicas: new(int32(pods / 2))}); err != nil {
		return nil, err
	}
	if err := c.addGroups(ctx, pods/2/appSize); err != nil {
		return nil, err
	}
	var costs []cost
	for _, op := range chosen {
		spent, err := op.measure(c, ctx)
		if err != nil {
			return nil, fmt.Errorf("%s with %s pods: %w", op.name, count(pods), err)
		}
		b.log.Printf("growth: %s with %s pods: %s of CPU time (%s)", op.name, count(pods), duration(spent.cpu), spent.asFelt())
		costs = append(costs, spent)
	}
	return costs, c.verify(ctx, c.pods)
}
