package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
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

func benchState(b *testing.B, pods int, spec func(app int) *v1.PodSpec) *placement.State {
	s := placement.New()
	term := NewTerm(s, time.Time{})
	run := func(request proto.Message) {
		batch := term.Begin(s, time.Time{})
		if _, err := batch.Run(mustPrepare(b, request)); err != nil {
			b.Fatal(err)
		}
		if _, err := s.Apply(batch.Finish()); err != nil {
			b.Fatal(err)
		}
	}
	nodes := &v1.ApplyRequest{}
	for i := range benchNodes {
		nodes.Nodes = append(nodes.Nodes, &v1.Node{
			Name:     fmt.Sprintf("node-%05d", i),
			Labels:   map[string]string{"zone": fmt.Sprint(i % 10), "rack": fmt.Sprint(i%10, "-", i/400)},
			Capacity: map[string]string{"cpu": "64", "memory": "256Gi", "pods": "110"},
		})
	}
	run(nodes)
	for app := range pods / appSize {
		run(&v1.PlaceRequest{Pods: replicas(fmt.Sprint("old", app), appSize, spec(app))})
	}
	return s
}

// BenchmarkDecision places new apps pod by pod, each decision seeing the last.
// choose-ns/op is choosing a node, which includes building an app's counters on
// its first pod. ns/op adds recording the pod and rolling it back.
func BenchmarkDecision(b *testing.B) {
	for _, workload := range append(slices.Clone(workloads), "one-limit") {
		spec := func(app int) *v1.PodSpec { return appSpec(workload, app) }
		if workload == "one-limit" {
			spec = func(app int) *v1.PodSpec {
				spec := appSpec("basic", app)
				spec.Labels["job"], spec.Limits = "build", []*v1.Limit{{Pods: "job=build", Max: proto.Int32(40)}}
				return spec
			}
		}
		for _, pods := range []int{15_000, 150_000} {
			b.Run(fmt.Sprintf("%s/pods=%d", workload, pods), func(b *testing.B) {
				benchDecisions(b, benchState(b, pods, spec), func(n int) *v1.PodSpec { return spec(pods/appSize + n) })
			})
		}
	}
}

func benchDecisions(b *testing.B, s *placement.State, spec func(app int) *v1.PodSpec) {
	const apps = 40
	var pods []*candidate
	for app := range apps {
		pods = append(pods, mustPrepare(b, &v1.PlaceRequest{Pods: replicas(fmt.Sprint("new", app), appSize, spec(app))}).pods...)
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
		p.Node = s.Choose(&p)
		choosing += time.Since(start)
		if p.Node == "" {
			b.Fatalf("%s: %s", p.Name, s.Reason(&p))
		}
		tx.PutPod(p)
	}
	b.ReportMetric(float64(choosing.Nanoseconds())/float64(b.N), "choose-ns/op")
}
