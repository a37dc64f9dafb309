//go:build unix

package kube_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// preemptionCounts says how much was compared, and with what outcome.
type preemptionCounts struct {
	// Pairs of a probe and a node that refuses it.
	Opened, Closed int
	// Of the closed, those that schedd opens by sparing a pod that the probe has an affinity to.
	Spared int
	// Probes that fit nowhere.
	Found, NotFound int
	// Of those not found, the ones that schedd places by sparing, or by evicting on another node.
	FoundBySparing, FoundAcrossNodes int
}

// A trial compares preemption in one world, which the cluster holds.
type trial struct {
	t *testing.T
	cluster
	nodes  []string
	bound  []*v1.Pod
	counts *preemptionCounts
}

// An outcome is what a dry run did for a pod. It has no node if the pod waits.
type outcome struct {
	node string
	// The number of victims, how many were on other nodes, and their top priority.
	victims, elsewhere int
	topPriority        int32
}

func comparePreemption(t *testing.T, c cluster, w world, bound []*v1.Pod, counts *preemptionCounts) {
	var converted v1.ApplyRequest
	c.schedctl(t, "convert", &converted, w.probeManifests(t)...)
	if got := len(converted.GetPods()); got != len(w.Probes) {
		t.Fatalf("%d pods for %d probes", got, len(w.Probes))
	}
	tr := trial{t: t, cluster: c, bound: bound, counts: counts}
	for _, object := range w.objects(t, "Node") {
		tr.nodes = append(tr.nodes, headerOf(t, object).Metadata.Name)
	}
	for i, pod := range converted.GetPods() {
		if p := w.Probes[i]; p.usable() {
			tr.compareProbe(p, pod)
		}
	}
}

func (tr trial) compareProbe(p probe, pod *v1.Pod) {
	refusing := slices.DeleteFunc(slices.Clone(tr.nodes), func(node string) bool { return slices.Contains(p.Feasible, node) })
	var questions []*v1.Pod
	for _, node := range refusing {
		questions = append(questions, tr.confined(pod, node))
	}
	outcomes := tr.placeEach(append(questions, pod))

	opened := map[string]int32{} // what schedd opens on its own terms, with the victims' top priority
	for i, node := range refusing {
		got := outcomes[i]
		opens := got.node != ""
		if opens {
			opened[node] = got.topPriority
		}
		// kube-scheduler takes away every lower pod before it looks, and so gives up on a node
		// where one of them is what an affinity needs. No other rule gets harder as pods go.
		if got.victims > 0 && len(pod.GetSpec().GetAffinities()) > 0 && !tr.admitsWithoutLowerPods(pod, node) {
			opens = false
			tr.counts.Spared++
		}
		switch top, want := p.Candidates[node]; {
		case opens != want || opens && got.topPriority != top:
			tr.t.Errorf("%s on %s %v\nschedd:         %t, %+v\nkube-scheduler: %t, top priority %d\npod: %s",
				pod.GetName(), node, p.Tags, opens, got, want, top, p.Pod)
		case opens:
			tr.counts.Opened++
		default:
			tr.counts.Closed++
		}
	}
	tr.compareUnconfined(p, pod.GetName(), outcomes[len(refusing)], opened)
}

// compareUnconfined judges the outcome for the pod just as it was imported. schedd must do at least
// as well as on the best single node, and may do better only by evicting on other nodes.
func (tr trial) compareUnconfined(p probe, name string, got outcome, opened map[string]int32) {
	top, confirmed := opened[got.node]
	var ok bool
	switch {
	case len(p.Feasible) > 0:
		ok = got.victims == 0 && slices.Contains(p.Feasible, got.node)
	case got.node == "":
		ok = len(opened) == 0
	default:
		ok = got.elsewhere > 0 || confirmed && got.topPriority == top
		for _, other := range opened {
			ok = ok && got.topPriority <= other
		}
	}
	switch {
	case !ok:
		tr.t.Errorf("%s %v\nschedd:         %+v\nkube-scheduler: feasible %v, candidates %v\npod: %s",
			name, p.Tags, got, p.Feasible, p.Candidates, p.Pod)
	case len(p.Feasible) > 0:
	case len(p.Candidates) > 0:
		tr.counts.Found++
	default:
		tr.counts.NotFound++
		if len(opened) > 0 {
			tr.counts.FoundBySparing++
		} else if got.node != "" {
			tr.counts.FoundAcrossNodes++
		}
	}
}

// confined returns the pod pinned to a node and with no victims but the pods there, which
// is the question that kube-scheduler asks. It is left to schedd to heed their priorities.
func (tr trial) confined(pod *v1.Pod, node string) *v1.Pod {
	pod = proto.CloneOf(pod)
	pod.Node = node
	if pod.GetSpec().GetPreempt() {
		var names []string
		for _, other := range tr.podsOn(node) {
			names = append(names, other.GetName())
		}
		pod.Spec.Victims = ".namespace,.name in (" + strings.Join(names, ",") + ")"
	}
	return pod
}

func (tr trial) podsOn(node string) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(tr.bound), func(pod *v1.Pod) bool { return pod.GetStatus().GetNode() != node })
}

// placeEach makes a dry run for each pod, all at once.
func (tr trial) placeEach(pods []*v1.Pod) []outcome {
	ctx := harness.Context(tr.t)
	outcomes, errs := make([]outcome, len(pods)), make([]error, len(pods))
	var wg sync.WaitGroup
	for i, pod := range pods {
		wg.Go(func() {
			placed, err := tr.client.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{pod}, DryRun: true})
			if errs[i] = err; err == nil {
				outcomes[i] = tr.outcomeOf(placed)
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		tr.t.Fatalf("place %s: %v", pods[0].GetName(), err)
	}
	return outcomes
}

func (tr trial) outcomeOf(placed *v1.PlaceResponse) outcome {
	pod := placed.GetPods()[0]
	got := outcome{node: pod.GetStatus().GetNode(), topPriority: math.MinInt32}
	for _, eviction := range placed.GetEvictions() {
		// A victim may go on to evict others.
		if eviction.GetEvictedFor().GetName() != pod.GetName() {
			continue
		}
		move := eviction.GetMove()
		victim := tr.bound[slices.IndexFunc(tr.bound, func(pod *v1.Pod) bool { return pod.GetName() == move.GetName() })]
		got.victims++
		got.topPriority = max(got.topPriority, victim.GetSpec().GetPriority())
		if move.GetFrom() != got.node {
			got.elsewhere++
		}
	}
	return got
}

// admitsWithoutLowerPods releases the node's pods of lower priority, asks, and puts them back.
func (tr trial) admitsWithoutLowerPods(pod *v1.Pod, node string) bool {
	release, restore := &v1.ReleaseRequest{}, &v1.PlaceRequest{}
	for _, other := range tr.podsOn(node) {
		if other.GetSpec().GetPriority() < pod.GetSpec().GetPriority() {
			namespace, name := other.GetNamespace(), other.GetName()
			release.Pods = append(release.Pods, &v1.PodRef{Namespace: namespace, Name: name})
			restore.Pods = append(restore.Pods, &v1.Pod{Namespace: namespace, Name: name, Spec: other.GetSpec(), Own: other.GetOwn(), Node: node, Adopt: true})
		}
	}
	ctx := harness.Context(tr.t)
	if _, err := tr.client.Release(ctx, release); err != nil {
		tr.t.Fatal(err)
	}
	explained, err := tr.client.Explain(ctx, &v1.ExplainRequest{Pods: []*v1.Pod{pod}})
	if err != nil {
		tr.t.Fatal(err)
	}
	if _, err := tr.client.Place(ctx, restore); err != nil {
		tr.t.Fatal(err)
	}
	return slices.Contains(explained.GetExplanations()[0].GetFeasibleNodes(), node)
}
