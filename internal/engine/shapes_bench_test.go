package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A shape sets a cluster of 5,000 nodes up, and returns its n-th request.
type shape func(r *rig) func(n int) proto.Message

const shapePods = 100_000

func placeOne(n int, spec *v1.PodSpec) proto.Message {
	return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: fmt.Sprint("new-", n), Spec: spec}}}
}

// apps is the shape of a cluster that has apps of some size, and gets more.
func apps(size int, edit func(spec *v1.PodSpec, app int)) shape {
	spec := func(app int) *v1.PodSpec {
		spec := appSpec("basic", app)
		edit(spec, app)
		return spec
	}
	return func(r *rig) func(int) proto.Message {
		r.fill(shapePods, size, spec)
		return func(n int) proto.Message { return placeOne(n, spec((shapePods+n)/size)) }
	}
}

func avoid(spec *v1.PodSpec, format string, args ...any) {
	spec.Conflicts = append(spec.Conflicts, &v1.Conflict{Pods: fmt.Sprintf(format, args...)})
}

func packed(r *rig) {
	r.commit(&v1.ApplyRequest{Profiles: []*v1.Profile{{Name: "default", Strategy: v1.Profile_PACK}}})
	r.fill(shapePods, appSize, func(int) *v1.PodSpec { return cpuSpec(3) })
}

// preempting is the shape of a cluster with 20 pods for each node, and of pods that fit
// nowhere and may evict.
func preempting(old, preemptor func(n int) *v1.PodSpec) shape {
	return func(r *rig) func(int) proto.Message {
		r.fill(shapePods, appSize, old)
		return func(n int) proto.Message { return placeOne(n, mayPreempt(preemptor(n))) }
	}
}

func mayPreempt(spec *v1.PodSpec) *v1.PodSpec {
	spec.Priority, spec.Preempt = 10, true
	return spec
}

func ofCPUs(cpu int) func(int) *v1.PodSpec { return func(int) *v1.PodSpec { return cpuSpec(cpu) } }

// twentieth is an app of which 20 pods leave a node no CPU.
func twentieth(app int) *v1.PodSpec {
	spec := appSpec("basic", app)
	spec.Requests["cpu"] = "3200m"
	return spec
}

// build is an app of a job that may have 20 pods in a domain for each node of it.
func build(nodes int32, per ...string) func(app int) *v1.PodSpec {
	return func(app int) *v1.PodSpec {
		spec := appSpec("basic", app)
		spec.Labels["job"], spec.Limits = "build", []*v1.Limit{{Pods: "job=build", Max: proto.Int32(20 * nodes), Per: per}}
		spec.Priority = int32(app % 3)
		return spec
	}
}

// mixedSizes fills the nodes with 20 sizes and 4 priorities, until some pods wait.
func mixedSizes(r *rig) func(int) proto.Message {
	dice := rand.New(rand.NewPCG(1, 2))
	r.fill(shapePods, 10, func(app int) *v1.PodSpec {
		spec := appSpec("basic", app)
		spec.Requests = map[string]string{
			"cpu":    []string{"500m", "1", "2", "4", "8"}[dice.IntN(5)],
			"memory": []string{"2Gi", "6Gi", "12Gi", "32Gi"}[dice.IntN(4)],
		}
		spec.Priority = dice.Int32N(4)
		return spec
	})
	return func(n int) proto.Message {
		return placeOne(n, mayPreempt(&v1.PodSpec{Requests: map[string]string{
			"cpu": fmt.Sprint(8000+dice.IntN(12_000), "m"), "memory": fmt.Sprint(32_000+dice.IntN(48_000), "Mi"),
		}}))
	}
}

// withinNamespace fills the nodes from some namespaces, which take turns to preempt.
func withinNamespace(namespaces int) shape {
	return func(r *rig) func(int) proto.Message {
		in := func(n int, pods []*v1.Pod) proto.Message {
			for _, p := range pods {
				p.Namespace = fmt.Sprint("team-", n%namespaces)
			}
			return &v1.PlaceRequest{Pods: pods}
		}
		for app := range shapePods / appSize {
			r.commit(in(app, replicas(fmt.Sprint("old", app), appSize, twentieth(app))))
		}
		spec := mayPreempt(cpuSpec(3))
		spec.PreemptWithinNamespace = true
		return func(n int) proto.Message { return in(n, replicas(fmt.Sprint("new", n), 1, spec)) }
	}
}

// amongSets fills the nodes with sets of 100 pods. Its preemptor is a dry run, or the next 99 would find room.
func amongSets(r *rig) func(int) proto.Message {
	for app := range shapePods / 100 {
		r.commit(&v1.PlaceRequest{Pods: replicas(fmt.Sprint("old", app), 100, twentieth(app)), Together: true})
	}
	return func(int) proto.Message {
		return &v1.PlaceRequest{Pods: replicas("new", 1, mayPreempt(cpuSpec(3))), DryRun: true}
	}
}

// setPreempts has sets of 8 pods come to a full cluster.
func setPreempts(r *rig) func(int) proto.Message {
	r.fill(shapePods, appSize, twentieth)
	return func(n int) proto.Message {
		return &v1.PlaceRequest{Pods: replicas(fmt.Sprint("new", n), 8, mayPreempt(cpuSpec(8))), Together: true}
	}
}

var shapes = []struct {
	name string
	shape
}{
	{"plain", apps(appSize, func(spec *v1.PodSpec, app int) { avoid(spec, "app=app-%d", app) })},
	{"own-labels-and-rule", apps(1, func(spec *v1.PodSpec, app int) { avoid(spec, "app=app-%d", app) })},
	{"one-shared-rule", apps(appSize, func(spec *v1.PodSpec, _ int) {
		spec.Labels["job"], spec.Limits = "build", []*v1.Limit{{Pods: "job=build", Max: proto.Int32(40)}}
	})},
	{"conflicts-across-apps", apps(appSize, func(spec *v1.PodSpec, app int) {
		avoid(spec, "app in (app-%d,app-%d,app-%d)", app/2, app+1, app+7)
	})},
	{"glob", apps(appSize, func(spec *v1.PodSpec, app int) { avoid(spec, "app~app-%d?", app/10) })},
	{"glob-on-names", apps(appSize, func(spec *v1.PodSpec, app int) { avoid(spec, ".name~old%d-*", app) })},
	{"negative", apps(appSize, func(spec *v1.PodSpec, app int) {
		spec.Labels["team"] = fmt.Sprint(app / 10)
		avoid(spec, "same(team),app!=app-%d", app)
	})},
	{"1000-exclusive-tenants", func(r *rig) func(int) proto.Message {
		spec := func(tenant int) *v1.PodSpec {
			spec := cpuSpec(1)
			spec.Labels = map[string]string{"tenant": fmt.Sprint(tenant)}
			avoid(spec, "different(tenant)")
			return spec
		}
		r.commit(&v1.ApplyRequest{Profiles: []*v1.Profile{{Name: "default", Strategy: v1.Profile_PACK}}})
		r.fill(shapePods, 100, spec)
		return func(n int) proto.Message { return placeOne(n, spec(n%1000)) }
	}},
	{"pack-nearly-full", func(r *rig) func(int) proto.Message {
		packed(r)
		return func(n int) proto.Message { return placeOne(n, cpuSpec(2)) }
	}},
	{"nothing-fits", func(r *rig) func(int) proto.Message {
		packed(r)
		return func(n int) proto.Message { return placeOne(n, cpuSpec(65)) }
	}},
	{"nothing-fits-and-all-differ", func(r *rig) func(int) proto.Message {
		packed(r)
		return func(n int) proto.Message { return placeOne(n, cpuSpec(65+n)) }
	}},
	{"release-with-2000-kinds-waiting", func(r *rig) func(int) proto.Message {
		packed(r)
		for app := range 2000 {
			r.commit(&v1.PlaceRequest{Pods: replicas(fmt.Sprint("waiting", app), appSize, cpuSpec(65+app))})
		}
		return func(n int) proto.Message {
			return &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: fmt.Sprintf("old%d-%05d", n%2000, n/2000)}}}
		}
	}},
	{"preempt-on-a-full-cluster", preempting(ofCPUs(3), ofCPUs(8))},
	{"preempt-and-victims-wait", preempting(twentieth, ofCPUs(8))},
	{"preempt-mixed-sizes", mixedSizes},
	{"preempt-within-1-of-4-namespaces", withinNamespace(4)},
	{"preempt-within-1-of-99-namespaces", withinNamespace(99)},
	{"preempt-under-a-node-limit", preempting(build(1), build(1))},
	{"preempt-under-a-zone-limit", preempting(build(benchNodes/10, "zone"), build(benchNodes/10, "zone"))},
	{"preempt-a-set-of-100", amongSets},
	{"preempt-for-a-set-of-8", setPreempts},
	{"preempt-finds-no-victim", preempting(twentieth, func(n int) *v1.PodSpec { return cpuSpec(65 + n) })},
	{"preempt-on-closed-nodes", preempting(twentieth, func(n int) *v1.PodSpec {
		spec := cpuSpec(8)
		spec.Affinities = []*v1.Affinity{{Pods: fmt.Sprint("app=absent-", n)}}
		return spec
	})},
	{"cold-counter-of-50-pods", func(r *rig) func(int) proto.Message {
		r.fill(shapePods, appSize, specsOf("basic"))
		return func(n int) proto.Message {
			spec := cpuSpec(0)
			avoid(spec, "app=app-%d | unseen=%d", n%2000, n)
			return placeOne(n, spec)
		}
	}},
	{"cold-counter-of-all-pods", func(r *rig) func(int) proto.Message {
		r.fill(shapePods, appSize, specsOf("basic"))
		return func(n int) proto.Message {
			spec := cpuSpec(0)
			spec.Conflicts = []*v1.Conflict{{Pods: fmt.Sprintf("app | unseen=%d", n), Weight: proto.Int32(1)}}
			return placeOne(n, spec)
		}
	}},
	{"relabel-a-busy-node", func(r *rig) func(int) proto.Message {
		r.fill(5*shapePods, appSize, func(app int) *v1.PodSpec {
			spec := appSpec("mixed", app)
			spec.Requests = nil
			return spec
		})
		return func(n int) proto.Message {
			return &v1.UpdateNodesRequest{Nodes: []string{benchNode(n % 97).GetName()}, SetLabels: map[string]string{"rack": fmt.Sprint(n)}}
		}
	}},
	{"node-joins-with-10-agents", func(r *rig) func(int) proto.Message {
		for agent := range 10 {
			r.commit(&v1.ApplyRequest{Groups: []*v1.Group{{Name: fmt.Sprint("agent", agent), Each: &v1.Each{}}}})
		}
		return func(n int) proto.Message { return &v1.ApplyRequest{Nodes: []*v1.Node{benchNode(benchNodes + n)}} }
	}},
}

// BenchmarkShape times all that a leader does for one request but the log: it is
// validated, decided, rolled back and applied. Each request stays, so compare
// runs of the same length, such as -benchtime 2000x.
func BenchmarkShape(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) {
			r := newRig(b, benchNodes)
			request := s.shape(r)
			for n := 0; b.Loop(); n++ {
				r.commit(request(n))
			}
		})
	}
}
