package model

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(text string) (*Spec, error) {
	object := &v1.PodSpec{}
	return CompileSpec(must(object, prototext.Unmarshal([]byte(text), object)), text)
}

// bound binds a spec for a pod of the group web, with the label app=a and 10 replicas.
func bound(spec string, profile *v1.Profile) *Binding {
	pod := &selector.Labels{Namespace: "ns", Group: "web", Own: map[string]string{"app": "a"}}
	return Bind(must(compile(spec)), must(CompileProfileRules(profile)), pod, 10)
}

func TestBadSyntaxDoesNotCompile(t *testing.T) {
	for _, spec := range []string{`nodes: "a=("`, `limits {pods: "a=("}`, `requests {key: "cpu" value: "much"}`} {
		if _, err := compile(spec); err == nil {
			t.Errorf("%s compiles", spec)
		}
	}
}

func TestBindFillsInWhatRefersToThePod(t *testing.T) {
	for spec, want := range map[string]string{
		`limits {pods: "same(app)" max: 2}`:     "2 of app=a per .name",
		`limits {max: 2 per: ["zone", "rack"]}`: "2 of .group=web per rack,zone",
		`limits {max: 2} peers: "tier=x"`:       "2 of tier=x per .name",
		`limits {max_percent: 35}`:              "3 of .group=web per .name",
		`limits {max_percent: 1}`:               "1 of .group=web per .name",
		`limits {pods: "same(missing)" max: 2}`: "",
	} {
		var got string
		for _, r := range bound(spec, nil).Rules {
			got += fmt.Sprintf("%d of %s per %s", r.Bound, r.Pods.WithoutNamespace("ns"), r.Counter.Topology.Per)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestAPodsOwnSpreadsReplaceTheDefaultOnes(t *testing.T) {
	profile := &v1.Profile{DefaultSpreads: []*v1.Spread{{Per: []string{"zone"}}}}
	for spec, want := range map[string]v1.Cause_Owner{"": v1.Cause_OWNER_PROFILE, "spreads {}": v1.Cause_OWNER_POD} {
		if rules := bound(spec, profile).Rules; len(rules) != 1 || rules[0].Owner != want {
			t.Errorf("%q has the rules %v, want one of %v", spec, rules, want)
		}
	}
}

func TestOneInequalityOfARuleIsItsException(t *testing.T) {
	for spec, want := range map[string]string{
		`conflicts {pods: "different(app)"}`:                      "app",
		`conflicts {pods: "tier!=x"}`:                             "tier",
		`conflicts {pods: "tier!=x,app!=a"}`:                      "",
		`conflicts {pods: "a!=x,different(app)"}`:                 "app",
		`conflicts {pods: "a,different(app) | b,different(app)"}`: "app",
		`conflicts {pods: "a | different(app)"}`:                  "",
		`conflicts {pods: "different(app)" weight: 1}`:            "app",
		`limits {pods: "different(app)" max: 1}`:                  "app",
		`affinities {pods: "different(app)"}`:                     "app",
		`spreads {pods: "different(app)"}`:                        "app",
	} {
		if r := bound(spec, nil).Rules[0]; r.Exception.Key != want || (r.Exempted != nil) != (want != "") {
			t.Errorf("%s has an exception for %q, want %q", spec, r.Exception.Key, want)
		}
	}
}

func TestOnlyHardRulesChangeTheFeasibilityKey(t *testing.T) {
	key := func(spec string) string { return bound(spec, nil).FeasibilityKey(must(compile(spec)), "default") }
	for spec, want := range map[string]bool{
		`nodes: "ssd"`: true, `conflicts {}`: true, `requests {key: "cpu" value: "1"}`: true, `tolerations {key: "t"}`: true, `gates: "g"`: true,
		`conflicts {weight: 1}`: false, `preferences {nodes: "ssd" weight: 1}`: false, `spreads {soft: true}`: false,
	} {
		if got := key(spec) != key(""); got != want {
			t.Errorf("%s changes it: got %t, want %t", spec, got, want)
		}
	}
}

func TestAVariantAddsLabelsAndLeavesTheSharedSpecAlone(t *testing.T) {
	shared := must(compile(`labels {key: "app" value: "db"} number_label: "shard"`))
	own := must(CompileOwn(&v1.Own{Labels: map[string]string{"app": "canary"}}))
	variant := shared.For("db-3", own)
	if got, want := variant.Object.GetLabels(), map[string]string{"app": "canary", "shard": "3"}; !maps.Equal(got, want) {
		t.Errorf("got the labels %v, want %v", got, want)
	}
	if variant.Shared() != shared || len(shared.Object.GetLabels()) != 1 {
		t.Errorf("the shared spec is now %v", variant.Shared().Object)
	}
	if !variant.SameBytes(shared) || variant.Identical(shared.For("db-4", own)) || !variant.Identical(shared.For("db-3", own)) {
		t.Error("variants should differ from each other by name, and only for Identical")
	}
}

func TestSplitNumberTakesOnlyWhatAGroupWouldWrite(t *testing.T) {
	numbered := slices.DeleteFunc([]string{"a-0", "a-b-12", "a", "a-", "a-01", "a-x", "a-1x", "a-99999999999999999999"}, func(name string) bool {
		_, _, ok := SplitNumber(name)
		return !ok
	})
	if want := []string{"a-0", "a-b-12"}; !slices.Equal(numbered, want) {
		t.Errorf("got %v, want %v", numbered, want)
	}
}

func TestTolerations(t *testing.T) {
	taint := Taint{Key: "k", Value: "v", Effect: v1.Taint_NoExecute}
	for _, test := range []struct {
		toleration       *v1.Toleration
		atFirst, forEver bool
	}{
		{&v1.Toleration{Key: "k", Value: "v"}, true, true},
		{&v1.Toleration{Operator: v1.Toleration_Exists}, true, true},
		{&v1.Toleration{Key: "k", Value: "other"}, false, false},
		{&v1.Toleration{Key: "k", Value: "v", Effect: v1.Taint_NoSchedule}, false, false},
		{&v1.Toleration{Key: "k", Value: "v", Duration: durationpb.New(time.Minute)}, true, false},
		{&v1.Toleration{Key: "k", Value: "v", Duration: durationpb.New(0)}, false, false},
	} {
		list := []*v1.Toleration{test.toleration}
		if atFirst, forEver := taint.ToleratedBy(list, false), taint.ToleratedBy(list, true); atFirst != test.atFirst || forEver != test.forEver {
			t.Errorf("%v tolerates it at first: %t, and for ever: %t", test.toleration, atFirst, forEver)
		}
	}
}

func TestUsage(t *testing.T) {
	usage := NewUsage(must(CompileResources(map[string]string{"cpu": "4", "memory": "8"})))
	pod := must(compile(`requests {key: "cpu" value: "1"} requests {key: "memory" value: "4"}`)).Requests
	if usage.Use(pod, 1); usage.Times(pod, 9) != 1 || usage.LargestShare() != FullShare/2 {
		t.Errorf("with one pod, %d more fit and the share is %d", usage.Times(pod, 9), usage.LargestShare())
	}
	if usage.Use(pod, 1); usage.Fits(pod) || usage.Overfull() {
		t.Errorf("two pods should just fill it: %v", usage.Allocated())
	}

	gpu := must(compile(`requests {key: "gpu" value: "1"}`)).Requests
	if usage.Use(gpu, 1); !usage.Overfull() || usage.Free(gpu[0].Name) != -quantity.One {
		t.Errorf("an adopted pod's undeclared gpu should overfill it: %v", usage.Allocated())
	}
	if usage.CanAdd([]Resource{{gpu[0].Name, math.MaxInt64}}) {
		t.Error("the total would overflow")
	}
}
