package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/placement/explain"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// TestScripts runs the stories in testdata; -rewrite updates their outputs. A
// script has these commands, and every index is checked after each:
//
//	nodes [ttl=D]         a node on each line: NAME, then label=value, resource:amount or taint:Effect
//	apply [force]         a native manifest
//	place [count=N] [no-queue] [dry-run] [together] [replaces=POD [keep]]
//	                      a manifest of pods; with count, each is repeated as NAME-0 upward
//	release NAME...
//	scale GROUP to=N
//	wait for=D [beat=(NODE,...)] [renew=(POD,...)]
//	                      time passes, with heartbeats and renewals every second
//	explain NAME
//	audit
//	rebalance [max-moves=N] [by=RESOURCE] [force] [apply]
//	drain NODE [force] [keep] [ignore-budgets] [dry-run]
//	report [node=N]       a report on each line: POD STATE [GENERATION] [: MESSAGE]. The state may be
//	                      failing. With no lines, every placed pod is ready
//	tasks                 every task
//	simulate [fail=SEL] [force]
//	                      a manifest of changes; nodes whose names start with new- are templates
//	call METHOD           any request, as JSON
//	get pod|node|group NAME
//	                      one object as the API shows it
//	pods                  where every pod is
//	queue                 the pods that wait, by their place in line, with what they hold
//	namespaces            what each uses
//	groups                the status of every group
//	watch [node=N] [selector=SEL]
//	                      from here on, print what this watch sees
//	tally by=KEY [of=SEL] pods for each value of a node label
//	fail-over             the follower takes over
//	restored              the cluster is paused, as after a restore
//
// After a write come its answers, then whatever it did to other pods and to
// nodes, unless it has the argument brief. With as=NAMESPACE, the caller may read only
// that namespace.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		c := newCluster(t)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s := &script{cluster: c, t: t, TestData: d}
			if c.audience = nil; s.HasArg("as") {
				c.audience = explain.Audience{s.arg("as")}
			}
			s.run()
			s.printEvents()
			c.check()
			if s.out.Len() == 0 {
				return "ok"
			}
			return s.out.String()
		})
	})
}

type script struct {
	*cluster
	*datadriven.TestData
	t   *testing.T
	out strings.Builder
}

func (s *script) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *script) run() {
	switch s.Cmd {
	case "nodes":
		s.send(&v1.ApplyRequest{Nodes: s.nodes()})
	case "apply":
		b := s.manifest()
		s.send(&v1.ApplyRequest{Namespaces: b.Namespaces, Profiles: b.Profiles, Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods, Force: s.HasArg("force")})
	case "place":
		r := &v1.PlaceRequest{Pods: s.replicas(), NoQueue: s.HasArg("no-queue"), DryRun: s.HasArg("dry-run"), Keep: s.HasArg("keep")}
		r.Together = s.HasArg("together")
		if old := s.arg("replaces"); old != "" {
			r.Replaces = &v1.PodRef{Name: old}
		}
		s.send(r)
	case "scale":
		var replicas int
		s.ScanArgs(s.t, "to", &replicas)
		s.send(&v1.ScaleRequest{Group: &v1.GroupRef{Name: s.CmdArgs[0].Key}, Replicas: proto.Int32(int32(replicas))})
	case "wait":
		s.passTime()
	case "queue":
		s.printQueue()
	case "namespaces":
		s.printNamespaces()
	case "groups":
		for _, g := range must[*v1.ListGroupsResponse](s.cluster, &v1.ListGroupsRequest{}).GetGroups() {
			s.printGroup(g)
		}
	case "watch":
		var err error
		if s.watch, err = PrepareWatch(&v1.WatchRequest{Node: s.arg("node"), Selector: s.arg("selector")}, s.audience); err != nil {
			s.t.Fatal(err)
		}
		objects, err := s.watch.Current(s.leader)
		if err != nil {
			s.t.Fatal(err)
		}
		for _, object := range objects {
			s.events = append(s.events, s.watch.EventOf(object, s.leader.Revision()))
		}
	case "release":
		s.send(&v1.ReleaseRequest{Pods: s.namedPods()})
	case "explain":
		s.send(&v1.ExplainRequest{Stored: s.namedPods()})
	case "audit":
		s.send(&v1.AuditRequest{})
	case "rebalance":
		s.rebalance()
	case "drain":
		s.send(&v1.DrainRequest{Nodes: []string{s.CmdArgs[0].Key}, Force: s.HasArg("force"), DryRun: s.HasArg("dry-run"),
			Keep: s.HasArg("keep"), IgnoreBudgets: s.HasArg("ignore-budgets")})
	case "report":
		s.report()
	case "tasks":
		for _, t := range must[*v1.ListTasksResponse](s.cluster, &v1.ListTasksRequest{AllNamespaces: true}).GetTasks() {
			s.printTask(t)
		}
	case "simulate":
		s.simulate()
	case "call":
		s.send(s.request())
	case "pods":
		for _, p := range must[*v1.ListPodsResponse](s.cluster, &v1.ListPodsRequest{AllNamespaces: s.audience == nil}).GetPods() {
			s.printPod(p)
		}
	case "get":
		s.get()
	case "tally":
		s.tally()
	case "fail-over":
		s.failOver()
	case "restored":
		b := s.begin()
		b.loop.Tx.PutControl(&storagev1.Control{Paused: true, Restored: true})
		b.loop.Seal()
		s.commit(b.Finish())
	default:
		s.t.Fatalf("unknown command %q", s.Cmd)
	}
}

func (s *script) arg(key string) (value string) {
	s.MaybeScanArgs(s.t, key, &value)
	return value
}

func (s *script) duration(key string) time.Duration {
	d, err := time.ParseDuration(s.arg(key))
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func (s *script) passTime() {
	before := worldOf(s.leader)
	s.drain()
	beat, _ := s.Arg("beat")
	renew, _ := s.Arg("renew")
	for range s.duration("for") / time.Second {
		if beat.Vals != nil {
			must[*v1.HeartbeatResponse](s.cluster, &v1.HeartbeatRequest{Nodes: beat.Vals})
		}
		for _, name := range renew.Vals {
			must[*v1.RenewResponse](s.cluster, &v1.RenewRequest{Pods: []*v1.PodRef{{Name: name}}})
		}
		s.wait(time.Second)
	}
	s.printEffects(before, nil)
	for _, alarm := range Alarms(s.leader.Control()) {
		s.printf("alarm: %s", alarm.GetKind())
	}
}

func (s *script) nodes() (nodes []*v1.Node) {
	for line := range strings.Lines(s.Input) {
		words := strings.Fields(line)
		n := &v1.Node{Name: words[0], Labels: map[string]string{}, Capacity: map[string]string{}}
		for _, word := range words[1:] {
			if key, value, isLabel := strings.Cut(word, "="); isLabel {
				n.Labels[key] = value
			} else if key, value, _ := strings.Cut(word, ":"); v1.Taint_Effect_value[value] != 0 {
				n.Taints = append(n.Taints, &v1.Taint{Key: key, Effect: v1.Taint_Effect(v1.Taint_Effect_value[value])})
			} else {
				n.Capacity[key] = value
			}
		}
		if s.HasArg("ttl") {
			n.Ttl = durationpb.New(s.duration("ttl"))
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (s *script) manifest() *manifest.Bundle {
	b, err := manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(s.Input)})
	if err != nil {
		s.t.Fatal(err)
	}
	return b
}

func (s *script) report() {
	r := &v1.ReportRequest{Node: s.arg("node")}
	for line := range strings.Lines(s.Input) {
		line, message, _ := strings.Cut(strings.TrimSpace(line), ": ")
		words := append(strings.Fields(line), "0")
		generation, _ := strconv.ParseUint(words[2], 10, 64)
		state := v1.Task_State(v1.Task_State_value["STATE_"+strings.ToUpper(words[1])])
		failing := words[1] == "failing"
		if failing {
			state = v1.Task_STATE_UNREADY
		}
		r.Reports = append(r.Reports, &v1.Report{Name: words[0], State: state, Generation: generation, Failing: failing, Message: message})
	}
	for p := range s.leader.Pods.From("", "") {
		if s.Input == "" && p.Node != "" {
			r.Reports = append(r.Reports, &v1.Report{Namespace: p.Namespace, Name: p.Name, State: v1.Task_STATE_READY})
		}
	}
	s.send(r)
}

func (s *script) rebalance() {
	var most int
	s.MaybeScanArgs(s.t, "max-moves", &most)
	r := &v1.RebalanceRequest{MaxMoves: int32(most), By: s.arg("by"), Force: s.HasArg("force")}
	if s.HasArg("apply") {
		s.send(&v1.MovePodsRequest{Moves: must[*v1.RebalanceResponse](s.cluster, r).GetMoves(), Force: r.GetForce(), OnlyGains: true})
	} else {
		s.send(r)
	}
}

func (s *script) simulate() {
	r := &v1.SimulateRequest{Fail: s.arg("fail"), Force: s.HasArg("force")}
	if s.Input != "" {
		b := s.manifest()
		r.Profiles, r.Groups, r.Pods = b.Profiles, b.Groups, b.Pods
		for _, n := range b.Nodes {
			if strings.HasPrefix(n.GetName(), "new-") {
				r.NodeTemplates = append(r.NodeTemplates, n)
			} else {
				r.Nodes = append(r.Nodes, n)
			}
		}
	}
	s.send(r)
}

func (s *script) replicas() (pods []*v1.Pod) {
	var count int
	if !s.MaybeScanArgs(s.t, "count", &count) {
		return s.manifest().Pods
	}
	for _, p := range s.manifest().Pods {
		for i := range count {
			pods = append(pods, &v1.Pod{Namespace: p.GetNamespace(), Name: fmt.Sprintf("%s-%d", p.GetName(), i), Spec: p.GetSpec()})
		}
	}
	return pods
}

func (s *script) namedPods() (refs []*v1.PodRef) {
	for _, arg := range s.CmdArgs {
		refs = append(refs, &v1.PodRef{Name: arg.Key})
	}
	return refs
}

func (s *script) request() proto.Message {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("schedd.v1." + s.CmdArgs[0].Key + "Request"))
	if err != nil {
		s.t.Fatal(err)
	}
	request := kind.New().Interface()
	if err := protojson.Unmarshal([]byte(s.Input), request); err != nil {
		s.t.Fatal(err)
	}
	return request
}

func (s *script) get() {
	var object proto.Message
	switch name := s.CmdArgs[1].Key; s.CmdArgs[0].Key {
	case "pod":
		object = must[*v1.GetPodResponse](s.cluster, &v1.GetPodRequest{Name: name}).GetPod()
	case "node":
		object = must[*v1.GetNodeResponse](s.cluster, &v1.GetNodeRequest{Name: name}).GetNode()
	default:
		object = must[*v1.GetGroupResponse](s.cluster, &v1.GetGroupRequest{Name: name}).GetGroup()
	}
	var line bytes.Buffer
	if err := json.Compact(&line, []byte(protojson.Format(object))); err != nil {
		s.t.Fatal(err)
	}
	s.printf("%s", line.String())
}

func (s *script) tally() {
	var key, pods string
	s.ScanArgs(s.t, "by", &key)
	s.MaybeScanArgs(s.t, "of", &pods)
	world, counts := worldOf(s.leader), map[string]int{}
	value := func(n *v1.Node) string {
		if key == "node" {
			return n.GetName()
		}
		return n.GetLabels()[key]
	}
	for _, n := range world.Nodes {
		counts[value(n)] = 0
	}
	for _, p := range must[*v1.ListPodsResponse](s.cluster, &v1.ListPodsRequest{Selector: pods}).GetPods() {
		if isPending(p) {
			counts["~pending"]++
		} else {
			counts[value(world.Node(p.GetStatus().GetNode()))]++
		}
	}
	s.printf("%s", strings.NewReplacer("map[", "", "]", "", "~", "").Replace(fmt.Sprint(counts)))
}
