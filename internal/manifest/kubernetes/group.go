package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// groupNames names the group of each workload that gives one. Kubernetes lets
// workloads of different kinds share a name, and each of those gets its kind added.
func groupNames(workloads []*workload) map[*workload]string {
	kinds, names := map[[2]string][]string{}, map[*workload]string{}
	for _, w := range workloads {
		key := [2]string{w.namespace, w.name}
		kinds[key] = append(kinds[key], w.kind)
	}
	for _, w := range workloads {
		names[w] = w.name
		for _, other := range kinds[[2]string{w.namespace, w.name}] {
			if other != w.kind && w.name != "" {
				names[w] = w.name + "." + strings.ToLower(w.kind)
				w.origin.Warnf(w.origin.Line("name"), "a %s has the same name, so this group is named %q", other, names[w])
				break
			}
		}
	}
	return names
}

// group translates a workload, and makes its pods join the group.
func (im *Importer) group(w *workload, name string, services serviceIndex) *v1.Group {
	g := &v1.Group{Namespace: w.meta.Namespace, Name: name, Sticky: w.kind == kindStatefulSet}
	if w.template.present() {
		g.Spec = im.templateSpec(w)
	} else {
		g.Namespace = w.pods[0].meta.Namespace
	}
	if w.perNode() {
		g.Each = &v1.Each{}
	} else {
		g.Replicas = new(w.replicas)
	}

	dumped, waits := w.implied || w.meta.stored(), w.perNode() || w.replicas > 0
	if len(w.pods) > 0 && dumped {
		waits = w.followPods(g)
	} else {
		// The manifest is what is wanted, so the group brings its pods into line.
		for _, p := range w.pods {
			p.message.Group = name
		}
	}
	if dumped && waits {
		im.withholdPreemption(g.GetSpec(), w.origin)
	}

	peers := services.selecting(w.namespace, g.GetSpec().GetLabels())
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
	meta := w.template.Metadata
	meta.Labels.entries = slices.Clone(meta.Labels.entries)
	for _, key := range w.addedLabels() {
		if meta.Labels.node.Get(key) == nil {
			meta.Labels.entries = append(meta.Labels.entries, entry{key, w.name, w.origin.Line("name")})
		}
	}
	t := newTemplate(w.namespace, meta, w.template.Spec, w.origin)
	if node := t.in.NodeName; node != "" {
		t.out.Nodes = nodesText(selector.And(t.nodes(), selector.Selector{{mustTerm(selector.Name, selector.In, node)}}))
	}
	if w.kind == kindDaemonSet {
		t.addDaemonTolerations()
	}
	if t.out.Annotations = meta.annotations(w.origin); !w.meta.stored() {
		noteLabels(w.origin, t.out)
	}
	p := unfinishedPod{template: t, bound: slices.ContainsFunc(w.pods, func(p unfinishedPod) bool { return p.bound })}
	im.setPriority(p)
	im.checkProfile(p)
	return t.out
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
	compared := w.template.Spec.comparedKeys()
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

// followPods shapes a group after the pods of a dump, so that applying it moves,
// removes and doubles none of them. The newest pod gives the spec, since it has
// what admission adds to the template: sidecars, default requests, tolerations.
// It reports whether the group will ask for room.
func (w *workload) followPods(g *v1.Group) (waits bool) {
	newest := slices.MaxFunc(w.pods, func(a, b unfinishedPod) int {
		return cmp.Compare(a.meta.CreationTimestamp, b.meta.CreationTimestamp)
	})
	spec := proto.CloneOf(newest.out)
	spec.Annotations = g.GetSpec().GetAnnotations()
	if w.perNode() {
		if spec.Nodes = g.GetSpec().GetNodes(); g.GetSpec() == nil {
			spec.Nodes = newest.daemonNodes()
		}
	}
	if g.GetSpec() != nil {
		if field := difference(g.GetSpec(), spec, "tolerations"); field != "" {
			w.origin.Warnf(w.origin.Line("spec"), "its template and its newest pod differ in %s, and the group follows the pod", field)
		}
	}
	g.Spec = spec

	var joined, apart int32
	var alike []unfinishedPod
	for _, p := range w.pods {
		var field string
		if w.perNode() {
			field = difference(spec, p.out, "nodes")
		} else if field = difference(spec, p.out); field != "" && p.bound {
			// In the group it would be updated, and might be moved.
			p.origin.Warnf(p.origin.Line(""), "differs in %s from the newest pod of its %s, so it stays a bare pod in place of a replica", field, w.kind)
			apart++
			continue
		}
		joined++
		waits = waits || !p.bound || field != ""
		if p.message.Group = g.GetName(); field == "" {
			alike = append(alike, p)
			if p.bound {
				p.message.Spec = nil
			}
		}
	}
	spec.Labels = w.sharedLabels(alike)
	if w.perNode() {
		return waits
	}
	g.Replicas = new(max(w.replicas-apart, joined))
	if joined > w.replicas && !w.implied {
		w.origin.Warnf(w.origin.Line("replicas"), "has more pods than replicas, as in a rollout, and the group keeps them all")
	}
	return waits || g.GetReplicas() > joined
}

// identityLabels tell a controller's pods apart, so a group's spec cannot have them.
var identityLabels = []string{
	"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index",
}

// sharedLabels returns the labels that all the pods have, since a group has one set.
func (w *workload) sharedLabels(pods []unfinishedPod) map[string]string {
	holders := map[[2]string]int{}
	for _, p := range pods {
		for key, value := range p.out.GetLabels() {
			holders[[2]string{key, value}]++
		}
	}
	shared, lost := map[string]string{}, map[string]bool{}
	for label, count := range holders {
		switch key := label[0]; {
		case slices.Contains(identityLabels, key):
		case count == len(pods):
			shared[key] = label[1]
		case !slices.Contains(revisionLabels[w.kind], key) && key != "pod-template-generation":
			lost[key] = true
		}
	}
	if len(lost) > 0 {
		w.origin.Warnf(w.origin.Line(""), "its pods lose the labels in which they differ: %.200s", strings.Join(slices.Sorted(maps.Keys(lost)), ", "))
	}
	return shared
}

// difference returns the first field in which two specs differ, or "". It leaves
// out labels, annotations and peers, which vary among the pods of one template, and
// preempt, which the API server defaults and which never moves the pod that has it.
func difference(a, b *v1.PodSpec, except ...string) string {
	x, y := a.ProtoReflect(), b.ProtoReflect()
	except = append(except, "labels", "annotations", "peers", "preempt")
	for i, fields := 0, x.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		if name := field.JSONName(); !slices.Contains(except, name) && !x.Get(field).Equal(y.Get(field)) {
			return name
		}
	}
	return ""
}

// addGroups appends a group for each workload, and drops the pods that it would double.
func (im *Importer) addGroups(objects []document.Object, services serviceIndex) []document.Object {
	workloads := slices.DeleteFunc(slices.Clone(im.workloads), func(w *workload) bool { return w.idle })
	names, nodes, dropped := groupNames(workloads), nodesIn(objects), map[proto.Message]bool{}
	for _, w := range workloads {
		g := im.group(w, names[w], services)
		switch {
		case w.kind == kindStatic:
			g.Each = w.onlyWherePodsAre()
		case w.kind == kindDaemonSet && w.implied:
			g.Each.Overrides = w.nodesWithoutPods(g.GetSpec(), nodes)
		}
		if w.perNode() {
			w.keepOnePerNode(dropped)
		}
		im.groups = append(im.groups, g)
		objects = append(objects, document.Object{Message: g, Origin: w.origin})
	}
	return slices.DeleteFunc(objects, func(o document.Object) bool { return dropped[o.Message] })
}

// KindOf returns the kind of workload that gives a group of this shape. Groups do
// not record it, so a ReplicaSet or ReplicationController passes for a Deployment.
func KindOf(g *v1.Group) string {
	switch labels := g.GetSpec().GetLabels(); {
	case g.GetEach() != nil:
		return kindDaemonSet
	case g.GetSticky():
		return kindStatefulSet
	case labels["job-name"] != "" || labels["batch.kubernetes.io/job-name"] != "":
		return kindJob
	}
	return kindDeployment
}
