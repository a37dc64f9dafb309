//go:build unix

package kube_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/recording"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A world is one line of a recording; rig/README.md describes it.
type world struct {
	ID      string
	Cluster []json.RawMessage
	Probes  []probe
}

type probe struct {
	Pod        json.RawMessage
	Feasible   []string
	Candidates map[string]int32
	Tags       []string
}

// usable leaves out the probes that meet a defect of kube-scheduler 1.34.3: it
// takes a namespaceSelector with only negative terms for every namespace.
func (p probe) usable() bool {
	return !slices.ContainsFunc(p.Tags, func(tag string) bool { return strings.HasSuffix(tag, "namespaceSelector.negative") })
}

type header struct {
	Kind     string
	Metadata struct{ Name string }
}

// counts says how much of a recording was compared.
type counts struct {
	// Feasible is the number of probes whose feasible nodes agree.
	Feasible   int
	Preemption preemptionCounts
}

func TestAgreementWithKubeScheduler(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]counts{
		"answers.jsonl.gz":       {Feasible: 1980},
		"answers-seed2.jsonl.gz": {Feasible: 1982},
		"answers-seed3.jsonl.gz": {Feasible: 1980, Preemption: preemptionCounts{
			Opened: 1459, Closed: 13321, Spared: 45,
			Found: 360, NotFound: 738, FoundBySparing: 9, FoundAcrossNodes: 61,
		}},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t)
			worlds := readRecording(t, file)
			ran, got := 0, counts{}
			for _, w := range worlds {
				t.Run(w.ID, func(t *testing.T) {
					ran++
					bound := c.apply(t, list(t, w.Cluster))
					got.Feasible += compareFeasible(t, c, w)
					if len(w.objects(t, "PriorityClass")) > 0 {
						comparePreemption(t, c, w, bound, &got.Preemption)
					}
				})
			}
			// With -run, fewer worlds may have been asked for.
			if ran == len(worlds) && got != want {
				t.Errorf("agreed on %+v, want %+v", got, want)
			}
		})
	}
}

// objects returns those of some kinds.
func (w world) objects(t *testing.T, kinds ...string) []json.RawMessage {
	return slices.DeleteFunc(slices.Clone(w.Cluster), func(object json.RawMessage) bool {
		return !slices.Contains(kinds, headerOf(t, object).Kind)
	})
}

// probeManifests returns the probes, and the objects that their translation depends on.
func (w world) probeManifests(t *testing.T) [][]byte {
	var pods []json.RawMessage
	for _, p := range w.Probes {
		pods = append(pods, p.Pod)
	}
	sources := w.objects(t, "Service", "ReplicaSet", "PriorityClass", "PersistentVolume", "PersistentVolumeClaim")
	return [][]byte{list(t, pods), list(t, sources)}
}

// compareFeasible returns the number of probes on which schedd agrees.
func compareFeasible(t *testing.T, c cluster, w world) (agreed int) {
	var response v1.ExplainResponse
	c.schedctl(t, "explain", &response, w.probeManifests(t)...)
	if got := len(response.GetExplanations()); got != len(w.Probes) {
		t.Fatalf("%d explanations for %d probes", got, len(w.Probes))
	}

	for i, got := range response.GetExplanations() {
		switch p := w.Probes[i]; {
		case got.GetName() != headerOf(t, p.Pod).Metadata.Name:
			t.Errorf("explanation %d is of %s, not of %s", i, got.GetName(), p.Pod)
		case !p.usable():
		case slices.Equal(got.GetFeasibleNodes(), p.Feasible):
			agreed++
		default:
			t.Errorf("%s %v\nschedd:         %v\nkube-scheduler: %v\ncauses: %v\npod: %s",
				got.GetName(), p.Tags, got.GetFeasibleNodes(), p.Feasible, got.GetCauses(), p.Pod)
		}
	}
	return agreed
}

func readRecording(t *testing.T, name string) []world {
	t.Helper()
	worlds := recording.Read[world](t, name)
	for _, w := range worlds {
		for i, object := range w.Cluster {
			if headerOf(t, object).Kind == "ReplicaSet" {
				w.Cluster[i] = withoutPodSpec(t, object)
			}
		}
	}
	return worlds
}

// withoutPodSpec leaves a ReplicaSet that gives peers and no group. No controller ran in
// the recorded worlds, so its pods there are neither made from its template nor removed.
func withoutPodSpec(t *testing.T, replicaSet json.RawMessage) json.RawMessage {
	t.Helper()
	var set map[string]any
	if err := json.Unmarshal(replicaSet, &set); err != nil {
		t.Fatal(err)
	}
	delete(set["spec"].(map[string]any)["template"].(map[string]any), "spec")
	data, err := json.Marshal(set)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func headerOf(t *testing.T, object json.RawMessage) (h header) {
	t.Helper()
	if err := json.Unmarshal(object, &h); err != nil {
		t.Fatal(err)
	}
	return h
}

func list(t *testing.T, items []json.RawMessage) []byte {
	t.Helper()
	data, err := json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return data
}
