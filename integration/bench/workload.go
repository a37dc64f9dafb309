//go:build linux

package main

import (
	"fmt"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The rows that kube-scheduler has no part in make the rig's mixed workload
// directly, at any size and without a file.
const (
	standardNodes = 5000
	standardPods  = 20_000
	appSize       = 50
	zones         = 10
	rackSize      = 40
)

func nodeName(i int) string { return fmt.Sprintf("node-%05d", i) }

func makeNodes(n int) []*v1.Node {
	nodes := make([]*v1.Node, n)
	for i := range nodes {
		nodes[i] = &v1.Node{
			Name:     nodeName(i),
			Labels:   map[string]string{"zone": fmt.Sprint("zone-", i%zones), "rack": fmt.Sprintf("rack-%d-%02d", i%zones, i/zones/rackSize)},
			Capacity: map[string]string{"cpu": "64", "memory": "256Gi", "pods": "110"},
		}
	}
	return nodes
}

// appSpec gives apps in turn no rule, one pod per node, an even spread over
// zones, and a preference to stay apart.
func appSpec(n int) *v1.PodSpec {
	app := "app-" + strconv.Itoa(n)
	spec := &v1.PodSpec{
		Labels: map[string]string{"app": app},
		Requests: map[string]string{
			"cpu":    []string{"100m", "250m", "500m", "750m", "1"}[n%5],
			"memory": []string{"256Mi", "1Gi", "2Gi"}[n%3],
		},
	}
	switch self, zone := "app="+app, []string{"zone"}; n % 4 {
	case 1:
		spec.Conflicts = []*v1.Conflict{{Pods: self}}
	case 2:
		spec.Spreads = []*v1.Spread{{Pods: self, Per: zone}}
	case 3:
		spec.Conflicts = []*v1.Conflict{{Pods: self, Per: zone, Weight: proto.Int32(50)}, {Pods: self, Weight: proto.Int32(50)}}
	}
	return spec
}

// apps is an endless series of pods, app after app. It is safe for concurrent use.
type apps struct {
	mu    sync.Mutex
	taken int
	spec  *v1.PodSpec
}

func (a *apps) next(n int) []*v1.Pod {
	a.mu.Lock()
	defer a.mu.Unlock()
	pods := make([]*v1.Pod, n)
	for i := range pods {
		if a.taken%appSize == 0 {
			a.spec = appSpec(a.taken / appSize)
		}
		pods[i] = &v1.Pod{Name: a.spec.Labels["app"] + "-" + strconv.Itoa(a.taken%appSize), Spec: a.spec}
		a.taken++
	}
	return pods
}

// skipToNextApp makes next start on a new app.
func (a *apps) skipToNextApp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.taken = (a.taken + appSize - 1) / appSize * appSize
}
