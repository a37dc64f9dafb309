package kubernetes

import (
	"slices"
	"strings"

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
	SchedulingGates   []ignored          `k8s:"schedulingGates"`
}

var unreadPodSpec = strings.Fields(`activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy
	enableServiceLinks ephemeralContainers hostAliases hostIPC hostPID hostUsers hostname hostnameOverride
	imagePullSecrets os readinessGates restartPolicy securityContext serviceAccount serviceAccountName
	setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds`)

func (podSpec) unread() []string { return unreadPodSpec }

type podStatus struct {
	source
	Phase string `k8s:"phase"`
}

func (podStatus) unread() []string { return nil }

type toleration struct {
	source
	Key      string `k8s:"key"`
	Operator string `k8s:"operator"`
	Value    string `k8s:"value"`
	Effect   string `k8s:"effect"`
	// Seconds bears on eviction, not on where the pod may go.
	Seconds ignored `k8s:"tolerationSeconds"`
}

// An unfinishedPod is translated, but for what Finish adds.
type unfinishedPod struct {
	template
	message *v1.Pod // nil for the template of a workload
	bound   bool
}

func (im *Importer) pod(o object) []document.Object {
	in, origin := decode[manifest[podSpec, podStatus]](o.Scope, o.root, ""), o.origin()
	bound := in.Spec.NodeName != ""
	switch {
	case in.Status.Phase == "Succeeded" || in.Status.Phase == "Failed":
		o.Notef(o.root.Line, "skipped: it has finished")
		return nil
	case in.Metadata.DeletionTimestamp != "" && !bound:
		o.Notef(o.root.Line, "skipped: it has no node and is being deleted")
		return nil
	}
	t := newTemplate(im.namespaceOf(in.Metadata), in.Metadata, in.Spec, origin)
	if bound {
		origin.Mark("node", in.Spec.line("nodeName"))
	}
	// A dump's pods have the annotations of every controller and plugin that saw them.
	if !in.Metadata.stored() {
		t.out.Annotations = in.Metadata.annotations(origin)
		if !bound {
			noteLabels(origin, t.out)
		}
	}
	if t.isStatic() {
		t.tieToNode()
	}
	pod := &v1.Pod{
		Namespace: in.Metadata.Namespace,
		Name:      in.Metadata.requireName(origin),
		Spec:      t.out,
		Node:      in.Spec.NodeName,
		Adopt:     bound,
	}
	im.pods = append(im.pods, unfinishedPod{t, pod, bound})
	return []document.Object{{Origin: origin, Message: pod}}
}

// A template is the metadata and spec of a pod, or of a workload's pods, and the
// PodSpec they translate to. That stands under `spec` in a Pod and a Group alike.
type template struct {
	namespace string
	meta      metadata
	in        podSpec
	out       *v1.PodSpec
	origin    document.Origin
}

func newTemplate(namespace string, meta metadata, spec podSpec, origin document.Origin) template {
	t := template{namespace, meta, spec, &v1.PodSpec{Labels: meta.Labels.copyTo(origin, "spec.labels")}, origin}
	if !spec.present() {
		return t
	}
	origin.Mark("spec", spec.node.Line)
	if profile := profileName(spec.SchedulerName); profile != defaultProfile {
		t.out.Profile = profile
		origin.Mark("spec.profile", spec.line("schedulerName"))
	}
	t.addNodeRules()
	t.addTolerations()
	t.addRequests()
	t.addAntiAffinity()
	t.addAffinity()
	t.addSpreads()
	t.addHostPorts()
	t.warnUntranslated()
	return t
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

func (t template) addTolerations() {
	for _, in := range t.in.Tolerations {
		out := &v1.Toleration{Key: in.Key, Value: in.Value}
		if in.Operator != "" && in.oneOf("operator", in.Operator, "Equal", "Exists") {
			out.Operator = v1.Toleration_Operator(v1.Toleration_Operator_value[in.Operator])
		}
		if in.Effect != "" {
			out.Effect = parseEffect(in.source, in.Effect)
		}
		appendMarked(&t.out.Tolerations, out, t.origin, "spec.tolerations", in.source)
	}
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

// attachedVolumes are the volume sources that kube-scheduler's filters look at.
var attachedVolumes = strings.Fields(`persistentVolumeClaim ephemeral awsElasticBlockStore azureDisk azureFile
	cinder gcePersistentDisk iscsi portworxVolume rbd vsphereVolume`)

func (t template) warnUntranslated() {
	for _, volume := range t.in.Volumes {
		for _, kind := range attachedVolumes {
			if volume.Get(kind) != nil {
				t.origin.Warnf(volume.Line, "a %s volume is not translated: where it can be attached does not limit the nodes", kind)
			}
		}
	}
	if len(t.in.ResourceClaims) > 0 {
		t.in.warnf("resourceClaims", "resourceClaims is not translated; request the devices as a resource")
	}
	if len(t.in.SchedulingGates) > 0 {
		t.in.warnf("schedulingGates", "schedulingGates is not translated: the pod does not wait for them")
	}
	if t.in.RuntimeClassName != "" && !t.meta.stored() {
		t.in.warnf("runtimeClassName", "runtimeClassName is not translated: the class's node selector, tolerations and overhead are not added")
	}
}
