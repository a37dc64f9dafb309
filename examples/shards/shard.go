package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	namespace = "shards"
	primary   = "primary"
	secondary = "secondary"
)

// A shard is a view of one shard, good for one step.
type shard struct {
	client   *client.Client
	name     string
	replicas []*v1.Pod
	usable   map[string]bool // by host
}

// spec is a replica's. The cluster enforces its rules, so the controller never
// counts racks or primaries.
func (s *shard) spec(role string) *v1.PodSpec {
	return &v1.PodSpec{
		Labels:    map[string]string{"shard": s.name, "role": role},
		Conflicts: []*v1.Conflict{{Pods: "same(shard)", Per: []string{"rack"}}},
		Limits:    []*v1.Limit{{Pods: "role=primary", Max: new(int32(10))}},
	}
}

// step does the most urgent thing that the shard needs, if any.
func (s *shard) step(ctx context.Context) error {
	// A copy names its source for as long as both exist, and so the move is unfinished.
	for _, r := range s.replicas {
		if old := s.find(func(p *v1.Pod) bool { return p.Status.Uid == r.Status.Replaces.GetUid() }); old != nil {
			return s.finishMove(ctx, old, r)
		}
	}

	head := s.find(func(p *v1.Pod) bool { return role(p) == primary })
	switch {
	case len(s.replicas) == 0:
		return s.add(ctx, primary)
	case head == nil: // somebody released it, and a new primary would be empty
		_, err := s.failOver(ctx, nil)
		return err
	case len(s.replicas) < 3:
		return s.add(ctx, secondary)
	case !s.usable[host(head)]:
		if done, err := s.failOver(ctx, head); done || err != nil {
			return err
		}
	}

	for _, r := range s.replicas {
		if host(r) != "" && !s.usable[host(r)] {
			if started, err := s.startMove(ctx, r); started || err != nil {
				return err
			}
		}
	}
	return nil
}

// add places a new replica. If there is no room, it waits in the cluster's queue.
func (s *shard) add(ctx context.Context, role string) error {
	_, err := s.client.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{s.newReplica(role)}})
	return err
}

// failOver makes a secondary the primary, in place of any head. That is one step, so
// there are never two primaries, or none.
func (s *shard) failOver(ctx context.Context, head *v1.Pod) (done bool, err error) {
	for _, heir := range s.replicas {
		if !s.usable[host(heir)] {
			continue
		}
		updates := []*v1.UpdatePodsRequest_Update{{Pod: ref(heir), Spec: s.spec(primary)}}
		if head != nil {
			updates = append(updates, &v1.UpdatePodsRequest_Update{Pod: ref(head), Spec: s.spec(secondary)})
		}
		_, err := s.client.UpdatePods(ctx, &v1.UpdatePodsRequest{Updates: updates})
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Reason == v1.ErrorReason_ERROR_REASON_WOULD_BREAK {
			continue // that host has its ten primaries
		}
		if err != nil {
			return false, err
		}
		log.Printf("%s: failed over from %s to %s", s.name, cmp.Or(host(head), "nowhere"), host(heir))
		return true, nil
	}
	return false, nil
}

// startMove finds a place for a copy of old. Keep leaves old where it is, and lets
// the two share a rack.
func (s *shard) startMove(ctx context.Context, old *v1.Pod) (started bool, err error) {
	replica := s.newReplica(role(old))
	placed, err := s.client.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{replica}, Replaces: ref(old), Keep: true, NoQueue: true})
	if err != nil {
		return false, err
	}
	if reason := placed.Pods[0].Status.Reason; reason != "" {
		log.Printf("%s: cannot leave %s: %s", s.name, host(old), reason)
		return false, nil
	}
	return true, nil
}

// finishMove copies the data, and only then gives up the old place. If the new host
// was lost meanwhile, it gives up the copy instead.
func (s *shard) finishMove(ctx context.Context, old, replica *v1.Pod) error {
	log.Printf("%s: moving from %s to %s", s.name, host(old), host(replica))
	time.Sleep(*copyTime) // a real controller has the new host copy, and tends other shards meanwhile
	now, err := s.client.GetPod(ctx, &v1.GetPodRequest{Namespace: namespace, Name: replica.Name})
	if err != nil {
		return err
	}
	spare := old
	if now.Pod.Status.NodeLost || host(now.Pod) != host(replica) || host(replica) == "" {
		spare = replica
	}
	_, err = s.client.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{ref(spare)}})
	return err
}

// newReplica returns a pod with the first name that is free.
func (s *shard) newReplica(role string) *v1.Pod {
	for i := 0; ; i++ {
		name := fmt.Sprint(s.name, "-", i)
		if s.find(func(p *v1.Pod) bool { return p.Name == name }) == nil {
			return &v1.Pod{Namespace: namespace, Name: name, Spec: s.spec(role)}
		}
	}
}

func (s *shard) find(match func(*v1.Pod) bool) *v1.Pod {
	if i := slices.IndexFunc(s.replicas, match); i >= 0 {
		return s.replicas[i]
	}
	return nil
}

func role(p *v1.Pod) string { return p.Spec.Labels["role"] }
func host(p *v1.Pod) string { return p.GetStatus().GetNode() }

// ref names this very pod, and not a later one with its name.
func ref(p *v1.Pod) *v1.PodRef {
	return &v1.PodRef{Namespace: p.Namespace, Name: p.Name, Uid: p.Status.Uid}
}
