package kubernetes

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// nameAnnotation holds the name of a workload whose group has another. It tells that
// group from the one of a workload that is really called NAME.KIND.
const nameAnnotation = "schedd/name"

// A Lookup is given outlines of groups, which show only their names and kinds. For each
// it returns the stored group of that name if that is of the same kind, and otherwise nil.
type Lookup func(outlines []*v1.Group) []*v1.Group

func (w *workload) longName() string { return w.name + "." + strings.ToLower(w.kind) }

func (w *workload) outline(name string) *v1.Group {
	g := &v1.Group{Namespace: w.namespace, Name: name, Sticky: w.kind == kindStatefulSet, Annotations: map[string]string{document.KindAnnotation: w.kind}}
	if w.perNode() {
		g.Each = &v1.Each{}
	} else if w.kind == kindJob {
		g.Spec = &v1.PodSpec{Labels: map[string]string{"job-name": w.name}}
	}
	return g
}

// storedUnder returns the group that each workload has under its name, and under its long one.
func (im *Importer) storedUnder(workloads []*workload) (plain, long []*v1.Group) {
	stored := make([]*v1.Group, 2*len(workloads))
	if im.options.Stored != nil && len(workloads) > 0 {
		for i, w := range workloads {
			stored[i], stored[len(workloads)+i] = w.outline(w.name), w.outline(w.longName())
		}
		stored = im.options.Stored(stored)
	}
	plain, long = stored[:len(workloads)], stored[len(workloads):]
	for i, w := range workloads {
		if notes := long[i].GetAnnotations(); notes[document.KindAnnotation] != "" && notes[nameAnnotation] != w.name {
			long[i] = nil
		}
	}
	return plain, long
}

// groupNames names the group of each workload, and notes which stored one that is.
// Kubernetes lets workloads of different kinds share a name, and each of those gets its
// kind added. One that is stored keeps the name that it has, or its pods would be doubled.
func (im *Importer) groupNames(workloads []*workload) map[*workload]string {
	kinds, names, taken := map[objectID][]string{}, map[*workload]string{}, map[objectID]bool{}
	for _, w := range workloads {
		id := objectID{w.namespace, w.name}
		kinds[id] = append(kinds[id], w.kind)
	}
	plain, long := im.storedUnder(workloads)
	for i, w := range workloads {
		id := objectID{w.namespace, w.name}
		other := slices.IndexFunc(kinds[id], func(kind string) bool { return kind != w.kind && w.name != "" })
		switch {
		case other >= 0 && (long[i] != nil || plain[i] == nil || taken[id]):
			names[w], w.stored = w.longName(), long[i]
			w.origin.Warnf(w.origin.Line("name"), "a %s has the same name, so this group is named %q", kinds[id][other], names[w])
		case plain[i] == nil && long[i] != nil && kinds[objectID{w.namespace, w.longName()}] == nil:
			names[w], w.stored = w.longName(), long[i]
			w.origin.Notef(w.origin.Line("name"), "it is stored as the group %q", names[w])
		default:
			names[w], w.stored, taken[id] = w.name, plain[i], true
		}
	}
	return names
}
