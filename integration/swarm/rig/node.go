package main

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/moby/swarmkit/v2/api"
	"github.com/moby/swarmkit/v2/api/genericresource"
)

const (
	core = 1_000_000_000 // in SwarmKit's nano-CPUs
	mib  = 1 << 20
)

// A label is one that nodes may have. Constraints ignore the case of its values, and
// preferences do not.
type label struct {
	engine bool
	key    string
	values []string
}

var labels = []label{
	{false, "zone", []string{"a", "a", "b", "b", "c", "A"}},
	{false, "rack", []string{"1", "2", "3"}},
	{false, "disk", []string{"ssd", "SSD", "hdd", "nvme (gen.4)", ""}},
	{false, "Disk", []string{"ssd", "hdd"}},
	{true, "zone", []string{"a", "b"}},
	{true, "com.example.os", []string{"Ubuntu 24.04", "ubuntu 24x04", "Debian"}},
}

func (l label) descriptor() string {
	if l.engine {
		return "engine.labels." + l.key
	}
	return "node.labels." + l.key
}

// on returns the set of a node's labels that the label belongs to.
func (l label) on(n *api.Node) map[string]string {
	if l.engine {
		return n.Description.Engine.Labels
	}
	return n.Spec.Annotations.Labels
}

func (d dice) nodes() []*api.Node {
	labelled := pick(d, 100, 100, 85, 60)
	nodes := make([]*api.Node, d.between(2, 14))
	for i := range nodes {
		nodes[i] = d.node(i)
		for _, l := range labels {
			if d.chance(labelled) {
				l.on(nodes[i])[l.key] = pick(d, l.values...)
			}
		}
	}
	return nodes
}

func (d dice) node(number int) *api.Node {
	resources := &api.Resources{NanoCPUs: pick[int64](d, 1, 2, 4, 8) * core, MemoryBytes: pick[int64](d, 1000, 2048, 4096, 16384) * mib}
	if d.chance(35) {
		resources.Generic = append(resources.Generic, genericresource.NewDiscrete("licence", int64(d.between(1, 5))))
	}
	if d.chance(35) {
		resources.Generic = append(resources.Generic, genericresource.NewSet("GPU", []string{"w", "x", "y", "z"}[:d.between(1, 4)]...)...)
	}
	address := fmt.Sprintf("10.0.%d.%d", d.IntN(3), 1+number*18)
	if d.chance(10) {
		address = fmt.Sprintf("fd00::a%x", number)
	}
	return &api.Node{
		ID:   fmt.Sprintf("id%02d", number),
		Role: pick(d, api.NodeRoleManager, api.NodeRoleWorker, api.NodeRoleWorker),
		Spec: api.NodeSpec{Annotations: api.Annotations{Labels: map[string]string{}}},
		Description: &api.NodeDescription{
			Hostname:  pick(d, "n", "n", "Host-", "db.") + strconv.Itoa(number),
			Platform:  &api.Platform{OS: pick(d, "linux", "linux", "linux", "windows"), Architecture: pick(d, "x86_64", "x86_64", "aarch64")},
			Engine:    &api.EngineDescription{Labels: map[string]string{}},
			Resources: resources,
		},
		Status: api.NodeStatus{State: api.NodeStatus_READY, Addr: address},
	}
}

// A nativeNode is a node in schedd's own format.
type nativeNode struct {
	Kind     string            `json:"kind"`
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels"`
	Capacity map[string]string `json:"capacity"`
	Cordoned bool              `json:"cordoned,omitempty"`
	Status   struct {
		Lost bool `json:"lost"`
	} `json:"status,omitzero"`
}

// describe gives a node as docs/swarm.md says to.
func describe(n *api.Node) nativeNode {
	about := n.Description
	out := nativeNode{
		Kind: "Node", Name: about.Hostname, Cordoned: n.Spec.Availability != api.NodeAvailabilityActive,
		Labels: map[string]string{
			"node.id": n.ID, "node.ip": n.Status.Addr, "node.role": strings.ToLower(n.Role.String()),
			"node.platform.os": about.Platform.OS, "node.platform.arch": about.Platform.Architecture,
		},
		Capacity: map[string]string{
			"cpu": fmt.Sprint(about.Resources.NanoCPUs / core), "memory": fmt.Sprint(about.Resources.MemoryBytes/mib, "Mi"),
		},
	}
	out.Status.Lost = n.Status.State == api.NodeStatus_DOWN
	maps.Copy(out.Labels, n.Spec.Annotations.Labels)
	for key, value := range about.Engine.Labels {
		out.Labels["engine.labels."+key] = value
	}
	counts := map[string]int64{}
	for _, r := range about.Resources.Generic {
		if discrete := r.GetDiscreteResourceSpec(); discrete != nil {
			counts[discrete.Kind] = discrete.Value
		} else {
			counts[genericresource.Kind(r)]++
		}
	}
	for kind, count := range counts {
		out.Capacity[kind] = fmt.Sprint(count)
	}
	return out
}
