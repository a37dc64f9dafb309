package engine_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// These tests fail if a field of a node, group or pod is lost on its way through the API.
// Package placement has the counterpart for the way to the log and back.

// everyField sets each field on some object. Not all may be set on one.
const everyField = `
	nodes {
		name: "n1" labels { key: "zone" value: "a" } annotations { key: "k" value: "v" } capacity { key: "cpu" value: "4" }
		taints { key: "t" effect: PreferNoSchedule } ttl { seconds: 60 } address: "10.0.0.1"
	}
	nodes { name: "n2" cordoned: true declared_cordon: true }
	groups {
		namespace: "default" name: "g1" spec { priority: 1 } replicas: 1 first_number: 1 sticky: true together: true
		strict_nodes: true labels { key: "k" value: "v" } annotations { key: "k" value: "v" }
	}
	groups { namespace: "default" name: "g2" spec { priority: 1 } enforce: true each { count: 0 } completions: 1 rollout { max_surge: "1" } }
	pods { namespace: "default" name: "g1-1" spec { priority: 1 } group: "g1" }
	pods { namespace: "default" name: "p1" spec { priority: 1 } node: "n1" adopt: true own { nodes: "zone" } }`

// notStored is the fields that only a request or only a response has.
var notStored = []protoreflect.Name{"status", "keep_replicas"}

func TestTheAPIReturnsEveryFieldThatWasApplied(t *testing.T) {
	applied := &v1.ApplyRequest{}
	if err := prototext.Unmarshal([]byte(everyField), applied); err != nil {
		t.Fatal(err)
	}
	cluster := engine.NewLocal()
	do := func(request proto.Message) proto.Message {
		t.Helper()
		response, err := cluster.Do(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	expectKept := func(when string) {
		t.Helper()
		expectSame(t, when, applied.GetNodes(), do(&v1.ListNodesRequest{}).(*v1.ListNodesResponse).GetNodes())
		expectSame(t, when, applied.GetGroups(), do(&v1.ListGroupsRequest{}).(*v1.ListGroupsResponse).GetGroups())
		expectSame(t, when, applied.GetPods(), do(&v1.ListPodsRequest{}).(*v1.ListPodsResponse).GetPods())
	}
	do(proto.CloneOf(applied))
	expectKept("once applied")

	// Each of these stores an edited copy.
	nodes := []string{"n1", "n2"}
	do(&v1.UpdateNodesRequest{Nodes: nodes, SetLabels: map[string]string{"new": "x"}})
	do(&v1.UpdateNodesRequest{Nodes: nodes, RemoveLabels: []string{"new"}})
	for _, replicas := range []int32{2, 1} {
		do(&v1.ScaleRequest{Group: &v1.GroupRef{Name: "g1"}, Replicas: &replicas})
	}
	for _, priority := range []int32{2, 1} {
		do(&v1.UpdatePodsRequest{Updates: []*v1.UpdatePodsRequest_Update{{Pod: &v1.PodRef{Name: "p1"}, Spec: &v1.PodSpec{Priority: priority}}}})
	}
	expectKept("after edits that cancel out")
}

func expectSame[M proto.Message](t *testing.T, when string, want, got []M) {
	t.Helper()
	descriptor := want[0].ProtoReflect().Descriptor()
	for i, fields := 0, descriptor.Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		if !slices.Contains(notStored, field.Name()) && !slices.ContainsFunc(want, func(m M) bool { return m.ProtoReflect().Has(field) }) {
			t.Fatalf("set %s in everyField", field.FullName())
		}
	}
	if diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(want[0], "status")); diff != "" {
		t.Errorf("%s, a %s differs (-want +got):\n%s", when, descriptor.Name(), diff)
	}
}

// Each field of a stored pod either shows in the API, or is listed here as the scheduler's own.
func TestTheAPIShowsEveryFieldOfAStoredPod(t *testing.T) {
	unshown := []string{"Stamp", "Domain", "Basis", "Gang", "Cohort", "Substitute", "Overstayed", "Restarted", "Failures"}
	plain, _ := model.CompileSpec(&v1.PodSpec{}, "")
	other, _ := model.CompileSpec(&v1.PodSpec{Priority: 1}, "other")
	set := placement.PodRecord{
		Namespace: "x", Name: "x", Group: "x", Spec: other, Node: "x", Pin: "x", Adopted: true,
		Replaces:   &storagev1.Replacement{Id: 3, Namespace: "default", Name: "old"},
		Generation: 2, Created: 1, Placed: 1, Move: &storagev1.Move{},
		Eviction: &storagev1.Eviction{EvictedFor: &v1.PodRef{Name: "x"}},
	}
	view := func(change func(*placement.PodRecord)) proto.Message {
		tx := placement.New().Begin()
		for _, name := range []string{"n", "x"} {
			n, _ := placement.CompileNode(&v1.Node{Name: name})
			tx.PutNode(*n)
		}
		p := placement.Pod{PodRecord: placement.PodRecord{Namespace: "default", Name: "old", Node: "n", Spec: plain}}
		tx.PutPod(p)
		p.Name = "p"
		change(&p.PodRecord)
		tx.PutPod(p)
		op, err := engine.Prepare(&v1.GetPodRequest{Namespace: p.Namespace, Name: p.Name})
		if err != nil {
			t.Fatal(err)
		}
		response, err := engine.Read(tx.State, op)
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	unchanged := view(func(*placement.PodRecord) {})
	for field, value := range reflect.ValueOf(set).Fields() {
		if slices.Contains(unshown, field.Name) {
			continue
		}
		if value.IsZero() {
			t.Fatalf("give %s a value in this test, or list it as unshown", field.Name)
		}
		if proto.Equal(unchanged, view(func(p *placement.PodRecord) { reflect.ValueOf(p).Elem().FieldByIndex(field.Index).Set(value) })) {
			t.Errorf("the API does not show %s", field.Name)
		}
	}
}
