//go:build unix

package upkeep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) { harness.Main(m) }

// startCluster returns three members that have nodes, and the nodes' names.
func startCluster(b *testing.B, nodes int, ttl *durationpb.Duration) (*harness.Cluster, []string) {
	c := harness.StartCluster(b, 3)
	request, names := &v1.ApplyRequest{}, make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprint("n", i)
		request.Nodes = append(request.Nodes, &v1.Node{Name: names[i], Ttl: ttl})
	}
	if _, err := c.Client().Apply(harness.Context(b), request); err != nil {
		b.Fatal(err)
	}
	return c, names
}

// connect makes a connection of its own, as each node has.
func connect(b *testing.B, m *harness.Member) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+m.Address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

// BenchmarkHeartbeats has 5,000 nodes beat every 5 s, evenly spaced. One
// iteration is one such period. The last case sends gRPC's health check instead,
// which shows what Raft at rest and the calls themselves cost.
func BenchmarkHeartbeats(b *testing.B) {
	const nodes, period = 5000, 5 * time.Second
	heartbeat := func(ctx context.Context, conn *grpc.ClientConn, names []string) error {
		_, err := v1.NewSchedulerServiceClient(conn).Heartbeat(ctx, &v1.HeartbeatRequest{Nodes: names})
		return err
	}
	healthCheck := func(ctx context.Context, conn *grpc.ClientConn, _ []string) error {
		_, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
		return err
	}
	for _, tc := range []struct {
		name    string
		perCall int
		call    func(context.Context, *grpc.ClientConn, []string) error
	}{
		{"nodesPerCall=1", 1, heartbeat},
		{"nodesPerCall=50", 50, heartbeat},
		{"healthChecks", 1, healthCheck},
	} {
		b.Run(tc.name, func(b *testing.B) {
			c, names := startCluster(b, nodes, durationpb.New(time.Hour))
			leader := c.Leader()
			calls := slices.Collect(slices.Chunk(names, tc.perCall))
			conns := make([]*grpc.ClientConn, len(calls))
			for i := range conns {
				conns[i] = connect(b, leader)
			}
			var beating sync.WaitGroup
			beatOnce := func() {
				start := time.Now()
				for i, some := range calls {
					beating.Go(func() {
						if err := tc.call(b.Context(), conns[i], some); err != nil {
							b.Error(err)
						}
					})
					time.Sleep(time.Until(start.Add(period * time.Duration(i+1) / time.Duration(len(calls)))))
				}
			}
			beatOnce() // connects

			follower := c.Others(leader)[0]
			before, leaderCPU, followerCPU := leader.Status(), leader.CPUTime(), follower.CPUTime()
			for b.Loop() {
				beatOnce()
			}
			seconds := b.Elapsed().Seconds()
			b.ReportMetric(100*(leader.CPUTime()-leaderCPU).Seconds()/seconds, "%core-leader")
			b.ReportMetric(100*(follower.CPUTime()-followerCPU).Seconds()/seconds, "%core-follower")
			beating.Wait()
			if after := leader.Status(); after.Revision != before.Revision || !after.Leader {
				b.Errorf("the leader went from %v to %v", before, after)
			}
		})
	}
}

// BenchmarkPlaceWithNodeWatchers has 64 callers place single pods on 1,000 nodes.
// The watchers, one to a node, are spread over the members, and the time
// includes their seeing every pod.
func BenchmarkPlaceWithNodeWatchers(b *testing.B) {
	const nodes, callers = 1000, 64
	for _, watchers := range []int{0, nodes} {
		b.Run(fmt.Sprint("watchers=", watchers), func(b *testing.B) {
			c, names := startCluster(b, nodes, nil)
			var watching, placing sync.WaitGroup
			defer watching.Wait()
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			var placed, seen atomic.Int64
			for i, name := range names[:watchers] {
				stream, err := v1.NewSchedulerServiceClient(connect(b, c.Members[i%len(c.Members)])).Watch(ctx, &v1.WatchRequest{Node: name})
				if err == nil {
					_, err = stream.Recv()
				}
				if err != nil {
					b.Fatal(err)
				}
				watching.Go(func() {
					for message, err := stream.Recv(); err == nil; message, err = stream.Recv() {
						seen.Add(int64(len(message.Events)))
					}
				})
			}
			client, cpu := v1.NewSchedulerServiceClient(connect(b, c.Leader())), cpuTime(c)

			b.ResetTimer()
			for range callers {
				placing.Go(func() {
					for i := placed.Add(1); i <= int64(b.N); i = placed.Add(1) {
						if _, err := client.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{}}}}); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			placing.Wait()
			harness.Eventually(b, "the watchers", func() error {
				if n := seen.Load(); watchers > 0 && n != int64(b.N) {
					return fmt.Errorf("they saw %d of %d pods", n, b.N)
				}
				return nil
			})
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "pods/s")
			b.ReportMetric(float64((cpuTime(c)-cpu).Microseconds())/float64(b.N), "µs-members/pod")
		})
	}
}

func cpuTime(c *harness.Cluster) (total time.Duration) {
	for _, m := range c.Members {
		total += m.CPUTime()
	}
	return total
}
