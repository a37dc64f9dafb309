//go:build unix

package upgrade

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
)

var rounds = flag.Int("rounds", 6, "how many clusters each build has in BenchmarkThroughput")

// turnsInARound makes a turn last about a tenth of a second. A virtual machine's speed
// can halve for seconds on end, which must fall on all builds alike.
const turnsInARound = 50

// A shape is a fixed amount of placing, so that every build ends with the same state.
type shape struct {
	name                           string
	callers, callsInATurn, perCall int
	syncDelay                      time.Duration // is added to every sync
}

// samples are one build's figures, one for each round.
type samples struct{ podsPerSecond, cpuMicrosPerPod []float64 }

// BenchmarkThroughput measures Place on three members. In each round every build has a
// new cluster, and they take short turns. It reports each build's medians, and how it
// differs from each build before it, round by round.
func BenchmarkThroughput(b *testing.B) {
	for _, s := range []shape{
		{"batched", 16, 4, 100, 0},
		{"single", 64, 10, 1, 0},
		{"one-caller", 1, 40, 1, 0},
		{"slow-disk", 1, 10, 1, 2 * time.Millisecond},
	} {
		b.Run(s.name, func(b *testing.B) {
			results := make([]samples, len(builds))
			for round := range *rounds {
				b.Run(fmt.Sprint("round=", round+1), func(b *testing.B) {
					for b.Loop() {
						s.runRound(b, results)
					}
				})
			}
			summarize(b, results)
		})
	}
}

// A contender is one build's cluster in a round.
type contender struct {
	*harness.Cluster
	client              *client.Client
	elapsed, cpuAtStart time.Duration
}

// cpuTime waits for the followers, whose work counts too.
func (c *contender) cpuTime(b *testing.B) (total time.Duration) {
	for _, m := range c.Members {
		awaitCaughtUp(b, c.Cluster, m)
	}
	for _, m := range c.Members {
		total += m.CPUTime()
	}
	return total
}

func (s shape) runRound(b *testing.B, results []samples) {
	contenders := make([]*contender, len(builds))
	for i, build := range builds {
		c := &contender{Cluster: newCluster(b, build.binary(b))}
		if s.syncDelay > 0 {
			c.UseFaultyDisks()
			for _, m := range c.Members {
				m.Disk.SlowSyncs(s.syncDelay)
			}
		}
		c.Start()
		c.client, contenders[i] = c.Client(), c
		addNodes(b, c.client, benchNodes)
	}
	for _, c := range contenders {
		c.cpuAtStart = c.cpuTime(b)
	}
	for turn := range turnsInARound {
		// The order varies, since a cluster's work on its files goes on into the next one's turn.
		for _, i := range rand.Perm(len(contenders)) {
			contenders[i].elapsed += s.runTurn(b, contenders[i].client, turn)
		}
	}
	pods := float64(turnsInARound * s.callers * s.callsInATurn * s.perCall)
	for i, c := range contenders {
		results[i].podsPerSecond = append(results[i].podsPerSecond, pods/c.elapsed.Seconds())
		results[i].cpuMicrosPerPod = append(results[i].cpuMicrosPerPod, float64((c.cpuTime(b)-c.cpuAtStart).Microseconds())/pods)
	}
}

func (s shape) runTurn(b *testing.B, c *client.Client, turn int) time.Duration {
	began := time.Now()
	callers, ctx := errgroup.WithContext(harness.Context(b))
	for caller := range s.callers {
		callers.Go(func() (err error) {
			for call := 0; call < s.callsInATurn && err == nil; call++ {
				err = placeAll(ctx, c, replicas(caller, turn*s.callsInATurn+call, s.perCall))
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

func summarize(b *testing.B, results []samples) {
	for i, own := range results {
		if len(own.podsPerSecond) == 0 {
			continue // -bench has left out the rounds
		}
		b.Run("median/"+builds[i].name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(percentile(own.podsPerSecond, 50), "pods/s")
			b.ReportMetric(percentile(own.cpuMicrosPerPod, 50), "cpu-µs/pod")
		})
		for j, other := range results[:i] {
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
