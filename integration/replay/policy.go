package main

import (
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A policy is a way to set a cluster up and to submit jobs. All else is left at its default.
type policy struct {
	name string
	// fair gives each user's namespace a weight, hold lets jobs hold room, and limits tells
	// the scheduler their time limits.
	fair, hold, limits bool
}

var policies = []policy{
	{name: "age"},
	{name: "hold", hold: true},
	{name: "backfill", hold: true, limits: true},
	{name: "fair", fair: true},
	{name: "fair-backfill", fair: true, hold: true, limits: true},
}

func nodeName(i int) string { return fmt.Sprintf("node-%06d", i) }

func namespace(j job) string { return fmt.Sprint("user", j.user) }

func podName(index, rank int) string { return fmt.Sprint("job", index, "-", rank) }

// setup returns the requests that make the cluster.
func (p policy) setup(m machine, jobs []job) []*v1.ApplyRequest {
	requests := []*v1.ApplyRequest{{Profiles: []*v1.Profile{{Name: "default", Strategy: v1.Profile_PACK, HoldRoom: proto.Bool(p.hold)}}}}
	for i, cpus := range m {
		requests = append(requests, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: nodeName(i), Capacity: map[string]string{"cpu": strconv.Itoa(cpus)}}}})
	}
	weighted := map[int64]bool{}
	for _, j := range jobs {
		if p.fair && !weighted[j.user] {
			weighted[j.user] = true
			requests = append(requests, &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: namespace(j), Weight: proto.Int32(1)}}})
		}
	}
	return requests
}

// submission returns the request for the job at an index of the log.
func (p policy) submission(index int, j job) *v1.PlaceRequest {
	spec := &v1.PodSpec{Requests: map[string]string{"cpu": strconv.Itoa(j.cpus)}}
	if p.limits && j.limit > 0 {
		spec.TimeLimit = durationpb.New(time.Duration(j.limit) * time.Second)
	}
	if j.nodes > 1 {
		spec.Labels = map[string]string{"job": strconv.Itoa(index)}
		spec.Conflicts = []*v1.Conflict{{Pods: "same(job)"}}
	}
	r := &v1.PlaceRequest{Together: j.nodes > 1}
	for rank := range j.nodes {
		r.Pods = append(r.Pods, &v1.Pod{Namespace: namespace(j), Name: podName(index, rank), Spec: spec})
	}
	return r
}
