//go:build unix

package upgrade

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/schedd-project/schedd/integration/harness"
)

var rounds = flag.Int("rounds", 12, "how many turns each build has in BenchmarkThroughput")

// A shape is a fixed amount of placing, so that every build ends with the same state.
type shape struct {
	name                        string
	callers, callsEach, perCall int
}

// samples are one build's figures, one for each round.
type samples struct{ podsPerSecond, cpuMicrosPerPod []float64 }

// BenchmarkThroughput measures Place on three members. The builds take turns, each
// time on a new cluster, so that a noisy minute does not fall on one of them. After
// the rounds come each build's medians, and how it differs from each build before it,
// round by round. The members' processor time is the steadier figure.
func BenchmarkThroughput(b *testing.B) {
	binaries := make([]string, len(builds))
	for i, build := range builds {
		binaries[i] = build.binary(b)
	}
	for _, s := range []shape{{"batched", 16, 200, 100}, {"single", 64, 500, 1}} {
		b.Run(s.name, func(b *testing.B) {
			results := make([]samples, len(builds))
			for round := range *rounds {
				for turn := range builds {
					i := (round + turn) % len(builds) // none always goes first
					b.Run(fmt.Sprintf("round=%d/%s", round+1, builds[i].name), func(b *testing.B) {
						var speed, cost float64
						for b.Loop() {
							speed, cost = s.measure(b, binaries[i])
						}
						results[i] = samples{append(results[i].podsPerSecond, speed), append(results[i].cpuMicrosPerPod, cost)}
						reportFigures(b, speed, cost)
					})
				}
			}
			summarize(b, results)
		})
	}
}

func (s shape) measure(b *testing.B, binary string) (podsPerSecond, cpuMicrosPerPod float64) {
	cluster := newCluster(b, binary)
	cluster.Start()
	c := cluster.Client()
	addNodes(b, c, benchNodes)
	// cpuTime waits for the followers, whose work counts too.
	cpuTime := func() (total time.Duration) {
		for _, m := range cluster.Members {
			awaitCaughtUp(b, cluster, m)
		}
		for _, m := range cluster.Members {
			total += m.CPUTime()
		}
		return total
	}

	cpuBefore, began := cpuTime(), time.Now()
	callers, ctx := errgroup.WithContext(harness.Context(b))
	for caller := range s.callers {
		callers.Go(func() (err error) {
			for call := 0; call < s.callsEach && err == nil; call++ {
				err = placeAll(ctx, c, replicas(caller, call, s.perCall))
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		b.Fatal(err)
	}
	elapsed := time.Since(began)
	cpu := cpuTime() - cpuBefore
	for _, m := range cluster.Members {
		m.Kill()
	}
	pods := float64(s.callers * s.callsEach * s.perCall)
	return pods / elapsed.Seconds(), float64(cpu.Microseconds()) / pods
}

func reportFigures(b *testing.B, podsPerSecond, cpuMicrosPerPod float64) {
	b.ReportMetric(0, "ns/op") // it would include starting the cluster
	b.ReportMetric(podsPerSecond, "pods/s")
	b.ReportMetric(cpuMicrosPerPod, "cpu-µs/pod")
}

func summarize(b *testing.B, results []samples) {
	for i, own := range results {
		if len(own.podsPerSecond) == 0 {
			continue // -bench has left it out
		}
		b.Run("median/"+builds[i].name, func(b *testing.B) {
			reportFigures(b, percentile(own.podsPerSecond, 50), percentile(own.cpuMicrosPerPod, 50))
		})
		for j, other := range results[:i] {
			if len(other.podsPerSecond) != len(own.podsPerSecond) {
				continue
			}
			b.Run(builds[i].name+"-over-"+builds[j].name, func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				reportDifference(b, "speed", own.podsPerSecond, other.podsPerSecond)
				reportDifference(b, "cpu", own.cpuMicrosPerPod, other.cpuMicrosPerPod)
			})
		}
	}
}

// reportDifference gives the mean of each round's difference in percent, and twice its
// standard error. A difference within that is noise, and needs more rounds.
func reportDifference(b *testing.B, what string, own, other []float64) {
	var sum, squares float64
	for round := range own {
		ratio := math.Log(own[round] / other[round])
		sum, squares = sum+ratio, squares+ratio*ratio
	}
	n := float64(len(own))
	b.ReportMetric(100*math.Expm1(sum/n), what+"-%")
	if n > 1 {
		variance := (squares - sum*sum/n) / (n - 1)
		b.ReportMetric(100*2*math.Sqrt(variance/n), what+"-±%")
	}
}
