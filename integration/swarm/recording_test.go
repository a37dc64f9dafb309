// Package swarm_test gives Compose files to the real importer and engine, and compares the
// results with what SwarmKit answered.
package swarm_test

import (
	"encoding/json"
	"testing"

	"github.com/schedd-project/schedd/integration/recording"
	"github.com/schedd-project/schedd/internal/testing/testrun"
)

// A world is one line of the recording; rig/README.md describes it.
type world struct {
	ID             string
	Nodes, Pods    json.RawMessage
	Running, Stack string
	Answers        []answer
}

type answer struct {
	Service string
	Allowed []string
	Placed  int
	Domains []domain
	Tags    []string
}

type domain struct {
	Nodes       []string
	Least, Most int
}

func TestMain(m *testing.M) {
	testrun.CollectLess()
	m.Run()
}

func readRecording(t *testing.T) []world {
	t.Helper()
	return recording.Read[world](t, "answers.jsonl.gz")
}

func TestTheRecordingHasEveryFeatureAndOutcome(t *testing.T) {
	const wantWorlds, enough = 1000, 25
	worlds := readRecording(t)
	if len(worlds) < wantWorlds {
		t.Errorf("%d worlds, want %d", len(worlds), wantWorlds)
	}
	services := map[string]int{}
	for _, w := range worlds {
		for _, a := range w.Answers {
			for _, tag := range a.Tags {
				services[tag]++
			}
		}
	}
	for _, tag := range []string{
		"replicated", "global", "max_replicas_per_node", "port.host", "port.ingress",
		"reserves.cpus", "reserves.memory", "reserves.licence", "reserves.GPU", "limits",
		"constraint.==", "constraint.!=", "constraint.node.labels", "constraint.engine.labels", "constraint.unknown",
		"constraint.node.id", "constraint.node.hostname", "constraint.node.role", "constraint.node.ip",
		"constraint.node.platform.os", "constraint.node.platform.arch",
		"spread.first.exact", "spread.first.tied", "spread.first.unlabelled",
		"spread.second.exact", "spread.second.tied", "spread.second.unlabelled",
		"spread.third", "spread.ignored", "spread.full domain",
		"refused.availability", "refused.resources", "refused.constraints", "refused.port",
		"placed.all", "placed.some", "placed.none", "placed.no task",
	} {
		if t.Logf("%5d %s", services[tag], tag); services[tag] < enough {
			t.Errorf("%d services have %q, want at least %d", services[tag], tag, enough)
		}
	}
}
