package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// TestScripts runs the stories in testdata; -rewrite updates their outputs. A
// script has these commands, and every index is checked after each:
//
//	nodes                 a node on each line: NAME, then label=value, resource:amount or taint:Effect
//	apply                 a native manifest
//	place [count=N] [no-queue] [dry-run]
//	                      a manifest of pods; with count, each is repeated as NAME-0 upward
//	release NAME...
//	explain NAME
//	call METHOD           any request, as JSON
//	pods                  where every pod is
//	tally by=KEY [of=SEL] pods for each value of a node label
//	fail-over             the follower takes over
//
// After a write come its answers, then whatever it did to other pods.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		c := newCluster(t)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s := &script{cluster: c, t: t, TestData: d}
			s.run()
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
		s.send(&v1.ApplyRequest{Namespaces: b.Namespaces, Profiles: b.Profiles, Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods})
	case "place":
		s.send(&v1.PlaceRequest{Pods: s.replicas(), NoQueue: s.HasArg("no-queue"), DryRun: s.HasArg("dry-run")})
	case "release":
		s.send(&v1.ReleaseRequest{Pods: s.namedPods()})
	case "explain":
		s.send(&v1.ExplainRequest{Stored: s.namedPods()})
	case "call":
		s.send(s.request())
	case "pods":
		for _, p := range worldOf(s.leader).Pods {
			s.printPod(p)
		}
	case "tally":
		s.tally()
	case "fail-over":
		s.failOver()
	default:
		s.t.Fatalf("unknown command %q", s.Cmd)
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

func (s *script) send(request proto.Message) {
	before := worldOf(s.leader)
	response, err := s.try(request)
	var refusal *apierror.Error
	if errors.As(err, &refusal) {
		s.printf("%s: %s", refusal.Code, refusal.Message)
		for _, v := range refusal.Violations[min(1, len(refusal.Violations)):] {
			s.printf("  %s: %s", v.Field, v.Description)
		}
		return
	} else if err != nil {
		s.t.Fatal(err)
	}

	answered := map[string]bool{}
	if r, ok := response.(podAnswers); ok {
		for _, p := range r.GetPods() {
			s.printPod(p)
			answered[p.GetName()] = true
		}
	}
	if r, ok := response.(*v1.ExplainResponse); ok {
		s.printExplanation(r.GetExplanations()[0])
	}
	if r, ok := response.(interface{ GetWarnings() []*v1.Warning }); ok {
		for _, w := range r.GetWarnings() {
			s.printf("warning: %s", strings.TrimPrefix(w.GetField()+": "+w.GetMessage(), ": "))
		}
	}
	after := worldOf(s.leader)
	for _, p := range before.Pods {
		if after.Pod(p.GetNamespace(), p.GetName()) == nil {
			s.printf("%s is gone", p.GetName())
		}
	}
	for _, p := range after.Pods {
		old := before.Pod(p.GetNamespace(), p.GetName())
		if !answered[p.GetName()] && (old == nil || old.GetStatus().GetNode() != p.GetStatus().GetNode()) {
			s.printPod(p)
		}
	}
}

func (s *script) printPod(p *v1.Pod) {
	name := qualified(p.GetNamespace(), p.GetName())
	if p.GetStatus().GetExisted() {
		name += " (existed)"
	}
	if isPending(p) {
		s.printf("%s waits: %s", name, p.GetStatus().GetReason())
	} else {
		s.printf("%s -> %s", name, p.GetStatus().GetNode())
	}
}

func (s *script) printExplanation(e *v1.Explanation) {
	for i, c := range e.GetCauses() {
		s.printf("cause %d: %s; %s %q; first on %d, alone on %d", i, c.GetRule(), c.GetOwner(), c.GetField(), c.GetNodes(), c.GetSoleNodes())
	}
	for _, v := range e.GetVerdicts() {
		if v.GetRank() == 0 {
			s.printf("%s: refused by %v", v.GetNode(), v.GetCauses())
		} else {
			s.printf("%s: rank %d, points %d, excess %v, load %.2f", v.GetNode(), v.GetRank(), v.GetPoints(), v.GetExcess(), v.GetLoad())
		}
	}
}
