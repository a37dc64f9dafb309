//go:build unix

package kube_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

// dnsReplica has CoreDNS's rule: avoid the same zone at weight 50, and the same
// host at weight 50.
const dnsReplica = `---
apiVersion: v1
kind: Pod
metadata: {name: dns-%d, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  containers:
    - name: dns
      resources: {requests: {cpu: 100m}}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 50
          podAffinityTerm:
            labelSelector: &dns {matchExpressions: [{key: k8s-app, operator: In, values: [kube-dns]}]}
            topologyKey: topology.kubernetes.io/zone
        - weight: 50
          podAffinityTerm: {labelSelector: *dns, topologyKey: kubernetes.io/hostname}
`

// A node is registered natively, so it has no hostname label. Its size is there
// to tempt a scheduler that weighs free room against the rule.
type node struct {
	name, zone string
	cpus       int
}

func TestCoreDNSRule(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name     string
		nodes    []node
		replicas int
		want     []string // the nodes that get a replica; none gets two
	}{
		{
			name:     "one per node",
			nodes:    []node{{"a1", "a", 64}, {"a2", "a", 64}, {"b1", "b", 8}, {"b2", "b", 2}, {"c1", "c", 1}, {"c2", "c", 1}},
			replicas: 6,
			want:     []string{"a1", "a2", "b1", "b2", "c1", "c2"},
		},
		{
			// The first replica may go anywhere, and names break that tie.
			name:     "a node with no zone never beats one in an emptier zone",
			nodes:    []node{{"a1", "a", 64}, {"a2-no-zone", "", 64}, {"b1", "b", 1}, {"c1", "c", 1}},
			replicas: 3,
			want:     []string{"a1", "b1", "c1"},
		},
		{
			name:     "only one node has a zone",
			nodes:    []node{{"n1", "", 64}, {"n2", "a", 64}, {"n3", "", 1}, {"n4", "", 1}},
			replicas: 4,
			want:     []string{"n1", "n2", "n3", "n4"},
		},
	}
	c := startCluster(t)
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var nodes, pods []byte
			for _, n := range test.nodes {
				nodes = fmt.Appendf(nodes, "---\nkind: Node\nname: %s\ncapacity: {cpu: %d}\n", n.name, n.cpus)
				if n.zone != "" {
					nodes = fmt.Appendf(nodes, "labels: {topology.kubernetes.io/zone: %s}\n", n.zone)
				}
			}
			for i := range test.replicas {
				pods = fmt.Appendf(pods, dnsReplica, i)
			}
			placed := map[string]int{}
			for _, pod := range c.apply(t, nodes, pods) {
				placed[pod.GetStatus().GetNode()]++
			}
			if !slices.Equal(slices.Sorted(maps.Keys(placed)), test.want) {
				t.Errorf("replicas by node: %v, want one on each of %v", placed, test.want)
			}
		})
	}
}
