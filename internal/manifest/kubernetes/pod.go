package kubernetes

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type podSpec struct {
	source
	NodeName          string             `k8s:"nodeName"`
	NodeSelector      stringMap          `k8s:"nodeSelector"`
	Affinity          affinity           `k8s:"affinity"`
	Spreads           []spreadConstraint `k8s:"topologySpreadConstraints"`
	Tolerations       []toleration       `k8s:"tolerations"`
	Containers        []container        `k8s:"containers"`
	InitContainers    []container        `k8s:"initContainers"`
	Resources         resources          `k8s:"resources"`
	Overhead          stringMap          `k8s:"overhead"`
	HostNetwork       bool               `k8s:"hostNetwork"`
	SchedulerName     string             `k8s:"schedulerName"`
	Priority          *int32             `k8s:"priority"`
	PriorityClassName string             `k8s:"priorityClassName"`
	PreemptionPolicy  string             `k8s:"preemptionPolicy"`
	RuntimeClassName  string             `k8s:"runtimeClassName"`
	Volumes           []ignored          `k8s:"volumes"`
	ResourceClaims    []ignored          `k8s:"resourceClaims"`
	SchedulingGates   []schedulingGate   `k8s:"schedulingGates"`
}

var unreadPodSpec = strings.Fields(`activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy
	enableServiceLinks ephemeralContainers hostAliases hostIPC hostPID hostUsers hostname hostnameOverride
	imagePullSecrets os readinessGates restartPolicy securityContext serviceAccount serviceAccountName
	setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds`)

func (podSpec) unread() []string { return unreadPodSpec }

type schedulingGate struct {
	source
	Name string `k8s:"name"`
}

// An unfinishedPod waits for Finish.
type unfinishedPod struct {
	template
	message *v1.Pod // nil for the template of a workload
	bound   bool
	mounts  []mount
}

func (im *Importer) pod(o object) {
	in, origin := decode[manifest[podSpec, podStatus]](o.Scope, o.root, ""), o.origin()
	bound := in.Spec.NodeName != ""
	switch {
	case in.Status.Phase == "Succeeded" || in.Status.Phase == "Failed":
		o.Notef(o.root.Line, "skipped: it has finished")
		return
	case in.Metadata.DeletionTimestamp != "" && !bound:
		o.Notef(o.root.Line, "skipped: it has no node and is being deleted")
		return
	}
	t := newTemplate(im.namespaceOf(in.Metadata), in.Metadata, in.Spec, origin)
	if bound {
		t.status = in.Status
		origin.Mark("node", in.Spec.line("nodeName"))
		if len(in.Spec.SchedulingGates) > 0 {
			in.Spec.errorf("nodeName", "not allowed while the pod has schedulingGates; remove one of them")
		}
	}
	t.out.Annotations = in.Metadata.annotations(origin, "spec.annotations")
	im.learnPriority(t)
	pod := &v1.Pod{
		Namespace: in.Metadata.Namespace,
		Name:      in.Metadata.requireName(origin),
		Spec:      t.out,
		Node:      in.Spec.NodeName,
		Adopt:     bound,
	}
	im.pods = append(im.pods, unfinishedPod{template: t, message: pod, bound: bound})
	im.podNames[objectID{t.namespace, pod.GetName()}] = true
	o.emit(pod, origin)
}

func (im *Importer) translatePod(p *unfinishedPod) {
	im.translate(p)
	switch {
	case p.isStatic():
		p.tieToNode()
	case !p.meta.stored():
		p.addDefaultTolerations()
	}
}

// A template is the metadata and spec of a pod, or of a workload's pods, and the
// PodSpec they translate to. That stands under `spec` in a Pod and a Group alike.
type template struct {
	namespace string
	meta      metadata
	in        podSpec
	status    podStatus // of a pod that has a node
	out       *v1.PodSpec
	origin    document.Origin
	// followed says that the spec is that of a group that follows a dump's pods, or of one of those.
	followed bool
}

func newTemplate(namespace string, meta metadata, spec podSpec, origin document.Origin) template {
	return template{namespace: namespace, meta: meta, in: spec, origin: origin, out: &v1.PodSpec{Labels: meta.Labels.copyTo(origin, "spec.labels")}}
}

// translate fills in the spec, except for its peers and what its volumes ask.
func (im *Importer) translate(p *unfinishedPod) {
	im.setPriority(*p)
	t := p.template
	if !t.in.present() {
		return
	}
	t.origin.Mark("spec", t.in.node.Line)
	if profile := profileName(t.in.SchedulerName); profile != defaultProfile {
		t.out.Profile = profile
		t.origin.Mark("spec.profile", t.in.line("schedulerName"))
	}
	im.checkProfile(*p)
	t.addNodeRules()
	t.addTolerations()
	im.admit(t)
	t.addAntiAffinity()
	t.addAffinity()
	t.addSpreads()
	t.addHostPorts()
	t.addTimeLimit()
	for _, gate := range t.in.SchedulingGates {
		appendMarked(&t.out.Gates, gate.Name, t.origin, "spec.gates", gate.source)
	}
	if len(t.in.ResourceClaims) > 0 {
		t.in.warnf("resourceClaims", "resourceClaims is not translated; request the devices as a resource")
	}
	p.mounts = t.readMounts()
}

func (t template) addTimeLimit() {
	const field = "activeDeadlineSeconds"
	switch limit := time.Duration(lenient(t.in.source).number(field)) * time.Second; {
	case limit > document.LongestWait:
		lenient(t.in.source).warnf(field, "ignored: a time limit is at most a year")
	case limit > 0:
		t.out.TimeLimit = durationpb.New(limit)
		t.origin.Mark("spec.timeLimit", t.in.line(field))
	case t.in.node.TextOf(field) == "0":
		lenient(t.in.source).ignore(field, "1 or more")
	}
}

// appendMarked appends an item to the list at path and notes where it came from.
func appendMarked[T any](list *[]T, item T, origin document.Origin, path document.Path, from source) {
	origin.Mark(path.Index(len(*list)), from.node.Line)
	*list = append(*list, item)
}

func (t template) addNodeRules() {
	_, t.out.Preferences = t.in.Affinity.Node.translate(t.origin, "spec")
	if t.in.NodeSelector.present() {
		t.origin.Mark("spec.nodes", t.in.line("nodeSelector"))
	}
	t.out.Nodes = nodesText(t.nodes())
}

// nodes returns what the node selector and the required node affinity allow.
func (t template) nodes() selector.Selector {
	nodes := selector.Selector{t.in.NodeSelector.equalities(ownLabels)}
	if required := t.in.Affinity.Node.Required; required.present() {
		return selector.And(required.translate(), nodes)
	}
	return nodes
}

// noteLabels says which node labels a spec relies on.
func noteLabels(origin document.Origin, spec *v1.PodSpec) {
	var keys []string
	selectors := []string{spec.GetNodes()}
	for _, preference := range spec.GetPreferences() {
		selectors = append(selectors, preference.GetNodes())
	}
	for _, text := range selectors {
		nodes, _ := selector.Parse(text) // validation reports a bad one
		for _, term := range slices.Concat(nodes...) {
			if term.Key != selector.Name {
				keys = append(keys, term.Key)
			}
		}
	}
	keys = slices.Concat(keys, perKeys(spec.GetConflicts()), perKeys(spec.GetAffinities()), perKeys(spec.GetSpreads()))
	origin.ReliesOn(origin.Line(""), keys)
}

func perKeys[Rule interface{ GetPer() []string }](rules []Rule) (keys []string) {
	for _, rule := range rules {
		keys = append(keys, rule.GetPer()...)
	}
	return keys
}
