//go:build linux

package main

import (
	"context"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// wakePreemptors releases and places a pod on a full cluster, where preemptors wait for
// an affinity that no eviction can meet.
func (b *bench) wakePreemptors(ctx context.Context) error {
	const podsPerNode, urgent = 8, 100
	nodes, preemptors := b.scaled(1000), b.scaled(5000)
	c, err := b.startCluster(ctx, makeNodes(nodes), 0)
	if err != nil {
		return err
	}
	defer c.close()
	eighthOfNode := map[string]string{"cpu": "8"}
	err = c.placeEach(ctx, nodes*podsPerNode-1, func(i int) *v1.Pod {
		return &v1.Pod{Name: fmt.Sprint("filler-", i), Spec: &v1.PodSpec{Requests: eighthOfNode}}
	})
	if err != nil {
		return err
	}
	// The preemptors may not evict this one, so its release is news to them.
	last := []*v1.Pod{{Name: "urgent", Spec: &v1.PodSpec{Requests: eighthOfNode, Priority: urgent}}}
	placed, err := c.place(ctx, last)
	if err != nil {
		return err
	}
	err = c.queueEach(ctx, preemptors, func(i int) *v1.Pod {
		return &v1.Pod{Name: fmt.Sprint("preemptor-", i), Spec: &v1.PodSpec{
			Requests:   map[string]string{"cpu": "8", "memory": fmt.Sprint(1<<20+i, "Ki")},
			Affinities: []*v1.Affinity{{Pods: "app=absent"}},
			Priority:   urgent,
			Preempt:    true,
		}}
	})
	if err != nil {
		return err
	}
	what := fmt.Sprintf("a pod comes and goes on %s full nodes, where %s preemptors of different sizes wait for an affinity", count(nodes), count(preemptors))
	err = c.stall(ctx, what, func(ctx context.Context) (string, error) {
		seconds, err := latencies(ctx, b.allRounds(), func(ctx context.Context) (err error) {
			if err = c.release(ctx, placed); err == nil {
				placed, err = c.place(ctx, last)
			}
			return err
		})
		return "the median Release and Place takes " + duration(median(seconds)), err
	})
	if err != nil {
		return err
	}
	return c.verify(ctx, 0)
}
