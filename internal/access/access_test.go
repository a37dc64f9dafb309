package access

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var callers = map[string]Identity{
	"member": {Role: Member, Name: "a"},
	"admin":  {Role: Admin, Name: "ops"},
	"reader": {Role: Reader, Name: "board"},
	"writer": {Role: Writer, Name: "ci", Namespaces: []string{"a", "b"}},
	"node":   {Role: Node, Name: "n1"},
	"nobody": {},
}

// methods returns every call in the binary, by its name on the wire.
func methods() map[string]protoreflect.MethodDescriptor {
	all := map[string]protoreflect.MethodDescriptor{}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				m := service.Methods().Get(j)
				all["/"+string(service.FullName())+"/"+string(m.Name())] = m
			}
		}
	}
	return all
}

func TestEveryCallHasARule(t *testing.T) {
	all := methods()
	for name := range all {
		if len(rules[name].roles) == 0 {
			t.Errorf("nobody may call %s; give it a row in rules.go", name)
		}
	}
	for name, r := range rules {
		if all[name] == nil {
			t.Fatalf("there is no call %s", name)
		}
		// A check that takes another call's request panics here.
		for _, id := range callers {
			_ = id.CheckRequest(name, newRequest(t, all[name], "{}"))
		}
		if all[name].Input().Fields().ByName("request_id") != nil && slices.Contains(r.roles, Reader) {
			t.Errorf("a reader may call %s, which writes", name)
		}
		if callers["nobody"].CheckCall(name) == nil {
			t.Errorf("a caller with no role may call %s", name)
		}
	}
	if callers["member"].CheckCall("/schedd.v1.ClusterService/New") == nil {
		t.Error("a call with no rule is allowed")
	}
}

// A new field may be a new way out of a namespace, or off a node.
func TestEveryFieldWasReviewed(t *testing.T) {
	fields := map[protoreflect.FullName][]string{}
	var walk func(protoreflect.MessageDescriptor)
	walk = func(m protoreflect.MessageDescriptor) {
		if m == nil || m.IsMapEntry() || m.ParentFile().Package() != "schedd.v1" || fields[m.FullName()] != nil {
			return
		}
		for i := range m.Fields().Len() {
			// A status can only make a request fail, or let a new node bind itself to its own labels.
			if f := m.Fields().Get(i); f.Name() != "status" {
				fields[m.FullName()] = append(fields[m.FullName()], string(f.Name()))
				walk(f.Message())
			}
		}
	}
	for name, m := range methods() {
		if r := rules[name]; r.writer != nil || r.node != nil {
			walk(m.Input())
		}
	}
	text, err := os.ReadFile("testdata/reviewed.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, message := range slices.Sorted(maps.Keys(fields)) {
		line := strings.TrimPrefix(string(message), "schedd.v1.") + ": " + strings.Join(fields[message], " ")
		if !strings.Contains(string(text), "\n"+line+"\n") {
			t.Errorf("see that writer.go and node.go cover these fields, and then put in testdata/reviewed.txt:\n%s", line)
		}
	}
}

func newRequest(t *testing.T, m protoreflect.MethodDescriptor, text string) proto.Message {
	t.Helper()
	kind, err := protoregistry.GlobalTypes.FindMessageByName(m.Input().FullName())
	if err != nil {
		t.Fatal(err)
	}
	request := kind.New().Interface()
	if err := protojson.Unmarshal([]byte(strings.ReplaceAll(text, "'", `"`)), request); err != nil {
		t.Fatal(err)
	}
	return request
}

func TestRequests(t *testing.T) {
	const allowed, wholeCall = "", "(the call)"
	pod := func(spec string) string { return `{'pods': [{'namespace': 'a', 'spec': {` + spec + `}}]}` }
	all := methods()
	for _, c := range []struct{ caller, call, request, denied string }{
		{"admin", "Apply", `{'force': true, 'nodes': [{}], 'pods': [{'adopt': true}]}`, allowed},
		{"reader", "ListPods", `{'allNamespaces': true}`, allowed},
		{"reader", "Place", `{'dryRun': true}`, wholeCall},
		{"reader", "Renew", `{}`, wholeCall},
		{"reader", "Heartbeat", `{}`, wholeCall},

		{"writer", "Place", `{'pods': [{'namespace': 'a', 'node': 'n1'}, {'namespace': 'b'}]}`, allowed},
		{"writer", "Place", `{'pods': [{'namespace': 'a'}, {'namespace': 'c'}, {}]}`, "pods[1].namespace pods[2].namespace"},
		{"writer", "Place", `{'pods': [{'namespace': 'a', 'node': 'n1', 'adopt': true}]}`, "pods[0].adopt"},
		{"writer", "Place", `{'pods': [{'namespace': 'a'}], 'replaces': {'namespace': 'b'}}`, allowed},
		{"writer", "Place", `{'pods': [{'namespace': 'a'}], 'replaces': {'name': 'p'}}`, "replaces.namespace"},
		{"writer", "Place", pod(`'preempt': true`), allowed},
		{"writer", "Place", pod(`'preempt': true, 'victims': ' '`), allowed},
		{"writer", "Place", pod(`'preempt': true, 'victims': '*'`), allowed},
		{"writer", "Place", pod(`'preempt': true, 'victims': '.namespace in (a,b), tier=low'`), allowed},
		{"writer", "Place", pod(`'preempt': true, 'victims': 'same(.namespace)'`), allowed},
		{"writer", "Place", pod(`'preempt': true, 'victims': '.namespace in (a,c)'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': 'tier=low | .namespace=c'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': '.namespace'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': '.namespace!=a'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': '.namespace~a*'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': 'different(.namespace)'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': '.namespace/team=x'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'preempt': true, 'victims': 'same(.namespace/team)'`), "pods[0].spec.victims"},
		{"writer", "Place", pod(`'peers': '.namespace'`), "pods[0].spec.peers"},
		{"writer", "Place", pod(`'conflicts': [{'pods': 'app'}, {'pods': '.namespace=c'}]`), "pods[0].spec.conflicts[1].pods"},
		{"writer", "Place", pod(`'limits': [{'pods': '.namespace', 'max': 1}]`), "pods[0].spec.limits[0].pods"},
		{"writer", "Place", pod(`'conflicts': [{'pods': '.namespace', 'weight': 1}], 'affinities': [{'pods': '.namespace=c'}]`), allowed},

		{"writer", "Release", `{'pods': [{'namespace': 'a'}]}`, allowed},
		{"writer", "Release", `{'pods': [{'namespace': 'c'}]}`, "pods[0].namespace"},
		{"writer", "Release", `{'selector': '*', 'namespace': 'a'}`, allowed},
		{"writer", "Release", `{'selector': '*'}`, "namespace"},
		{"writer", "Release", `{'selector': '.namespace=c', 'namespace': 'a'}`, "selector"},
		{"writer", "Release", `{'selector': '*', 'allNamespaces': true}`, "namespace"},
		{"writer", "Release", `{'selector': '.namespace in (a,b)', 'allNamespaces': true}`, allowed},
		{"writer", "Apply", `{'groups': [{'namespace': 'a'}], 'pods': [{'namespace': 'b'}]}`, allowed},
		{"writer", "Apply", `{'groups': [{}], 'pods': [{}]}`, "groups[0].namespace pods[0].namespace"},
		{"writer", "Apply", `{'groups': [{'namespace': 'a', 'spec': {'preempt': true}}]}`, allowed},
		{"writer", "Apply", `{'namespaces': [{'name': 'a'}], 'profiles': [{}], 'nodes': [{}], 'force': true}`, "namespaces[0] profiles[0] nodes[0] force"},
		{"writer", "Delete", `{'groups': [{'namespace': 'a'}], 'pods': [{'namespace': 'b'}]}`, allowed},
		{"writer", "Delete", `{'groups': [{}], 'pods': [{}]}`, "groups[0].namespace pods[0].namespace"},
		{"writer", "Delete", `{'namespaces': ['a'], 'profiles': ['p'], 'nodes': ['n1']}`, "namespaces[0] profiles[0] nodes[0]"},
		{"writer", "Scale", `{'group': {'namespace': 'a'}}`, allowed},
		{"writer", "Scale", `{}`, "group.namespace"},
		{"writer", "UpdatePods", `{'updates': [{'pod': {'namespace': 'a'}}]}`, allowed},
		{"writer", "UpdatePods", `{'updates': [{'pod': {}}], 'force': true}`, "force updates[0].pod.namespace"},
		{"writer", "UpdatePods", `{'updates': [{'pod': {'namespace': 'a'}, 'spec': {'preempt': true}}]}`, allowed},
		{"writer", "MovePods", `{'moves': [{'namespace': 'a'}]}`, allowed},
		{"writer", "MovePods", `{'moves': [{'namespace': 'c'}], 'force': true}`, "force moves[0].namespace"},
		{"writer", "MovePods", `{'moves': [{'namespace': 'a', 'movedFor': {'namespace': 'c'}}]}`, "moves[0].movedFor.namespace"},
		{"writer", "Renew", `{'pods': [{'namespace': 'a'}, {}]}`, "pods[1].namespace"},
		{"writer", "GetPod", `{'namespace': 'a'}`, allowed},
		{"writer", "GetPod", `{}`, "namespace"},
		{"writer", "GetGroup", `{'namespace': 'c'}`, "namespace"},
		{"writer", "ListPods", `{'namespace': 'a'}`, allowed},
		{"writer", "ListPods", `{'allNamespaces': true, 'node': 'n1'}`, "namespace"},
		{"writer", "ListGroups", `{'namespace': 'a', 'selector': '.namespace'}`, "selector"},
		{"writer", "ListNodes", `{}`, allowed},
		{"writer", "Watch", `{'namespace': 'a', 'node': 'n1'}`, allowed},
		{"writer", "History", `{}`, "namespace"},
		{"writer", "History", `{'kind': 'Node', 'name': 'n1'}`, "namespace"},
		{"writer", "History", `{'namespace': 'a'}`, allowed},
		{"writer", "History", `{'kind': 'Pod', 'namespace': 'a', 'name': 'p'}`, allowed},
		{"writer", "History", `{'kind': 'Group', 'name': 'g'}`, "namespace"},
		{"writer", "History", `{'kind': 'Node', 'namespace': 'c', 'name': 'n1'}`, "namespace"},
		{"writer", "Watch", `{'node': 'n1'}`, "namespace"},
		{"writer", "Watch", `{'namespace': 'a', 'selector': '.namespace=c'}`, "selector"},
		{"writer", "Audit", `{}`, "namespace"},
		{"writer", "Rebalance", `{'namespace': 'c'}`, "namespace"},
		{"writer", "Explain", `{'stored': [{}], 'pods': [{}], 'groups': [{}]}`, "stored[0].namespace pods[0].namespace groups[0].namespace"},
		{"writer", "Simulate", `{}`, wholeCall},
		{"writer", "Apply", `{'set': {'namespace': 'a', 'prune': true, 'force': true}}`, allowed},
		{"writer", "Apply", `{'set': {'name': 's'}}`, "set.namespace"},
		{"writer", "Diff", `{'set': {'namespace': 'a'}, 'pods': [{'namespace': 'a'}], 'release': [{'namespace': 'a'}]}`, allowed},
		{"writer", "Diff", `{'set': {}, 'nodes': [{}], 'force': true, 'groups': [{}], 'release': [{}]}`, "set.namespace nodes[0] force groups[0].namespace release[0].namespace"},
		{"node", "Apply", `{'nodes': [{'name': 'n1'}], 'set': {'name': 's'}}`, "set"},
		{"writer", "Drain", `{}`, wholeCall},
		{"writer", "UpdateNodes", `{}`, wholeCall},
		{"writer", "Heartbeat", `{}`, wholeCall},

		{"node", "Apply", `{'nodes': [{'name': 'n1', 'cordoned': true}]}`, allowed},
		{"node", "Apply", `{'nodes': [{'name': 'n1'}, {'name': 'n2'}]}`, "nodes[1].name"},
		{"node", "Apply", `{'nodes': [{'name': 'n1', 'cordoned': false}]}`, "nodes[0].cordoned"},
		{"node", "Apply", `{'namespaces': [{}], 'profiles': [{}], 'groups': [{}], 'pods': [{}]}`, "namespaces[0] profiles[0] groups[0] pods[0]"},
		{"node", "Heartbeat", `{'nodes': ['n1', 'n2']}`, "nodes[1]"},
		{"node", "GetNode", `{'name': 'n1'}`, allowed},
		{"node", "GetNode", `{'name': 'n2'}`, "name"},
		{"node", "Watch", `{'node': 'n1'}`, allowed},
		{"node", "Watch", `{}`, "node"},
		{"node", "ListPods", `{'node': 'n1', 'allNamespaces': true}`, allowed},
		{"node", "ListPods", `{'node': 'n2'}`, "node"},
		{"node", "ListNodes", `{}`, wholeCall},
		{"node", "Delete", `{'nodes': ['n1']}`, wholeCall},
		{"node", "UpdateNodes", `{'nodes': ['n1']}`, wholeCall},
		{"node", "Place", `{}`, wholeCall},

		{"reader", "Logs", `{}`, wholeCall},
		{"reader", "OfferLogs", `{}`, wholeCall},
		{"writer", "Logs", `{'namespace': 'a', 'node': 'n1'}`, allowed},
		{"writer", "Logs", `{'node': 'n1'}`, "namespace"},
		{"writer", "OfferLogs", `{'node': 'n1'}`, wholeCall},
		{"writer", "SendLogs", `{'node': 'n1'}`, wholeCall},
		{"node", "Logs", `{'node': 'n1'}`, wholeCall},
		{"node", "OfferLogs", `{'node': 'n1'}`, allowed},
		{"node", "OfferLogs", `{'node': 'n2'}`, "node"},
		{"node", "SendLogs", `{'node': 'n1'}`, allowed},
		{"node", "SendLogs", `{'node': 'n2'}`, "node"},
	} {
		method := "/schedd.v1.SchedulerService/" + c.call
		got := allowed
		if err := callers[c.caller].CheckRequest(method, newRequest(t, all[method], c.request)); err != nil {
			refusal, _ := apierror.Decode(err)
			if refusal.Reason != v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED {
				t.Errorf("%v: the reason is %v", c, refusal.Reason)
			}
			var fields []string
			for _, v := range refusal.Violations {
				fields = append(fields, v.Field)
			}
			if got = strings.Join(fields, " "); got == "" {
				got = wholeCall
			}
		}
		if got != c.denied {
			t.Errorf("%s calls %s with %s: denied %q, want %q", c.caller, c.call, c.request, got, c.denied)
		}
	}
}

func TestANodeSeesOnlyItsOwnPods(t *testing.T) {
	for node, want := range map[string]bool{"n1": true, "n2": false, "": false} {
		err := callers["node"].CheckResponse(&v1.GetPodResponse{Pod: &v1.Pod{Node: "n1", Status: &v1.PodStatus{Node: node}}})
		if (err == nil) != want {
			t.Errorf("a pod on %q: %v", node, err)
		}
		// schedctl logs reads the pod first, so this is what it shows.
		if err != nil && !strings.Contains(err.Error(), "no logs") {
			t.Errorf("the refusal for a pod on %q suggests that a node may read some logs: %v", node, err)
		}
	}
}

func TestRequestIDsOfCallersNeverMeet(t *testing.T) {
	scoped := func(id Identity, requestID string) string {
		request := &v1.PlaceRequest{RequestId: requestID}
		id.ScopeRequestID(request)
		return request.RequestId
	}
	ci := callers["writer"]
	ids := []string{
		scoped(ci, "x"), scoped(ci, "y"), scoped(callers["admin"], "x"),
		scoped(Identity{Role: Writer, Name: "other"}, "x"), scoped(Identity{Role: Node, Name: ci.Name}, "x"),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
		t.Errorf("some of %q are the same", ids)
	}
	if got := scoped(Identity{Role: Writer, Name: ci.Name, Namespaces: []string{"c"}}, "x"); got != ids[0] {
		t.Errorf("with a new certificate the id is %q, and it was %q", got, ids[0])
	}
	if none, long := scoped(ci, ""), scoped(ci, strings.Repeat("x", 200)); none != "" || len(long) != 200 {
		t.Errorf("no id became %q, and one of 200 bytes %q", none, long)
	}
}

func TestParse(t *testing.T) {
	for _, id := range []Identity{callers["writer"], callers["member"], {Role: Node, Name: "agent@host:1"}} {
		if got, err := Parse(id.URI().String()); err != nil || !reflect.DeepEqual(got, id) {
			t.Errorf("%v came back as %v, %v", id.URI(), got, err)
		}
	}
	for _, text := range []string{
		"", "admin", "spiffe://admin/x", "schedd://admin", "schedd://admin/", "schedd://root/x", "schedd://admin/x/y",
		"schedd://admin/x?namespaces=a", "schedd://admin/x?until=friday", "schedd://admin/x#y", "schedd://x@admin/y",
		"schedd://writer/x", "schedd://writer/x?namespaces=", "schedd://writer/x?namespaces=a,", "schedd://writer/x?namespaces=*",
		"schedd://writer/x?namespaces=a&more=b",
	} {
		if id, err := Parse(text); err == nil {
			t.Errorf("%q is read as %v", text, id)
		}
	}
}
