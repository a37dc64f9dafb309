package placement_test

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The rule "at most one app=db per zone" is one counter: how many app=db pods each zone has.
// Storing or removing a pod changes a count. A decision strikes out the nodes of the zones
// whose count is at the limit, and looks at no pod.
func Example_counter() {
	state := placement.New()
	tx := state.Begin()
	defer tx.Rollback()
	for name, zone := range map[string]string{"a1": "a", "a2": "a", "b1": "b"} {
		node, _ := placement.CompileNode(&v1.Node{Name: name, Labels: map[string]string{"zone": zone}})
		tx.PutNode(*node)
	}
	object := &v1.PodSpec{
		Labels: map[string]string{"app": "db"},
		Limits: []*v1.Limit{{Pods: "app=db", Per: []string{"zone"}, Max: new(int32(1))}},
	}
	encoded, _ := proto.Marshal(object)
	spec, _ := model.CompileSpec(object, string(encoded))

	place := func(name string) {
		pod := placement.Pod{PodRecord: placement.PodRecord{Namespace: "default", Name: name, Spec: spec}}
		if pod.Node = state.Scheduler.Choose(&pod); pod.Node == "" {
			fmt.Println(name, "waits:", explain.Explainer{State: state}.Reason(&pod))
			return
		}
		tx.PutPod(pod)
		fmt.Println(name, "->", pod.Node)
	}
	place("db-0")                              // a: 1, b: 0
	place("db-1")                              // a: 1, b: 1
	place("db-2")                              // both zones are full
	tx.DeletePod(state.Pod("default", "db-1")) // a: 1, b: 0
	place("db-2")

	// Output:
	// db-0 -> a1
	// db-1 -> b1
	// db-2 waits: 0/3 nodes: 3 are at the limit of 1 app=db per zone (db-0, db-1)
	// db-2 -> b1
}
