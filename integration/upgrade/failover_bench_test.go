//go:build unix

package upgrade

import (
	"testing"
	"time"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// BenchmarkFailover measures from SIGKILL of the leader to the next acknowledged
// Place, through the Go client and with default flags. One operation is one kill,
// after which the member is restarted and catches up: use -benchtime 50x.
func BenchmarkFailover(b *testing.B) {
	forEachBuild(b, func(b *testing.B, cluster *harness.Cluster) {
		cluster.Start()
		c := cluster.Client()
		addNodes(b, c, 1)
		var gaps []float64
		for b.Loop() {
			ctx, leader := harness.Context(b), cluster.Leader()
			killed := time.Now()
			leader.Kill()
			if err := placeAll(ctx, c, []*v1.Pod{{Name: "next"}}); err != nil {
				b.Fatal(err)
			}
			gaps = append(gaps, float64(time.Since(killed).Milliseconds()))

			leader.Start()
			if err := releaseAll(ctx, c, []*v1.Pod{{Name: "next"}}); err != nil {
				b.Fatal(err)
			}
			awaitCaughtUp(b, cluster, leader)
		}
		b.ReportMetric(0, "ns/op") // it would include the restarts
		for unit, percent := range map[string]int{"median-ms": 50, "p90-ms": 90, "max-ms": 100} {
			b.ReportMetric(percentile(gaps, percent), unit)
		}
	})
}
