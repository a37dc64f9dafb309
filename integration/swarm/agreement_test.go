package swarm_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestPlacementAgreesWithSwarmKit(t *testing.T) {
	t.Parallel()
	worlds := readRecording(t)
	for _, w := range testrun.Size(worlds, worlds[:100]) {
		t.Run(w.ID, func(t *testing.T) {
			t.Parallel()
			cluster, groups := w.read(t)
			for i, want := range w.Answers {
				if difference := compare(t, cluster, groups[i], want); difference != "" {
					t.Errorf("%s: %s\n%s\nnodes: %s\n%s\npods: %s", want.Service, difference, w.Stack, w.Nodes, w.Running, w.Pods)
				}
			}
		})
	}
}

// Each of these is a way in which the importer could be wrong.
func TestAWrongTranslationDisagrees(t *testing.T) {
	t.Parallel()
	worlds := readRecording(t)
	for name, spoil := range map[string]func(*v1.PodSpec){
		"no constraints":           func(s *v1.PodSpec) { s.Nodes = "" },
		"case matters":             func(s *v1.PodSpec) { s.Nodes = strings.ReplaceAll(s.GetNodes(), "(?i)", "") },
		"no cpus":                  func(s *v1.PodSpec) { delete(s.Requests, "cpu") },
		"no memory":                func(s *v1.PodSpec) { delete(s.Requests, "memory") },
		"no generic resources":     func(s *v1.PodSpec) { delete(s.Requests, "GPU") },
		"no host ports":            func(s *v1.PodSpec) { s.Conflicts = nil },
		"no max_replicas_per_node": func(s *v1.PodSpec) { s.Limits = nil },
		"no spread over nodes":     func(s *v1.PodSpec) { s.Spreads = s.GetSpreads()[:max(0, len(s.GetSpreads())-1)] },
		"inner preferences first":  func(s *v1.PodSpec) { slices.Reverse(s.GetSpreads()[:max(0, len(s.GetSpreads())-1)]) },
		"preferences do not nest":  eachSpread(func(s *v1.Spread) { s.Per = s.GetPer()[max(0, len(s.GetPer())-1):] }),
		"preferences are hard":     eachSpread(func(s *v1.Spread) { s.Soft = false }),
		"unlabelled nodes last":    eachSpread(func(s *v1.Spread) { s.AllowUnlabeled, s.UnlabeledAsEmpty = false, false }),
	} {
		t.Run(name, func(t *testing.T) {
			for _, w := range worlds {
				cluster, groups := w.read(t)
				for i, want := range w.Answers {
					if spoil(groups[i].GetSpec()); compare(t, cluster, groups[i], want) != "" {
						return
					}
				}
			}
			t.Error("every answer still agrees")
		})
	}
}

func eachSpread(spoil func(*v1.Spread)) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) {
		for _, spread := range spec.GetSpreads() {
			spoil(spread)
		}
	}
}

// read returns the cluster with what runs on it, and the group for each answer.
func (w world) read(t *testing.T) (*v1.ApplyRequest, []*v1.Group) {
	load := func(namespace string, file []byte) *manifest.Bundle {
		b, err := manifest.Load([]string{"-"}, manifest.Options{Namespace: namespace, Stdin: bytes.NewReader(file), KeepStatus: true})
		if err != nil {
			t.Fatalf("%v\n%s", err, file)
		}
		return b
	}
	cluster := &v1.ApplyRequest{Nodes: load("", w.Nodes).Nodes, Groups: load("running", []byte(w.Running)).Groups}
	if string(w.Pods) != "[]" {
		cluster.Pods = load("running", w.Pods).Pods
	}
	groups := load("stack", []byte(w.Stack)).Groups
	if !slices.EqualFunc(groups, w.Answers, func(g *v1.Group, a answer) bool { return g.GetName() == a.Service }) {
		t.Fatalf("the groups %v are not the services of\n%s", groups, w.Stack)
	}
	return cluster, groups
}

// compare applies one group to the cluster, and says how the result differs from SwarmKit's.
func compare(t *testing.T, cluster *v1.ApplyRequest, group *v1.Group, want answer) (difference string) {
	local := engine.NewLocal()
	if err := local.Load(t.Context(), cluster); err != nil {
		t.Fatal(err)
	}
	groups := []*v1.Group{group}
	explained := do[*v1.ExplainResponse](t, local, &v1.ExplainRequest{Groups: groups})
	if got := explained.GetExplanations()[0].GetFeasibleNodes(); !slices.Equal(got, want.Allowed) {
		return fmt.Sprintf("allowed on %v, and in SwarmKit on %v", got, want.Allowed)
	}

	do[*v1.ApplyResponse](t, local, &v1.ApplyRequest{Groups: groups})
	var hosts []string
	for _, pod := range do[*v1.ListPodsResponse](t, local, &v1.ListPodsRequest{Namespace: group.GetNamespace()}).GetPods() {
		if node := pod.GetStatus().GetNode(); node != "" {
			hosts = append(hosts, node)
		}
	}
	if len(hosts) != want.Placed || countIn(want.Allowed, hosts) != want.Placed {
		return fmt.Sprintf("placed on %v, where SwarmKit places %d among %v", hosts, want.Placed, want.Allowed)
	}
	for _, d := range want.Domains {
		if got := countIn(d.Nodes, hosts); got < d.Least || got > d.Most {
			return fmt.Sprintf("%d pods in the domain %v, and in SwarmKit %d to %d; placed on %v", got, d.Nodes, d.Least, d.Most, hosts)
		}
	}
	return ""
}

func countIn(nodes, hosts []string) (count int) {
	for _, host := range hosts {
		if slices.Contains(nodes, host) {
			count++
		}
	}
	return count
}

func do[Response proto.Message](t *testing.T, local *engine.Local, request proto.Message) Response {
	t.Helper()
	response, err := local.Do(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return response.(Response)
}
