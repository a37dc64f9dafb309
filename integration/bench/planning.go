//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// driftedGroup sorts before the other groups, so a plan that is cut short still has its pods.
const driftedGroup = "adrift"

func isDrifted(pod string) bool { return strings.HasPrefix(pod, driftedGroup+"-") }

func (c *grownCluster) audit(ctx context.Context) (cost, error) {
	return c.costWithDrift(ctx, func(ctx context.Context) error {
		response, err := c.Audit(ctx, &v1.AuditRequest{})
		if err != nil {
			return err
		}
		drifted := countFunc(response.Violations, func(v *v1.Violation) bool { return isDrifted(v.Name) })
		if others := int(response.Total) - drifted; drifted != appSize || others != 0 {
			return fmt.Errorf("it found %d of %d drifted pods, and %d others", drifted, appSize, others)
		}
		return nil
	})
}

func (c *grownCluster) rebalance(ctx context.Context) (cost, error) {
	return c.costWithDrift(ctx, func(ctx context.Context) error {
		plan, err := c.Rebalance(ctx, &v1.RebalanceRequest{})
		if err != nil {
			return err
		}
		moves := countFunc(plan.Moves, func(m *v1.Move) bool { return isDrifted(m.Name) })
		if moves < appSize || len(plan.Remaining) > 0 {
			return fmt.Errorf("the plan has %d moves for %d drifted pods, and leaves %d pods that do not hold", moves, appSize, len(plan.Remaining))
		}
		return nil
	})
}

// costWithDrift measures a step while one more app is on nodes that have lost the label
// that it selects. On a sound cluster an audit that did nothing would be right.
func (c *grownCluster) costWithDrift(ctx context.Context, do step) (cost, error) {
	var first, second []string
	for i := range zones {
		first, second = append(first, nodeName(i)), append(second, nodeName(zones+i))
	}
	moveLabel := func(from, to []string) error {
		if _, err := c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: to, SetLabels: map[string]string{"disk": "ssd"}}); err != nil {
			return err
		}
		_, err := c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: from, RemoveLabels: []string{"disk"}})
		return err
	}
	if err := moveLabel(second, first); err != nil {
		return cost{}, err
	}
	if err := c.applyGroups(ctx, &v1.Group{Name: driftedGroup, Spec: &v1.PodSpec{Nodes: "disk=ssd"}, Replicas: new(int32(appSize))}); err != nil {
		return cost{}, err
	}
	if err := moveLabel(first, second); err != nil {
		return cost{}, err
	}
	spent, err := c.costBeside(ctx, c.bench.repeated(do))
	if err != nil {
		return spent, err
	}
	if _, err := c.Delete(ctx, &v1.DeleteRequest{Groups: []*v1.GroupRef{{Name: driftedGroup}}}); err != nil {
		return spent, err
	}
	return spent, c.awaitGroups(ctx)
}

func (c *grownCluster) simulateZoneLoss(ctx context.Context) (cost, error) {
	const zone = "zone=zone-0"
	list, err := c.AllNodes(ctx, &v1.ListNodesRequest{Selector: zone})
	if err != nil {
		return cost{}, err
	}
	lost, pods := map[string]bool{}, 0
	for _, node := range list.Nodes {
		lost[node.Name], pods = true, pods+int(node.Status.Pods)
	}
	return c.costBeside(ctx, c.bench.repeated(func(ctx context.Context) error {
		response, err := c.Simulate(ctx, &v1.SimulateRequest{Fail: zone})
		if err != nil {
			return err
		}
		saved := countFunc(response.Moves, func(m *v1.Move) bool { return lost[m.From] && m.To != "" && !lost[m.To] })
		if len(response.FailedNodes) != len(lost) || saved != pods {
			return fmt.Errorf("it lost %d of %d nodes, and moved %d of their %d pods", len(response.FailedNodes), len(lost), saved, pods)
		}
		return nil
	}))
}

func countFunc[Item *v1.Move | *v1.Violation](items []Item, matches func(Item) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
