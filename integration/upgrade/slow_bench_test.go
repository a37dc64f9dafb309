//go:build unix

package upgrade

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// BenchmarkSlowSyncs counts elections under full load, while every sync on every
// member takes 100 ms more. One operation is 20 s of it.
func BenchmarkSlowSyncs(b *testing.B) {
	const (
		delay, period               = 100 * time.Millisecond, 20 * time.Second
		batchCallers, singleCallers = 16, 64
	)
	forEachBuild(b, func(b *testing.B, cluster *harness.Cluster) {
		cluster.UseFaultyDisks()
		cluster.Start()
		c := cluster.Client()
		addNodes(b, c, benchNodes)
		for _, m := range cluster.Members {
			m.Disk.SlowSyncs(delay)
		}
		firstTerm := highestTerm(b, cluster)
		var placed atomic.Int64
		for b.Loop() {
			end := time.Now().Add(period)
			callers, ctx := errgroup.WithContext(harness.Context(b))
			for caller := range batchCallers + singleCallers {
				perCall := 1
				if caller < batchCallers {
					perCall = 100
				}
				callers.Go(func() error { return churn(ctx, c, caller, perCall, end, &placed) })
			}
			if err := callers.Wait(); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(highestTerm(b, cluster)-firstTerm), "elections")
		b.ReportMetric(float64(placed.Load())/b.Elapsed().Seconds(), "pods/s")
	})
}

// churn places pods and releases them again, until the end.
func churn(ctx context.Context, c *client.Client, caller, perCall int, end time.Time, placed *atomic.Int64) error {
	for call := 0; time.Now().Before(end); call++ {
		pods := replicas(caller, call, perCall)
		if err := placeAll(ctx, c, pods); err != nil {
			return err
		}
		placed.Add(int64(perCall))
		if err := releaseAll(ctx, c, pods); err != nil {
			return err
		}
	}
	return nil
}

func highestTerm(b *testing.B, cluster *harness.Cluster) (term uint64) {
	b.Helper()
	for _, m := range cluster.Members {
		view, err := m.Client().Status(harness.Context(b), &v1.StatusRequest{Local: true})
		if err != nil {
			b.Fatal(err)
		}
		term = max(term, view.GetTerm())
	}
	return term
}
