//go:build unix

package integration

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	benchNodes = 5000
	appSize    = 50
)

// BenchmarkDurablePlacements measures placements that three member processes have
// acknowledged, through the Go client. One operation is one pod. The cluster
// starts empty and keeps them all, so fix their number to compare runs:
// -benchtime 100000x.
func BenchmarkDurablePlacements(b *testing.B) {
	b.Run("callers=256/batch=1", func(b *testing.B) { benchmarkPlacements(b, 256, 1) })
	b.Run("callers=16/batch=100", func(b *testing.B) { benchmarkPlacements(b, 16, 100) })
}

func benchmarkPlacements(b *testing.B, callers, batch int) {
	c := harness.StartCluster(b, 3).Client()
	addBenchNodes(b, c)

	var next atomic.Int64
	group, ctx := errgroup.WithContext(b.Context())
	b.ResetTimer()
	for range callers {
		group.Go(func() error {
			for {
				from := int(next.Add(int64(batch))) - batch
				if from >= b.N {
					return nil
				}
				call, cancel := context.WithTimeout(ctx, harness.Patience)
				_, err := c.Place(call, &v1.PlaceRequest{Pods: appPods(from, min(from+batch, b.N)), NoQueue: true})
				cancel()
				if err != nil {
					return err
				}
			}
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "placements/s")
	checkAppsPlaced(b, c)
}

func addBenchNodes(b *testing.B, c *client.Client) {
	req := &v1.ApplyRequest{}
	for i := range benchNodes {
		req.Nodes = append(req.Nodes, &v1.Node{
			Name:     fmt.Sprintf("node-%04d", i),
			Labels:   map[string]string{"zone": fmt.Sprint("z", i%5), "rack": fmt.Sprint("r", i%125)},
			Capacity: map[string]string{"cpu": "128", "memory": "512Gi"},
		})
	}
	if _, err := c.Apply(harness.Context(b), req); err != nil {
		b.Fatal(err)
	}
}

// appPods returns the pods with these numbers. Each run of appSize is an app whose
// pods exclude each other from a node.
func appPods(from, to int) []*v1.Pod {
	pods := make([]*v1.Pod, 0, to-from)
	for i := from; i < to; i++ {
		app := fmt.Sprint("app-", i/appSize)
		pods = append(pods, &v1.Pod{Name: fmt.Sprint(app, "-", i%appSize), Spec: &v1.PodSpec{
			Labels:    map[string]string{"app": app},
			Requests:  map[string]string{"cpu": "100m", "memory": "128Mi"},
			Conflicts: []*v1.Conflict{{Pods: "app=" + app}},
		}})
	}
	return pods
}

// checkAppsPlaced checks that b.N pods are placed, no two of an app on one node.
func checkAppsPlaced(b *testing.B, c *client.Client) {
	type spot struct{ app, node string }
	taken := map[spot]bool{}
	for _, pod := range listPods(b, c) {
		s := spot{pod.GetSpec().GetLabels()["app"], pod.GetStatus().GetNode()}
		if s.node == "" || taken[s] {
			b.Fatalf("%s is on node %q, which is none or has a pod of its app", pod.GetName(), s.node)
		}
		taken[s] = true
	}
	if len(taken) != b.N {
		b.Fatalf("%d of %d pods are placed", len(taken), b.N)
	}
}
