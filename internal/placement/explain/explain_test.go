package explain

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPod(namespace, name, spec string) *placement.Pod {
	object := &v1.PodSpec{}
	compiled := must(model.CompileSpec(must(object, prototext.Unmarshal([]byte(spec), object)), spec))
	return &placement.Pod{PodRecord: placement.PodRecord{Namespace: namespace, Name: name, Spec: compiled}}
}

// newCluster has a cordoned node, and one whose pod wants no web pod of any namespace beside it.
func newCluster() *placement.Tx {
	tx := placement.New().Begin()
	for _, name := range []string{"open", "shut"} {
		tx.PutNode(*must(placement.CompileNode(&v1.Node{
			Name: name, Cordoned: new(name == "shut"), Labels: map[string]string{"zone": "a"}, Capacity: map[string]string{"memory": "2"},
		})))
	}
	db := newPod("team", "db", `labels {key: "app" value: "db"} conflicts {pods: "app=web,.namespace"}`)
	db.Node = "open"
	tx.PutPod(*db)
	return tx
}

func TestReasons(t *testing.T) {
	e := Explainer{State: newCluster().State}
	for spec, want := range map[string]string{
		`gates: "review"`:                     "it waits for its gate review",
		`nodes: "ssd"`:                        "0/2 nodes: 2 do not match ssd",
		`requests {key: "memory" value: "3"}`: "0/2 nodes: 1 is cordoned, 1 lacks memory (needs 3, at most 2 free)",
		`conflicts {pods: "app=db"}`:          "0/2 nodes: 1 is cordoned, 1 conflicts with app=db (db)",
		`affinities {pods: "app=x"}`:          "0/2 nodes: 1 is cordoned, 1 does not meet the affinity to app=x per node (no such pod is placed)",
		``:                                    "a node has room, and the queue has yet to get to it",
	} {
		if got := e.Reason(newPod("team", "p", spec)); got != want {
			t.Errorf("%s:\n got %q\nwant %q", spec, got, want)
		}
	}
}

func TestAReasonFollowsItsAudienceAndTheState(t *testing.T) {
	tx := newCluster()
	web := tx.PutPod(*newPod("other", "web", `labels {key: "app" value: "web"}`))
	expect := func(audience Audience, want string) {
		t.Helper()
		if got := (Explainer{State: tx.State, Audience: audience}).Reason(web); !strings.HasSuffix(got, want) {
			t.Errorf("for %v: got %q, want it to end with %q", audience, got, want)
		}
	}
	expect(nil, "that placed pod team/db has")
	expect(Audience{"other"}, "closed by a rule of "+HiddenPod)
	tx.DeletePod(tx.State.Pod("team", "db"))
	expect(Audience{"other"}, "has yet to get to it")
}

func TestAdvice(t *testing.T) {
	s := newCluster().State
	for spec, want := range map[string]string{
		`nodes: "zone=a"`:                     "",
		`nodes: "zoen=a"`:                     `nodes: no node has the label "zoen" (did you mean "zone"?)`,
		`requests {key: "memroy" value: "1"}`: `requests["memroy"]: no node has the resource "memroy" (did you mean "memory"?)`,
		`spreads {pods: "app=db"}`:            "spreads[0]: the spread does not select its own pod",
	} {
		var got string
		for _, w := range AdvisePod(s, newPod("team", "p", spec)) {
			got += fmt.Sprint(w.GetField(), ": ", w.GetMessage())
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s:\n got %q\nwant %q", spec, got, want)
		}
	}
}
