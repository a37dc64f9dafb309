package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const zonedNodes = `
- {kind: Node, metadata: {name: a, labels: {host: a, topology.kubernetes.io/zone: a, topology.kubernetes.io/region: east}}}
- {kind: Node, metadata: {name: b, labels: {host: b, topology.kubernetes.io/zone: b, topology.kubernetes.io/region: east}}}
- {kind: Node, metadata: {name: old-a, labels: {failure-domain.beta.kubernetes.io/zone: a}}}
- {kind: Node, metadata: {name: plain, labels: {host: plain}}}
`

const (
	anyNode    = "a b old-a plain"
	localClass = "- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner}\n"
)

func claim(name, spec string) string {
	return fmt.Sprintf("- {kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func zonalVolume(labels string) string {
	return fmt.Sprintf("- {kind: PersistentVolume, metadata: {name: v, labels: {%s}}}\n", labels)
}

func localVolume(host, spec string) string {
	return fmt.Sprintf(`- {kind: PersistentVolume, metadata: {name: on-%s}, spec: {storageClassName: local, %s
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [%[1]s]}]}]}}}}
`, host, spec)
}

func storageClass(name, metadata, host string) string {
	return fmt.Sprintf(`- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s, %s}, provisioner: example.com/disk,
    allowedTopologies: [{matchLabelExpressions: [{key: host, values: [%s]}]}]}
`, name, metadata, host)
}

func feasibleNodes(s scheduler, pod string) string {
	s.t.Helper()
	response := s.call(&v1.ExplainRequest{Stored: []*v1.PodRef{{Name: pod}}}).(*v1.ExplainResponse)
	return strings.Join(response.GetExplanations()[0].GetFeasibleNodes(), " ")
}

func TestClaimLimitsTheNodes(t *testing.T) {
	const isDefault = `annotations: {storageclass.kubernetes.io/is-default-class: "true"}`
	bound := claim("data", "volumeName: v")
	for name, c := range map[string]struct{ storage, want, remark string }{
		"zone":              {storage: bound + zonalVolume("topology.kubernetes.io/zone: a"), want: "a plain"},
		"beta zone":         {storage: bound + zonalVolume("failure-domain.beta.kubernetes.io/zone: a"), want: "a old-a plain"},
		"zones and region":  {storage: bound + zonalVolume("topology.kubernetes.io/zone: a__b, topology.kubernetes.io/region: east"), want: "a b plain"},
		"other region":      {storage: bound + zonalVolume("topology.kubernetes.io/zone: a, topology.kubernetes.io/region: west"), want: "plain"},
		"affinity":          {storage: claim("data", "volumeName: on-b") + localVolume("b", ""), want: "b"},
		"reserved":          {storage: localVolume("b", "claimRef: {namespace: default, name: data},"), want: "b"},
		"another namespace": {storage: localVolume("b", "claimRef: {namespace: shop, name: data},"), want: anyNode, remark: "its claim is not in the input"},
		"no volume":         {storage: bound, want: anyNode, remark: "the volume of its claim is not in the input"},
		"no class":          {storage: claim("data", ""), want: anyNode, remark: "no volume or StorageClass"},
		"class":             {storage: claim("data", "storageClassName: x") + storageClass("x", "", "b") + storageClass("y", isDefault, "a"), want: "b"},
		"newest default": {
			storage: claim("data", "") + storageClass("x", isDefault+", creationTimestamp: 2026-02-01", "b") + storageClass("w", isDefault+", creationTimestamp: 2026-01-01", "a"),
			want:    "b",
		},
		"selected node": {
			storage: "- {kind: PersistentVolumeClaim, metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: a}}}\n",
			want:    "a",
		},
		"free volumes": {
			storage: claim("data", "storageClassName: local, resources: {requests: {storage: 2Gi}}") + localClass +
				localVolume("a", "capacity: {storage: 2Gi},") + localVolume("b", "capacity: {storage: 1Gi},") + localVolume("plain", "capacity: {storage: 1Ti},"),
			want: "a plain",
		},
		"none free": {
			storage: claim("data", "storageClassName: local, accessModes: [ReadWriteOnce]") + localClass + claim("other", "volumeName: on-a") +
				localVolume("a", "accessModes: [ReadWriteOnce],") + localVolume("b", "accessModes: [ReadOnlyMany],"),
			want: "",
		},
	} {
		const spec = "{containers: [], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"
		for kind, user := range map[string]string{
			"pod":      "- {kind: Pod, metadata: {name: p-0}, spec: " + spec + "}",
			"template": "- {kind: Job, metadata: {name: p}, spec: {template: {spec: " + spec + "}}}",
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				b, s := mustLoad(t, zonedNodes+c.storage+user), newScheduler(t)
				s.apply(b)
				if got := feasibleNodes(s, "p-0"); got != c.want {
					t.Errorf("it may go to %q, want %q", got, c.want)
				}
				if remarks := fmt.Sprint(b.Remarks); !strings.Contains(remarks, c.remark) || c.remark == "" && strings.Contains(remarks, "warning") {
					t.Errorf("the remarks are %s", remarks)
				}
			})
		}
	}
}

func TestEveryClaimOfAPodMustHold(t *testing.T) {
	s := newScheduler(t)
	s.apply(mustLoad(t, zonedNodes+claim("one", "volumeName: v")+zonalVolume("topology.kubernetes.io/zone: a")+storageClass("x", "", "a, b")+`
- kind: Pod
  metadata: {name: p}
  spec:
    volumes:
      - {name: one, persistentVolumeClaim: {claimName: one}}
      - {name: two, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: x}}}}`))
	if got := feasibleNodes(s, "p"); got != "a" {
		t.Errorf("it may go to %q", got)
	}
}

// db-0 has a volume from before its class was limited to b.
func TestNewReplicaFollowsItsClass(t *testing.T) {
	s := newScheduler(t)
	s.apply(mustLoad(t, zonedNodes+claim("data-db-0", "volumeName: on-a")+localVolume("a", "")+storageClass("x", "", "b")+`
- kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 2
    template: {metadata: {labels: {app: db}}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: overridden}}]}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: x}}]`))
	if first, second := feasibleNodes(s, "db-0"), feasibleNodes(s, "db-1"); first != "a" || second != "b" {
		t.Errorf("db-0 may go to %q, and db-1 to %q", first, second)
	}
}

func TestSpreadCountsTheZonesThatAVolumeRulesOut(t *testing.T) {
	const spec = `{containers: [], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], topologySpreadConstraints: [
    {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: db}}}]}`
	for _, user := range []string{
		"- {kind: Pod, metadata: {name: p-0, labels: {app: db}}, spec: " + spec + "}",
		"- {kind: Job, metadata: {name: p}, spec: {template: {metadata: {labels: {app: db}}, spec: " + spec + "}}}",
	} {
		pods := newScheduler(t).apply(mustLoad(t, zonedNodes+claim("data", "volumeName: on-a")+localVolume("a", "")+
			"- {kind: Pod, metadata: {name: first, labels: {app: db}}, spec: {nodeName: a}}\n"+user))
		if node := pods[1].GetStatus().GetNode(); node != "" {
			t.Errorf("it went to %s, though zone b has no pod:\n%s", node, user)
		}
	}
}

// Each volume names a host and a rack, so that no two can be listed together.
func TestManyLocalVolumes(t *testing.T) {
	var input strings.Builder
	for i := range 300 {
		fmt.Fprintf(&input, `- {kind: Node, metadata: {name: n%d, labels: {host: n%[1]d, rack: r%[1]d}}}
- {kind: PersistentVolume, metadata: {name: v%[1]d}, spec: {storageClassName: local, claimRef: {name: data-db-%[1]d}, nodeAffinity: {required: {nodeSelectorTerms: [
    {matchExpressions: [{key: host, operator: In, values: [n%[1]d]}, {key: rack, operator: In, values: [r%[1]d]}]}]}}}}
`, i)
	}
	pods := newScheduler(t).apply(mustLoad(t, input.String()+localClass+`- {kind: StatefulSet, metadata: {name: db}, spec: {replicas: 300,
    template: {metadata: {labels: {app: db}}, spec: {}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: local}}]}}`))
	for _, p := range pods {
		if node := p.GetStatus().GetNode(); node != "n"+strings.TrimPrefix(p.GetName(), "db-") {
			t.Fatalf("%s is on %q", p.GetName(), node)
		}
	}
	if len(pods) != 300 {
		t.Errorf("there are %d pods", len(pods))
	}
}

func TestFreeVolumesAreNotListedForEveryReplica(t *testing.T) {
	const replicas = 1000
	for name, c := range map[string]struct {
		bound, pending int
		exact          bool
	}{
		"one is bound":       {bound: 1, exact: true},
		"the others pending": {bound: 1, pending: replicas - 1, exact: true},
		"half are bound":     {bound: replicas / 2},
	} {
		t.Run(name, func(t *testing.T) {
			var input strings.Builder
			for i := range replicas {
				input.WriteString(localVolume(fmt.Sprint("n", i), ""))
				if name := fmt.Sprint("data-db-", i); i < c.bound {
					input.WriteString(claim(name, fmt.Sprint("volumeName: on-n", i)))
				} else if i < c.bound+c.pending {
					input.WriteString(claim(name, "storageClassName: local"))
				}
			}
			fmt.Fprintf(&input, `- {kind: StatefulSet, metadata: {name: db}, spec: {replicas: %d, template: {metadata: {labels: {app: db}}, spec: {}},
    volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: local}}]}}
- {kind: Node, metadata: {name: taken, labels: {host: n0}}}
- {kind: Node, metadata: {name: free, labels: {host: n999}}}
- {kind: Node, metadata: {name: diskless, labels: {host: other}}}`, replicas)
			b := mustLoad(t, input.String())
			if size := proto.Size(&v1.ApplyRequest{Groups: b.Groups, Pods: b.Pods}); size > input.Len() {
				t.Errorf("%d bytes of input give %d", input.Len(), size)
			}
			if warned := strings.Contains(fmt.Sprint(b.Remarks), "too many volumes"); warned == c.exact {
				t.Errorf("the remarks are %s", b.Remarks)
			}
			s, want := newScheduler(t), map[bool]string{true: "free", false: "free taken"}[c.exact]
			s.apply(b)
			if first, last := feasibleNodes(s, "db-0"), feasibleNodes(s, "db-999"); first != "taken" || last != want {
				t.Errorf("db-0 may go to %q, and db-999 to %q", first, last)
			}
		})
	}
}
