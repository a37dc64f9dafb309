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

type podManifest = manifest[podSpec, podStatus]

// A knownPod is one that waits for Finish, or that Finish has translated.
type knownPod struct {
	message   *v1.Pod
	origin    document.Origin
	packed    document.Packed
	like      *likeness
	meta      summary
	namespace string
	revision  string // its label templateHash
	static    bool
	resizing  bool

	// Finish sets the rest.
	owner  *workload // or nil
	out    *v1.PodSpec
	shared bool // its replicas have the same out
	mounts []mount
}

func (p *knownPod) bound() bool { return p.message.GetAdopt() }

// read decodes the pod again. A report has each of its faults only once.
func (p *knownPod) read() *podManifest {
	return decode[podManifest](p.origin.Scope, p.packed.Unpack(), "")
}

func (im *Importer) pod(o object) {
	like := im.likenesses.of(o.root)
	p := like.replica(o.root)
	if p == nil {
		said := o.Said()
		if p = im.checkPod(o); p == nil {
			return
		}
		if p.like = like; o.Said() == said {
			like.first = p
		}
	}
	p.packed = document.Pack(o.root)
	p.origin = document.LazyOrigin(o.Scope, o.root.Line, func(origin document.Origin) { im.translatePod(p, origin) })
	im.pods = append(im.pods, p)
	o.emit(p.message, p.origin)
}

// checkPod decodes a pod, and returns nil if it is to be skipped.
func (im *Importer) checkPod(o object) *knownPod {
	in := decode[podManifest](o.Scope, o.root, "")
	bound := in.Spec.NodeName != ""
	switch {
	case in.Status.Phase == "Succeeded" || in.Status.Phase == "Failed":
		o.Notef(o.root.Line, "skipped: it has finished")
		return nil
	case in.Metadata.DeletionTimestamp != "" && !bound:
		o.Notef(o.root.Line, "skipped: it has no node and is being deleted")
		return nil
	case bound && len(in.Spec.SchedulingGates) > 0:
		in.Spec.errorf("nodeName", "not allowed while the pod has schedulingGates; remove one of them")
	}
	im.learnPriority(in)
	return &knownPod{
		message: &v1.Pod{Namespace: in.Metadata.Namespace, Name: in.Metadata.requireName(o.origin()), Node: in.Spec.NodeName, Adopt: bound},
		meta:    in.Metadata.summary(), namespace: im.namespaceOf(in.Metadata),
		revision: in.Metadata.Labels.node.TextOf(templateHash), static: bound && in.Metadata.ownedByNode(), resizing: in.Status.resizing(),
	}
}

// translatePod returns a new spec for a pod, and its mounts.
func (im *Importer) translatePod(p *knownPod, origin document.Origin) (*v1.PodSpec, []mount) {
	in := p.read()
	in.Metadata.requireName(origin)
	t := newTemplate(p.namespace, in.Metadata, in.Spec, origin)
	t.isPod, t.bound, t.followed = true, p.bound(), p.owner != nil && p.owner.dumped()
	if t.bound {
		t.status = in.Status
		origin.Mark("node", in.Spec.line("nodeName"))
	}
	t.out.Annotations = in.Metadata.annotations(origin, "spec.annotations")
	mounts := im.translate(t)
	switch {
	case p.static:
		t.tieToNode()
	case !t.meta.stored():
		t.addDefaultTolerations()
	}
	im.setPeers(t, p.owner)
	return t.out, mounts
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
	isPod     bool
	// bound says that the pod has a node, or that one of the workload's pods has.
	bound bool
	// followed says that the spec is that of a group that follows a dump's pods, or of one of those.
	followed bool
}

func newTemplate(namespace string, meta metadata, spec podSpec, origin document.Origin) template {
	return template{namespace: namespace, meta: meta, in: spec, origin: origin, out: &v1.PodSpec{Labels: meta.Labels.copyTo(origin, "spec.labels")}}
}

// translate fills in the spec, except for its peers and what its volumes ask, and returns their mounts.
func (im *Importer) translate(t template) []mount {
	im.setPriority(t)
	if !t.in.present() {
		return nil
	}
	t.origin.Mark("spec", t.in.node.Line)
	if profile := profileName(t.in.SchedulerName); profile != defaultProfile {
		t.out.Profile = profile
		t.origin.Mark("spec.profile", t.in.line("schedulerName"))
	}
	im.checkProfile(t)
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
	return t.readMounts()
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
	t.out.Nodes = nodesText(t.in.nodes())
}

// nodes returns what the node selector and the required node affinity allow.
func (s podSpec) nodes() selector.Selector {
	nodes := selector.Selector{s.NodeSelector.equalities(ownLabels)}
	if required := s.Affinity.Node.Required; required.present() {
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
