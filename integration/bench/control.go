//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
)

// A plainPod is as large as a pod in a member's memory.
type plainPod struct {
	name, node string
	host       *plainNode
	_          [24]uint64
}

type plainNode struct {
	pods []*plainPod
	_    [12]uint64
}

// controlCost is the processor seconds of a loop that copies each pod and lists it under its node. Its
// steps grow exactly as the cluster does, so it shows what the machine's caches add to any operation.
func (b *bench) controlCost(ctx context.Context, nodes, pods int) (float64, error) {
	all, random := make([]*plainPod, pods), rand.New(rand.NewPCG(1, 1))
	for i := range all {
		all[i] = &plainPod{name: strconv.Itoa(i), node: nodeName(random.IntN(nodes))}
	}
	runtime.GC() // of what earlier rows have left
	before, err := exactCPUSeconds(os.Getpid())
	if err != nil {
		return 0, err
	}
	runs, err := latencies(ctx, b.allRounds(), func(context.Context) error {
		hosts := map[string]*plainNode{}
		for _, p := range all {
			copied := *p
			if copied.host = hosts[p.node]; copied.host == nil {
				copied.host = &plainNode{}
				hosts[p.node] = copied.host
			}
			copied.host.pods = append(copied.host.pods, &copied)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	after, err := exactCPUSeconds(os.Getpid())
	return (after - before) / float64(len(runs)), err
}
