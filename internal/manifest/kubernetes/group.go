package kubernetes

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// group translates a workload, and makes its pods join the group.
func (im *Importer) group(w *workload, name string) *v1.Group {
	g := &v1.Group{
		Namespace: w.in.Metadata.Namespace, Name: name, Annotations: map[string]string{},
		Sticky: w.kind == kindStatefulSet, KeepReplicas: w.unsized, FirstNumber: w.firstNumber, Rollout: w.rollout,
	}
	if w.out = g; !w.implied {
		g.Labels = w.in.Metadata.Labels.copyTo(w.origin, "labels")
		maps.Copy(g.Annotations, w.in.Metadata.annotations(w.origin, "annotations"))
	}
	if g.Annotations[document.KindAnnotation] = w.kind; name != w.name {
		g.Annotations[nameAnnotation] = w.name
	}
	if w.in.Spec.Template.present() {
		g.Spec = im.templateSpec(w)
	} else {
		g.Namespace = w.pods[0].message.GetNamespace()
	}
	if w.perNode() {
		g.Each = &v1.Each{}
	} else {
		g.Replicas = new(w.replicas)
	}
	if w.unstarted && len(w.pods) == 0 {
		if w.intent.Paused = true; !w.unsized {
			w.intent.Replicas = new(w.replicas)
		}
		pause(g)
		w.origin.Notef(w.origin.Line(""), "it is paused, so it starts no pod if it is new, and does not roll out if it runs")
	}

	waits := w.perNode() || g.GetReplicas() > 0
	if w.followsPods() {
		waits = w.followPods(g)
	} else {
		// The manifest is what is wanted, so the group brings its pods into line.
		for _, p := range w.pods {
			p.message.Group = name
		}
	}
	w.setCompletions(g)
	if w.dumped() && waits {
		im.withholdPreemption(g.GetSpec(), w.origin)
	}

	peers := im.serviceIndex.selecting(w.namespace, g.GetSpec().GetLabels())
	switch {
	case w.perNode() || w.kind == kindJob:
	case len(w.selector) > 0:
		peers = append(peers, w.selector...)
	case len(peers) > 0:
		peers = append(peers, mustTerm(selector.Group, selector.In, name))
	}
	if g.Spec.Peers = ""; len(peers) > 0 {
		g.Spec.Peers = peers.String()
	}
	return g
}

// templateSpec translates the template, with what the controller adds to its pods.
func (im *Importer) templateSpec(w *workload) *v1.PodSpec {
	meta := w.in.Spec.Template.Metadata
	meta.Labels.entries = slices.Clone(meta.Labels.entries)
	for _, key := range w.addedLabels() {
		if meta.Labels.node.Get(key) == nil {
			meta.Labels.entries = append(meta.Labels.entries, entry{key, w.name, w.origin.Line("name")})
		}
	}
	t := newTemplate(w.namespace, meta, w.in.Spec.Template.Spec, w.origin)
	t.followed, t.out.Annotations = w.followsPods(), map[string]string{}
	maps.Copy(t.out.Annotations, meta.annotations(w.origin, "spec.annotations"))
	t.out.Annotations[document.HashAnnotation] = t.in.hash()
	w.addIdentity(t.out)
	t.bound = slices.ContainsFunc(w.pods, (*knownPod).bound)
	w.mounts = im.translate(t)
	if w.kind == kindDaemonSet {
		t.addDaemonTolerations()
	}
	t.addDefaultTolerations()
	if node := t.in.NodeName; node != "" {
		restrict(t.out, selector.Selector{{mustTerm(selector.Name, selector.In, node)}})
		if w.kind != kindDaemonSet { // no scheduler sees such pods, and a kubelet minds only NoExecute
			t.tolerate(&v1.Toleration{Operator: v1.Toleration_Exists, Effect: v1.Taint_NoSchedule})
		}
	}
	return t.out
}

// shareHash gives the template's hash to the pods that join with a spec of their own.
// Otherwise each apply would take it from them, and their group would restart them to give it back.
func (w *workload) shareHash() {
	hash, ok := w.out.GetSpec().GetAnnotations()[document.HashAnnotation]
	for _, p := range w.pods {
		if ok && p.message.GetSpec() != nil && p.message.GetGroup() != "" {
			spec := p.ownSpec()
			if spec.Annotations == nil {
				spec.Annotations = map[string]string{}
			}
			spec.Annotations[document.HashAnnotation] = hash
		}
	}
}

// The labels by which controllers tell their pods apart.
const (
	podNameLabel  = "statefulset.kubernetes.io/pod-name"
	podIndexLabel = "apps.kubernetes.io/pod-index"
	jobIndexLabel = "batch.kubernetes.io/job-completion-index"
)

// addIdentity has the group give each pod the labels that its controller would.
func (w *workload) addIdentity(spec *v1.PodSpec) {
	switch {
	case w.kind == kindStatefulSet:
		spec.NameLabel, spec.NumberLabel = podNameLabel, podIndexLabel
		delete(spec.Labels, podNameLabel)
		delete(spec.Labels, podIndexLabel)
	case w.indexed || w.kind == kindJob && len(w.pods) > 0 && w.pods[0].out.GetLabels()[jobIndexLabel] != "":
		spec.NumberLabel = jobIndexLabel
		delete(spec.Labels, jobIndexLabel)
	}
}

// revisionLabels are those to which a controller gives a value that no manifest
// can know.
var revisionLabels = map[string][]string{
	kindDeployment:  {templateHash},
	kindStatefulSet: {"controller-revision-hash"},
	kindDaemonSet:   {"controller-revision-hash"},
	kindJob:         {"batch.kubernetes.io/controller-uid", "controller-uid"},
}

// addedLabels lists the labels that get the workload's name for a value. A group
// has one revision at a time, so its name serves for a revision's hash where
// matchLabelKeys asks for that.
func (w *workload) addedLabels() (keys []string) {
	if w.kind == kindJob {
		keys = []string{"batch.kubernetes.io/job-name", "job-name"}
	}
	compared := w.in.Spec.Template.Spec.comparedKeys()
	for _, key := range revisionLabels[w.kind] {
		if slices.Contains(compared, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// comparedKeys returns all of matchLabelKeys and mismatchLabelKeys.
func (s podSpec) comparedKeys() (keys []string) {
	for _, spread := range s.Spreads {
		keys = append(keys, spread.MatchLabelKeys...)
	}
	terms := slices.Concat(s.Affinity.Pod.Required, s.Affinity.PodAnti.Required)
	for _, weighted := range slices.Concat(s.Affinity.Pod.Preferred, s.Affinity.PodAnti.Preferred) {
		terms = append(terms, weighted.Term)
	}
	for _, term := range terms {
		keys = slices.Concat(keys, term.MatchLabelKeys, term.MismatchLabelKeys)
	}
	return keys
}

// addGroups appends a group for each workload, and drops the pods that it would double.
func (im *Importer) addGroups(objects []document.Object) []document.Object {
	workloads := slices.DeleteFunc(slices.Clone(im.workloads), func(w *workload) bool { return w.idle })
	names, nodes, dropped := im.groupNames(workloads), nodesIn(objects), map[proto.Message]bool{}
	for _, w := range workloads {
		w.in = w.read()
		g := im.group(w, names[w])
		switch {
		case w.kind == kindStatic:
			g.Each = w.onlyWherePodsAre()
		case w.kind == kindDaemonSet && w.implied:
			g.Each.Overrides = w.nodesWithoutPods(g.GetSpec(), nodes)
		}
		if w.perNode() {
			w.keepOnePerNode(dropped)
		}
		w.shareHash()
		objects = append(objects, document.Object{Message: g, Origin: w.origin})
		if w.in.Spec.Template.present() && !w.meta.stored {
			noteLabels(w.origin, g.GetSpec())
		}
		objects = append(objects, im.addVolumes(w, g)...)
		w.in = nil
	}
	return slices.DeleteFunc(objects, func(o document.Object) bool { return dropped[o.Message] })
}
