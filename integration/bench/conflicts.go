//go:build linux

package main

import (
	"context"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// conflictWithWaiting places pods whose conflicts all differ, and all select a long queue.
func (b *bench) conflictWithWaiting(ctx context.Context) error {
	waiting := b.scaled(100_000)
	c, err := b.startCluster(ctx, makeNodes(b.scaled(standardNodes)), 0)
	if err != nil {
		return err
	}
	defer c.close()
	needsGPU := &v1.PodSpec{Labels: map[string]string{"tier": "batch"}, Requests: map[string]string{"gpu": "1"}}
	err = c.queueEach(ctx, waiting, func(i int) *v1.Pod { return &v1.Pod{Name: fmt.Sprint("waiting-", i), Spec: needsGPU} })
	if err != nil {
		return err
	}
	var pods []*v1.Pod
	for i := range batchSize {
		pods = append(pods, &v1.Pod{Name: fmt.Sprint("service-", i), Spec: &v1.PodSpec{
			Requests:  map[string]string{"cpu": "1"},
			Conflicts: []*v1.Conflict{{Pods: fmt.Sprint("tier=batch,!trusted-by-", i)}},
		}})
	}
	what := fmt.Sprintf("%d pods are placed, each with its own conflict that selects %s waiting pods", len(pods), count(waiting))
	err = c.stall(ctx, what, c.oneRequest(func(ctx context.Context) error {
		_, err := c.place(ctx, pods)
		return err
	}))
	if err != nil {
		return err
	}
	return c.verify(ctx, 0)
}
