package agent

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/agent/work"
	"github.com/schedd-project/schedd/internal/annotation"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestTheAgentWithdrawsOnlyWhatItDeclared(t *testing.T) {
	declare := func(labels, capacity map[string]string) *v1.Node {
		c := Config{Name: "n1", Address: "n1.example", TTL: DefaultTTL, Labels: labels, Capacity: capacity, Namespaces: []string{"a", "b"}}
		n, err := c.node("id")
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	taints := []*v1.Taint{{Key: "new", Effect: v1.Taint_NoSchedule}}
	byOperator := &v1.Node{
		Name: "n1", Labels: map[string]string{"zone": "a", "rack": "r0"}, Capacity: map[string]string{"gpu": "2"},
		Annotations: map[string]string{"owner": "ops"}, Taints: taints, Cordoned: new(true), Status: &v1.NodeStatus{Revision: 7},
	}
	first := declaredOver(declare(map[string]string{"rack": "r1", "ssd": ""}, map[string]string{"slots": "4"}), byOperator)
	got := declaredOver(declare(map[string]string{"rack": "r2"}, map[string]string{"cpu": "3", "memory": "1Gi"}), first)
	want := &v1.Node{
		Name: "n1", Address: "n1.example", Ttl: first.GetTtl(), Taints: taints, Cordoned: new(true), Status: &v1.NodeStatus{Revision: 7},
		Labels: map[string]string{"zone": "a", "rack": "r2"}, Capacity: map[string]string{"gpu": "2", "cpu": "3", "memory": "1Gi"},
		Annotations: map[string]string{"owner": "ops", annotation.Agent: "id", annotation.AgentNamespaces: "a,b", annotation.AgentLabels: "rack", annotation.AgentCapacity: "cpu,memory"},
	}
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestAnyOutputMakesAMessageThatTheClusterTakes(t *testing.T) {
	if got, want := asMessage("exited with 1: a\r\n\n\x1b[2Jb\xff\x00"), "exited with 1: a |  [2Jb\ufffd "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := asMessage("a" + strings.Repeat("é\xff", 1000)); len(got) > maxMessageBytes || len(got) < maxMessageBytes-3 || !utf8.ValidString(got) {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}

func TestOnlyAGroupsNextPodInheritsABackoff(t *testing.T) {
	key := func(group, uid, digest string) workKey {
		return keyOfWork(&v1.Pod{Name: "a-0", Group: group, Status: &v1.PodStatus{Uid: uid}}, digest)
	}
	f := newBackoffs()
	for _, group := range []string{"", "a"} {
		f.note(key(group, "1", "v1"), work.Status{Phase: work.Failed, Failures: 7, Message: "exited with 1"})
	}
	for k, waits := range map[workKey]bool{key("a", "2", "v1"): true, key("a", "2", "v2"): false, key("", "1", "v1"): true, key("", "2", "v1"): false} {
		if got := time.Until(f.of(k).until); got > time.Second != waits {
			t.Errorf("%v waits %v", k, got)
		}
	}
	f.note(key("a", "2", "v1"), work.Status{Phase: work.Succeeded})
	if got := time.Until(f.of(key("a", "3", "v1")).until); got > 0 {
		t.Errorf("after a success it waits %v", got)
	}
}
