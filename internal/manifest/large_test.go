package manifest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/manifest"
)

// replica has a value on each line that can be changed or left out by itself.
const replica = `apiVersion: v1
kind: Pod
metadata:
  name: NAME
  namespace: shop
  creationTimestamp: today
  uid: NAME
  labels:
    app: web
    tier: "1"
  annotations:
    note: a
  ownerReferences:
  - apiVersion: apps/v1
    kind: ReplicaSet
    name: web
    controller: true
spec:
  nodeName: n1
  hostname: NAME
  priority: 1
  hostNetwork: true
  activeDeadlineSeconds: 6
  nodeSelector:
    disk: ssd
  tolerations:
  - effect: NoExecute
    key: slow
    tolerationSeconds: 3
  initContainers:
  - name: first
    restartPolicy: Always
    resources:
      requests:
        cpu: 7
  containers:
  - name: main
    ports:
    - name: http
      containerPort: 80
    resources:
      requests:
        cpu: 1
        memory: 2
  volumes:
  - name: token-NAME
    emptyDir: {}
status:
  phase: Running
  resize: Infeasible
  initContainerStatuses:
  - name: first
    resources:
      requests:
        cpu: 8
  containerStatuses:
  - name: main
    resources:
      requests:
        cpu: 2
    allocatedResources:
      memory: 3
`

func loadText(text string) (*manifest.Bundle, error) {
	return manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(text)})
}

func TestPodIsTranslatedAlikeAfterItsReplica(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {name: s, namespace: shop}, spec: {selector: {app: web}}}\n---\n"
	for _, pod := range []string{replica, strings.Replace(replica, "  uid: NAME\n", "", 1)} {
		first, lines := strings.ReplaceAll(pod, "NAME", "a"), slices.Collect(strings.Lines(strings.ReplaceAll(pod, "NAME", "b")))
		if b := mustLoad(t, first+"---\n"+strings.Join(lines, "")); b.Pods[0].GetSpec() != b.Pods[1].GetSpec() {
			t.Error("two replicas do not share their spec")
		}
		for i, line := range lines {
			for _, other := range []string{
				"", strings.Replace(line, "\n", "0\n", 1), strings.Replace(line, "\n", "${x}\n", 1), strings.Replace(line, ":", "s:", 1),
				strings.Replace(line, "emptyDir", "iscsi", 1), strings.Replace(line, "emptyDir", "persistentVolumeClaim", 1),
			} {
				if other == line {
					continue
				}
				second := strings.Join(slices.Concat(lines[:i], []string{other}, lines[i+1:]), "")
				alone, aloneErr := loadText(service + strings.Repeat("\n", len(lines)) + "---\n" + second)
				both, bothErr := loadText(service + first + "---\n" + second)
				if fmt.Sprint(aloneErr) != fmt.Sprint(bothErr) && !strings.HasPrefix(fmt.Sprint(aloneErr), "no objects") {
					t.Errorf("with %q for %q: the error is %v alone, and %v after a replica", other, line, aloneErr, bothErr)
				}
				if aloneErr != nil || bothErr != nil {
					continue
				}
				if diff := cmp.Diff(alone.Pods, both.Pods[1:], protocmp.Transform()) + cmp.Diff(alone.Remarks, both.Remarks); diff != "" {
					t.Errorf("with %q for %q (-alone +after a replica):\n%s", other, line, diff)
				}
			}
		}
	}
}

func TestReplicasAreWarnedAfterARepeatedWarning(t *testing.T) {
	// The first two warnings are one, since they have the same line and name.
	var items []string
	for _, id := range []string{"namespace: a, name: w0", "namespace: b, name: w0", "namespace: b, name: w1", "namespace: b, name: w2"} {
		items = append(items, "{metadata: {"+id+"}, spec: {containers: [{name: c}], resourceClaims: [{name: g}]}}")
	}
	remarks := fmt.Sprint(mustLoad(t, "{apiVersion: v1, kind: PodList, items: ["+strings.Join(items, ", ")+"]}").Remarks)
	for _, name := range []string{"w0", "w1", "w2"} {
		if !strings.Contains(remarks, `pod "`+name+`"`) {
			t.Errorf("%s has no warning in %s", name, remarks)
		}
	}
}

func TestChangesToOneReplicaLeaveTheOthers(t *testing.T) {
	pod := func(name, node string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, spec: {nodeName: %s}, metadata: {name: %s, uid: u, labels: {app: a}, "+
			"ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]}}\n", node, name)
	}
	const daemonSet = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {}}}}\n"
	const budget = "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {maxUnavailable: 1, selector: {}}}\n"
	var got []string
	for _, p := range mustLoad(t, daemonSet+budget+pod("a", "n1")+pod("b", "n1")+pod("c", "n2")).Pods {
		got = append(got, fmt.Sprint(p.GetName(), " ", p.GetSpec().GetLabels(), len(p.GetSpec().GetAnnotations()), len(p.GetSpec().GetBudgets())))
	}
	if diff := cmp.Diff([]string{"a map[app:a] 1 1", "b map[app:a schedd/beside:agent] 0 1", "c map[app:a] 1 1"}, got); diff != "" {
		t.Errorf("labels, annotations and budgets (-want +got):\n%s", diff)
	}
}

func TestLongListsKeepTheirObjectsAndLines(t *testing.T) {
	const pods = 2000 // which take several parts
	for name, c := range map[string]struct {
		start, item, end string
		label            int // the line of an item that has it
	}{
		"Kubernetes": {"apiVersion: v1\nitems:\n", "- metadata:\n    name: p%d\n    labels:\n      app: web\n", "kind: PodList\n", 4},
		"native":     {"revision: 1\npods:\n", "  - name: p%d\n    spec:\n      labels:\n        app: web\n", "", 4},
		"bare list":  {"\n\n", "- kind: Pod\n  name: p%d\n  spec:\n    labels: {app: web}\n", "", 4},
		"documents":  {"\n\n", "---\nkind: Pod\nspec: {labels: {app: web}}\nname: p%d\n", "", 3},
		"JSON":       {"[{\n\"items\": [\n", "{\"metadata\": {\n\"labels\": {\"app\": \"web\"},\n\"name\": \"p%d\"\n}},\n", `{"metadata": {"name": "last"}}], "kind": "PodList"}]`, 2},
	} {
		text := []byte(c.start)
		for i := range pods {
			text = fmt.Appendf(text, c.item, i)
		}
		b := mustLoad(t, string(text)+c.end)
		if len(b.Pods) != pods+strings.Count(c.end, "last") {
			t.Fatalf("%s: got %d pods", name, len(b.Pods))
		}
		for i := range pods {
			want := fmt.Sprintf(`<stdin>:%d: pod "p%d": spec.labels["app"]`, 2+4*i+c.label, i)
			if got := b.Locate(fmt.Sprintf(`pods[%d].spec.labels["app"]`, i)).String(); got != want || b.Pods[i].GetSpec().GetLabels()["app"] != "web" {
				t.Fatalf("%s: got %s for %v, want %s", name, got, b.Pods[i], want)
			}
		}
	}
}
