//go:build unix

package integration

import (
	"slices"
	"testing"
	"time"

	"github.com/schedd-project/schedd/integration/harness"
)

// BenchmarkFailover measures from SIGKILL of the leader to the next acknowledged
// Place, through the Go client and with default flags. One operation is one kill,
// after which the member is restarted and catches up: use -benchtime 50x.
func BenchmarkFailover(b *testing.B) {
	cluster := harness.StartCluster(b, 3)
	c := cluster.Client()
	addNodes(b, c, "n1")
	var gaps []time.Duration
	for b.Loop() {
		leader := cluster.Leader()
		killed := time.Now()
		leader.Kill()
		if place(b, c, loner("next")) == "" {
			b.Fatal("the pod was not placed")
		}
		gaps = append(gaps, time.Since(killed))

		leader.Start()
		release(b, c, "next")
		awaitCaughtUp(b, leader)
	}
	slices.Sort(gaps)
	b.ReportMetric(0, "ns/op") // it would include the restarts
	for unit, at := range map[string]int{"median-ms": len(gaps) / 2, "p90-ms": len(gaps) * 9 / 10, "max-ms": len(gaps) - 1} {
		b.ReportMetric(float64(gaps[at].Milliseconds()), unit)
	}
}
