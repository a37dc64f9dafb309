//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var workloads = []string{"basic", "conflict", "spread", "preferred", "mixed"}

// kubeQueue is how many pods to load for each second of -kube-time. Loading is
// slow, and if kube-scheduler runs out of pods its rate is still right.
const kubeQueue = 250

// kube gives both schedulers the rig's workloads: a cluster that holds some pods,
// and as many again to place.
func (b *bench) kube(ctx context.Context) error {
	nodes, pods := b.scaled(standardNodes), b.scaled(standardPods)
	var peer kubeResult
	for _, name := range workloads {
		b.log.Printf("kube: %s", name)
		workload := []string{"-name", name, "-nodes", fmt.Sprint(nodes), "-existing", fmt.Sprint(pods)}
		rates, err := b.placeWorkload(ctx, name, workload, pods)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		measure := fmt.Sprintf("Batched Place of %s pods, `%s`", count(pods), name)
		if b.peerDir == "" || len(rates) > 1 {
			b.compareSides(measure, rates, perSecond, target{atLeast: 1})
		}
		if b.peerDir == "" {
			continue
		}
		if peer, err = b.runKube(ctx, workload, pods); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		want := target{atLeast: 1000}
		if name == "basic" {
			want, b.kubeDecision = target{atLeast: 250}, peer.AlgorithmMeanMs/1000
		}
		b.compare(measure, perSecond(rates[0]), "kube-scheduler "+perSecond(peer.PodsPerSecond), rates[0]/peer.PodsPerSecond, want)
	}
	if b.peerDir != "" && b.kubeTime > 0 {
		b.notef("kube-scheduler %s was stopped after %v on each workload. That flatters it, since it slows down as the cluster fills.", peer.Version, b.kubeTime)
	} else if b.peerDir != "" {
		b.notef("kube-scheduler %s placed every pod.", peer.Version)
	}
	return nil
}

// kubeResult is part of what `rig bench` prints.
type kubeResult struct {
	Version                        string
	PodsPerSecond, AlgorithmMeanMs float64
}

func (b *bench) runKube(ctx context.Context, workload []string, pods int) (result kubeResult, err error) {
	if b.kubeTime > 0 {
		pods = min(pods, 1+int(b.kubeTime.Seconds()*kubeQueue))
	}
	out, err := output(ctx, b.program("rig"), slices.Concat([]string{"bench"}, workload,
		[]string{"-pods", fmt.Sprint(pods), "-bin", b.peerDir, "-stop-after", b.kubeTime.String(), "-timeout", "3h"})...)
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(out, &result)
}

// writeWorkload returns the paths of the rig's cluster and of its pods to place.
func (b *bench) writeWorkload(ctx context.Context, workload []string, pods int) (cluster, pending string, err error) {
	dir := filepath.Join(b.dir, "workload")
	_, err = output(ctx, b.program("rig"), slices.Concat([]string{"workload"}, workload, []string{"-pods", fmt.Sprint(pods), "-out", dir})...)
	return filepath.Join(dir, "cluster.json"), filepath.Join(dir, "pods.json"), err
}

// placeWorkload returns each side's pods per second, on a new cluster in each round.
func (b *bench) placeWorkload(ctx context.Context, name string, workload []string, pods int) ([]float64, error) {
	cluster, pending, err := b.writeWorkload(ctx, workload, pods)
	if err != nil {
		return nil, err
	}
	input, err := manifest.Load([]string{cluster, pending}, manifest.Options{})
	if err != nil {
		return nil, err
	}
	if err := checkImported(name, input.Pods); err != nil {
		return nil, err
	}
	return alternate(b, b.sides(), func(side build) (float64, error) {
		input := input
		if side != b.today() {
			input = untimed(input)
		}
		seconds, err := b.placeBundle(ctx, side, input)
		return float64(pods) / seconds, err
	})
}

// untimed returns the workload without the durations of its tolerations, which the last
// release would refuse. No node has a taint, so they change no decision.
func untimed(input *manifest.Bundle) *manifest.Bundle {
	plain, specs := *input, map[*v1.PodSpec]*v1.PodSpec{}
	plain.Pods = nil
	for _, pod := range input.Pods {
		if specs[pod.Spec] == nil {
			specs[pod.Spec] = proto.CloneOf(pod.Spec)
			for _, t := range specs[pod.Spec].Tolerations {
				t.Duration = nil
			}
		}
		pod = shallow.Copy(pod)
		pod.Spec, plain.Pods = specs[pod.Spec], append(plain.Pods, pod)
	}
	return &plain
}

// checkImported fails if the pods have lost their rules on the way from Kubernetes.
// schedd would have less to do than its peer, and the checker nothing to check.
func checkImported(workload string, pods []*v1.Pod) error {
	found := map[string]bool{}
	for _, pod := range pods {
		switch spec := pod.Spec; {
		case len(spec.Spreads) > 0 && !spec.Spreads[0].Soft:
			found["spread"] = true
		case len(spec.Conflicts) == 0:
			found["basic"] = true
		case spec.Conflicts[0].Weight == nil:
			found["conflict"] = true
		default:
			found["preferred"] = true
		}
	}
	// Apps of the mixed workload take the other four in turn, in each half of the pods.
	if workload == "mixed" && len(found) == min(4, len(pods)/2/appSize) || len(found) == 1 && found[workload] {
		return nil
	}
	return fmt.Errorf("its pods were imported with the rules of %v", slices.Sorted(maps.Keys(found)))
}

// placeBundle adopts the pods that are bound, and times placing the others.
func (b *bench) placeBundle(ctx context.Context, side build, input *manifest.Bundle) (float64, error) {
	c, err := b.startClusterOf(ctx, side, input.Nodes, 0)
	if err != nil {
		return 0, err
	}
	defer c.close()
	c.ledger = make(map[string]placement, len(input.Pods)) // or its growth would be timed
	if _, err := c.Apply(ctx, &v1.ApplyRequest{Profiles: input.Profiles}); err != nil {
		return 0, err
	}
	placeThose := func(adopted bool) (float64, error) {
		pods := slices.DeleteFunc(slices.Clone(input.Pods), func(p *v1.Pod) bool { return p.Adopt != adopted })
		return timed(func() error {
			return inBatches(ctx, len(pods), func(ctx context.Context, from, to int) error {
				_, err := c.place(ctx, pods[from:to])
				return err
			})
		})
	}
	if _, err := placeThose(true); err != nil {
		return 0, err
	}
	seconds, err := placeThose(false)
	if err != nil {
		return 0, err
	}
	return seconds, c.verify(ctx, 0)
}
