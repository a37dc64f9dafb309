package kubernetes

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/order"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// dumped reports whether the workload records a cluster, and does not say what is wanted.
func (w *workload) dumped() bool { return w.implied || w.meta.stored }

func (w *workload) followsPods() bool { return w.dumped() && len(w.pods) > 0 }

// model returns the pod that gives the group its spec: the newest, since it has what
// admission adds to the template. One that is gated or being resized is a last resort.
func (w *workload) model() *knownPod {
	unusual := func(p *knownPod) bool { return len(p.out.GetGates()) > 0 || p.resizing }
	return slices.MaxFunc(w.pods, func(a, b *knownPod) int {
		return cmp.Or(order.TrueFirst(unusual(a), unusual(b)), cmp.Compare(a.meta.created, b.meta.created))
	})
}

// followPods shapes a group after the pods of a dump, so that applying it moves,
// removes and doubles none of them. It reports whether the group will ask for room.
func (w *workload) followPods(g *v1.Group) (waits bool) {
	model := w.model()
	spec := proto.CloneOf(model.out)
	spec.Annotations = g.GetSpec().GetAnnotations()
	if w.perNode() {
		if spec.Nodes = g.GetSpec().GetNodes(); g.GetSpec() == nil {
			spec.Nodes = model.read().Spec.daemonNodes()
		}
	}
	if g.GetSpec() != nil {
		if field := difference(g.GetSpec(), spec, "tolerations", "gates"); field != "" {
			w.origin.Warnf(w.origin.Line("spec"), "its template and its newest pod differ in %s, and the group follows the pod", field)
		}
	}
	g.Spec = spec

	var joined, apart int32
	var alike []*knownPod
	var except []string
	if w.perNode() {
		except = []string{"nodes"}
	}
	differences := map[*v1.PodSpec]string{} // since replicas share a spec
	for _, p := range w.pods {
		field, known := differences[p.out]
		if !known {
			field = difference(spec, p.out, except...)
			differences[p.out] = field
		}
		if !w.perNode() && field != "" && (p.bound() || len(p.out.GetGates()) > 0) {
			// In the group it would be updated, and might be moved or lose its gates.
			p.origin.Warnf(p.origin.Line(""), "differs in %s from the newest pod of its %s, so it stays a bare pod in place of a replica", field, w.kind)
			apart++
			continue
		}
		joined++
		waits = waits || !p.bound() || field != ""
		if p.message.Group = g.GetName(); field == "" {
			alike, p.message.Spec = append(alike, p), nil
		}
	}
	spec.Labels = w.sharedLabels(model, alike)
	w.addIdentity(spec)
	for _, p := range alike {
		w.keepOwnLabels(p, spec)
	}
	if w.perNode() {
		return waits
	}
	g.Replicas, g.KeepReplicas = new(max(w.replicas-apart, joined)), false
	if joined > w.replicas && !w.implied {
		w.origin.Warnf(w.origin.Line("replicas"), "has more pods than replicas, as in a rollout, and the group keeps them all")
	}
	return waits || g.GetReplicas() > joined
}

// sharedLabels returns the model's labels that all the pods have. They may differ in the
// value of one that comes from the template, or that their rules compare.
func (w *workload) sharedLabels(model *knownPod, pods []*knownPod) map[string]string {
	shared, compared := maps.Clone(model.out.GetLabels()), model.read().Spec.comparedKeys()
	for key, value := range shared {
		varies := slices.Contains(compared, key) || w.in.Spec.Template.Metadata.Labels.node.Get(key) != nil
		if slices.ContainsFunc(pods, func(p *knownPod) bool {
			own, has := p.out.GetLabels()[key]
			return !has || own != value && !varies
		}) {
			delete(shared, key)
		}
	}
	return shared
}

// keepOwnLabels keeps the labels that a pod would not get from its group's spec.
func (w *workload) keepOwnLabels(p *knownPod, spec *v1.PodSpec) {
	own := maps.Clone(p.out.GetLabels())
	maps.DeleteFunc(own, func(key, value string) bool {
		shared, has := spec.GetLabels()[key]
		return has && shared == value || w.kind == kindStatefulSet && (key == podNameLabel || key == podIndexLabel)
	})
	if len(own) > 0 {
		ownOf(p.message).Labels = own
	}
}

// difference returns the first field in which two specs differ, or "". It leaves
// out labels, annotations and peers, which vary among the pods of one template, and
// preempt, which never moves the pod that has it.
func difference(a, b *v1.PodSpec, except ...string) string {
	x, y := a.ProtoReflect(), b.ProtoReflect()
	except = append(except, "labels", "nameLabel", "numberLabel", "annotations", "peers", "preempt")
	for i, fields := 0, x.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		if name := field.JSONName(); !slices.Contains(except, name) && !x.Get(field).Equal(y.Get(field)) {
			return name
		}
	}
	return ""
}
