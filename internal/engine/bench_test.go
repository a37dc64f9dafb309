package engine

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The workloads are those of the kube-scheduler rig in integration/kube: apps of
// 50 pods on nodes of 64 CPUs, 256Gi and 110 pods, in 10 zones.
const (
	benchNodes = 5_000
	appSize    = 50
)

var workloads = []string{"basic", "conflict", "spread", "preferred", "mixed"}

func appSpec(workload string, n int) *v1.PodSpec {
	self := fmt.Sprintf("app=app-%d", n)
	spec := &v1.PodSpec{
		Labels: map[string]string{"app": fmt.Sprintf("app-%d", n)},
		Requests: map[string]string{
			"cpu":    []string{"100m", "250m", "500m", "750m", "1"}[n%5],
			"memory": []string{"256Mi", "1Gi", "2Gi"}[n%3],
		},
	}
	if workload == "mixed" {
		workload = workloads[n%4]
	}
	switch zone := []string{"zone"}; workload {
	case "conflict":
		spec.Conflicts = []*v1.Conflict{{Pods: self}}
	case "spread":
		spec.Spreads = []*v1.Spread{{Pods: self, Per: zone}}
	case "preferred":
		spec.Conflicts = []*v1.Conflict{{Pods: self, Per: zone, Weight: proto.Int32(50)}, {Pods: self, Weight: proto.Int32(50)}}
	}
	return spec
}

// A rig is a leader with no follower, for states too large to have twice.
type rig struct {
	testing.TB
	*placement.State
	leaderState *LeaderState
	preparer    Preparer
	now         time.Time
	// clock, if it is set, gives each batch its time.
	clock func() time.Time
	// costliest and longest are of the batches so far, each with applying its entry.
	costliest int
	longest   time.Duration
}

func newRig(tb testing.TB, nodes int) *rig {
	r := &rig{TB: tb, State: placement.New()}
	r.leaderState = NewLeaderState(r.State, time.Time{})
	for from := 0; from < nodes; from += benchNodes {
		request := &v1.ApplyRequest{}
		for i := from; i < min(nodes, from+benchNodes); i++ {
			request.Nodes = append(request.Nodes, benchNode(i))
		}
		r.commit(request)
	}
	return r
}

func benchNode(i int) *v1.Node {
	return &v1.Node{
		Name:     fmt.Sprintf("node-%06d", i),
		Labels:   map[string]string{"zone": fmt.Sprint(i % 10), "rack": fmt.Sprint(i%10, "-", i/400)},
		Capacity: map[string]string{"cpu": "64", "memory": "256Gi", "pods": "110"},
	}
}

// commit decides a request and applies its facts, as a leader does, and then whatever follows.
func (r *rig) commit(request proto.Message) proto.Message {
	response, err := r.try(request)
	if err != nil {
		r.Helper()
		r.Fatalf("%T: %v", request, err)
	}
	r.settle()
	return response
}

// try runs batches until a request is answered.
func (r *rig) try(request proto.Message) (response proto.Message, err error) {
	op, err := r.preparer.Prepare(request)
	if err != nil {
		return nil, err
	}
	return InTurns(r.Context(), op, func(op *Op) (response proto.Message, err error) {
		for err = ErrBacklog; errors.Is(err, ErrBacklog); {
			r.batch(func(b *Batch) { response, err = b.Run(op) })
		}
		return response, err
	})
}

func (r *rig) settle() {
	for r.leaderState.HasWork(r.State) {
		r.batch(func(*Batch) {})
	}
}

func (r *rig) batch(run func(*Batch)) {
	if r.clock != nil {
		r.now = r.clock()
	}
	visits, start := r.Work.Visits(), time.Now()
	b := r.leaderState.Begin(r.State, r.now)
	run(b)
	if entry := b.Finish(); entry != nil {
		if _, err := r.Apply(entry); err != nil {
			r.Fatal(err)
		}
	}
	r.costliest, r.longest = max(r.costliest, r.Work.Visits()-visits), max(r.longest, time.Since(start))
}

// fill places apps of some size, until they make a number of pods.
func (r *rig) fill(pods, size int, spec func(app int) *v1.PodSpec) *rig {
	request := &v1.PlaceRequest{}
	for app := range pods / size {
		request.Pods = append(request.Pods, replicas(fmt.Sprint("old", app), size, spec(app))...)
		if len(request.GetPods()) >= 500 || app == pods/size-1 {
			r.commit(request)
			request = &v1.PlaceRequest{}
		}
	}
	return r
}

func specsOf(workload string) func(app int) *v1.PodSpec {
	return func(app int) *v1.PodSpec { return appSpec(workload, app) }
}

// BenchmarkDecision places new apps pod by pod, each decision seeing the last.
// choose-ns/op is choosing a node, which includes building an app's counters on
// its first pod. ns/op adds recording the pod and rolling it back.
func BenchmarkDecision(b *testing.B) {
	for _, workload := range workloads {
		for _, pods := range []int{15_000, 150_000} {
			benchCluster(b, fmt.Sprintf("%s/nodes=%d/pods=%d", workload, benchNodes, pods), workload, benchNodes, pods, appSize)
		}
	}
	for _, rules := range []int{3_000, 30_000} {
		benchCluster(b, fmt.Sprint("rules=", rules), "conflict", benchNodes, 150_000, 150_000/rules)
	}
}

// BenchmarkLargeDecision stands apart because each cluster takes a minute to fill.
func BenchmarkLargeDecision(b *testing.B) {
	for _, workload := range workloads {
		benchCluster(b, workload, workload, 100_000, 2_000_000, appSize)
	}
}

func benchCluster(b *testing.B, name, workload string, nodes, pods, size int) {
	b.Run(name, func(b *testing.B) {
		r := newRig(b, nodes).fill(pods, size, specsOf(workload))
		benchDecisions(b, r.State, func(n int) *v1.PodSpec { return appSpec(workload, pods/size+n) })
	})
}

func benchDecisions(b *testing.B, s *placement.State, spec func(app int) *v1.PodSpec) {
	const apps = 40
	var pods []*request.Pod
	for app := range apps {
		pods = append(pods, mustPrepare(b, &v1.PlaceRequest{Pods: replicas(fmt.Sprint("new", app), appSize, spec(app))}).write.Pods...)
	}
	var choosing time.Duration
	tx := s.Begin()
	for i := 0; b.Loop(); i++ {
		if i%len(pods) == 0 {
			// Two trims drop every counter that the last round built.
			tx.Rollback()
			b.StopTimer()
			s.Trim()
			s.Trim()
			b.StartTimer()
			tx = s.Begin()
		}
		p := pods[i%len(pods)].Pod
		start := time.Now()
		p.Node = s.Scheduler.Choose(&p)
		choosing += time.Since(start)
		if p.Node == "" {
			b.Fatalf("%s: %s", p.Name, explain.Explainer{State: s}.Reason(&p))
		}
		tx.PutPod(p)
	}
	b.ReportMetric(float64(choosing.Nanoseconds())/float64(b.N), "choose-ns/op")
}

// BenchmarkZoneLoss simulates losing 500 of 5,000 nodes, with 150,000 pods in groups.
func BenchmarkZoneLoss(b *testing.B) {
	r, groups := newRig(b, benchNodes), &v1.ApplyRequest{}
	for app := range 150_000 / appSize {
		groups.Groups = append(groups.Groups, &v1.Group{Name: fmt.Sprint("app", app), Replicas: proto.Int32(appSize), Spec: appSpec("mixed", app)})
	}
	r.commit(groups)
	op := mustPrepare(b, &v1.SimulateRequest{Fail: "zone=3"})
	var locked time.Duration
	for b.Loop() {
		start := time.Now()
		captured, _ := Read(r.State, op)
		locked += time.Since(start)
		response, err := op.Complete(b.Context(), captured)
		if err != nil {
			b.Fatal(err)
		}
		if outcome := response.(*v1.SimulateResponse); len(outcome.GetMoves()) < 14_000 || len(outcome.GetUnplaced()) > 0 {
			b.Fatalf("%d moves, %d unplaced", len(outcome.GetMoves()), len(outcome.GetUnplaced()))
		}
	}
	b.ReportMetric(float64(locked.Nanoseconds())/float64(b.N), "locked-ns/op")
}
