//go:build unix

package examples

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) { harness.Main(m) }

const shardCount = 36

// controller builds the example, and returns a way to start it.
func controller(t *testing.T, cluster *harness.Cluster) func(shards int, copyTime string) (kill func() (log string)) {
	program := harness.Program(t, "examples/shards")
	return func(shards int, copyTime string) (kill func() (log string)) {
		var log strings.Builder
		cmd := exec.CommandContext(t.Context(), program,
			"-servers", cluster.Addresses()[0], "-shards", fmt.Sprint(shards), "-copy-time", copyTime)
		cmd.Stderr = &log
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		kill = func() string {
			_ = cmd.Process.Kill() // fails only if it has exited
			if _ = cmd.Wait(); cmd.ProcessState.Exited() {
				t.Errorf("the controller exited unasked:\n%s", &log)
			}
			return log.String()
		}
		t.Cleanup(func() { kill() })
		return kill
	}
}

func host(name string) *v1.Node {
	return &v1.Node{Name: name, Labels: map[string]string{"rack": name[:1]}}
}

func mustSucceed(t *testing.T) func(proto.Message, error) {
	return func(_ proto.Message, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestShards(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1)
	start, must := controller(t, cluster), mustSucceed(t)
	c, ctx := cluster.Client(), harness.Context(t)
	must(c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{host("a1"), host("a2"), host("b1"), host("b2"), host("c1"), host("c2")}}))
	next, stop := iter.Pull2(c.Follow(ctx, &v1.WatchRequest{Namespace: "shards"}))
	defer stop()
	db := &database{t: t, next: next, pods: map[string]*v1.Pod{}, complete: map[string]bool{}}
	db.advance()

	t.Log("a controller that is killed while it creates the shards leaves the rest to the next")
	kill := start(shardCount, "1h")
	db.await("a first replica", func() bool { return len(db.pods) > 0 })
	kill()
	kill = start(shardCount, "1h")
	db.await("every replica", func() bool { return db.settledWithout() })

	t.Log("a cordoned host's primaries fail over, and the controller is killed while it copies")
	must(c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: []string{"a1"}, Cordoned: proto.Bool(true)}))
	db.await("a copy", func() bool { return len(db.pods) > 3*shardCount })
	if log := kill(); !strings.Contains(log, "failed over from a1") {
		t.Errorf("nothing failed over:\n%s", log)
	}

	t.Log("the next one finishes those moves, and keeps the copies")
	copies := slices.DeleteFunc(slices.Collect(maps.Values(db.pods)), func(p *v1.Pod) bool { return !db.isCopy(p) })
	kill = start(shardCount, "0s")
	db.await("a1 to be empty", func() bool { return db.settledWithout("a1") })
	for _, p := range copies {
		if db.pods[p.GetStatus().GetUid()] == nil {
			t.Errorf("the copy %s was thrown away", p.GetName())
		}
	}

	t.Log("a host that misses its heartbeats is emptied too")
	silent := host("b1")
	silent.Ttl = durationpb.New(500 * time.Millisecond)
	must(c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{silent, host("b3")}}))
	db.await("b1 to be empty", func() bool { return db.settledWithout("a1", "b1") })

	t.Log("five hosts have room for fifty primaries, and no more")
	kill()
	start(51, "0s")
	db.await("a primary to wait", func() bool { return db.primaries()[""] > 0 })
}

func TestShardsKeepTheirData(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1)
	start, must := controller(t, cluster), mustSucceed(t)
	c, ctx := cluster.Client(), harness.Context(t)
	var pods []*v1.Pod
	await := func(what string, done func() bool) {
		harness.Eventually(t, what, func() error {
			list, err := c.AllPods(ctx, &v1.ListPodsRequest{Namespace: "shards"})
			if pods = list.GetPods(); err == nil && !done() {
				return fmt.Errorf("the replicas are %v", pods)
			}
			return err
		})
	}
	on := func(name string) func(*v1.Pod) bool {
		return func(p *v1.Pod) bool { return p.GetStatus().GetNode() == name }
	}
	must(c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{host("a1"), host("b1"), host("c1")}}))
	kill := start(1, "1h")
	await("three replicas", func() bool { return len(pods) == 3 })

	t.Log("a copy whose host is lost does not take the place of its source")
	a2 := host("a2")
	must(c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{a2}}))
	must(c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: []string{"a1"}, Cordoned: proto.Bool(true)}))
	await("a copy", func() bool { return slices.ContainsFunc(pods, on("a2")) })
	kill()
	a2.Ttl = durationpb.New(500 * time.Millisecond)
	must(c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{a2}}))
	await("its host to be lost", func() bool { return pods[slices.IndexFunc(pods, on("a2"))].GetStatus().GetNodeLost() })
	kill = start(1, "0s")
	await("one of the two to go", func() bool { return len(pods) == 3 })
	if kill(); !slices.ContainsFunc(pods, on("a1")) {
		t.Fatalf("the source was released: %v", pods)
	}

	t.Log("a primary that is released is succeeded by a replica that has the data")
	must(c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Nodes: []string{"a1"}, Cordoned: proto.Bool(false)}))
	secondaries := slices.DeleteFunc(slices.Clone(pods), isPrimary)
	must(c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: "shards", Name: pods[slices.IndexFunc(pods, isPrimary)].GetName()}}}))
	start(1, "0s")
	await("three replicas and a primary", func() bool { return len(pods) == 3 && slices.ContainsFunc(pods, isPrimary) })
	heir := pods[slices.IndexFunc(pods, isPrimary)]
	if !slices.ContainsFunc(secondaries, func(p *v1.Pod) bool { return p.GetStatus().GetUid() == heir.GetStatus().GetUid() }) {
		t.Errorf("the primary is a new, empty replica: %v", heir)
	}
}

// A database mirrors the replicas through a watch, and checks every state it sees.
type database struct {
	t        *testing.T
	next     func() (*v1.WatchResponse, error, bool)
	pods     map[string]*v1.Pod // by uid
	complete map[string]bool    // shards that have had three replicas
}

func (db *database) await(what string, done func() bool) {
	db.t.Log("waiting for", what)
	for !done() {
		db.advance()
	}
}

func (db *database) advance() {
	changes, err, _ := db.next()
	if err != nil {
		db.t.Fatal(err)
	}
	events := changes.GetEvents()
	for i, e := range events {
		if uid := e.GetPod().GetStatus().GetUid(); e.GetRemoved() {
			delete(db.pods, uid)
		} else {
			db.pods[uid] = e.GetPod()
		}
		if i+1 == len(events) || events[i+1].GetRevision() != e.GetRevision() {
			if err := db.check(); err != nil {
				db.t.Fatalf("at revision %d: %v", e.GetRevision(), err)
			}
		}
	}
}

func (db *database) check() (err error) {
	racks, primaries := map[string][]string{}, map[string]int{}
	for _, p := range db.pods {
		if shard := p.GetSpec().GetLabels()["shard"]; !db.isCopy(p) {
			racks[shard] = append(racks[shard], strings.TrimRight(p.GetStatus().GetNode(), "123"))
			if isPrimary(p) {
				primaries[shard]++
			}
		}
	}
	for shard, in := range racks {
		slices.Sort(in)
		db.complete[shard] = db.complete[shard] || len(in) >= 3
		if primaries[shard] != 1 || db.complete[shard] && !slices.Equal(in, []string{"a", "b", "c"}) {
			err = errors.Join(err, fmt.Errorf("shard %s has %d primaries, and is in racks %q", shard, primaries[shard], in))
		}
	}
	for host, n := range db.primaries() {
		if n > 10 {
			err = errors.Join(err, fmt.Errorf("host %s has %d primaries", host, n))
		}
	}
	return err
}

// settledWithout reports whether each shard has just its replicas, none on these hosts.
func (db *database) settledWithout(hosts ...string) bool {
	for _, p := range db.pods {
		if db.isCopy(p) || slices.Contains(hosts, p.GetStatus().GetNode()) {
			return false
		}
	}
	return len(db.pods) == 3*shardCount
}

// primaries counts them by host.
func (db *database) primaries() map[string]int {
	count := map[string]int{}
	for _, p := range db.pods {
		if isPrimary(p) {
			count[p.GetStatus().GetNode()]++
		}
	}
	return count
}

// isCopy reports whether p's shard has three older replicas. A watch does not say
// what a pod replaces.
func (db *database) isCopy(p *v1.Pod) bool {
	number := func(p *v1.Pod) int {
		n, _ := strconv.Atoi(p.GetStatus().GetUid())
		return n
	}
	older := 0
	for _, other := range db.pods {
		if other.GetSpec().GetLabels()["shard"] == p.GetSpec().GetLabels()["shard"] && number(other) < number(p) {
			older++
		}
	}
	if older > 3 {
		db.t.Fatalf("%s is a second copy", p.GetName())
	}
	return older == 3
}

func isPrimary(p *v1.Pod) bool { return p.GetSpec().GetLabels()["role"] == "primary" }
