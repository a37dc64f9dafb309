package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
)

// A manifest is the top level of most kinds.
type manifest[Spec, Status any] struct {
	source
	Metadata metadata `k8s:"metadata"`
	Spec     Spec     `k8s:"spec"`
	Status   Status   `k8s:"status"`
}

func (manifest[_, _]) unread() []string { return []string{"apiVersion", "kind"} }

// ignored takes the place of a spec or status that does not matter.
type ignored = *document.Node

type metadata struct {
	source
	Name              string           `k8s:"name"`
	Namespace         string           `k8s:"namespace"`
	UID               string           `k8s:"uid"`
	Labels            stringMap        `k8s:"labels"`
	Annotations       *document.Node   `k8s:"annotations"`
	OwnerReferences   []ownerReference `k8s:"ownerReferences"`
	CreationTimestamp string           `k8s:"creationTimestamp"`
	DeletionTimestamp string           `k8s:"deletionTimestamp"`
}

var unreadMetadata = strings.Fields(`clusterName deletionGracePeriodSeconds
	finalizers generateName generation managedFields resourceVersion selfLink`)

func (metadata) unread() []string { return unreadMetadata }

// stored reports whether the object comes from an API server, and so has been
// through admission.
func (m metadata) stored() bool { return m.UID != "" }

// A summary is what is kept at hand of the metadata of a pod or workload.
type summary struct {
	created          string
	stored, deleting bool
	controller       struct{ kind, name string } // empty unless that is a workload
}

func (m metadata) summary() summary {
	s := summary{created: m.CreationTimestamp, stored: m.stored(), deleting: m.DeletionTimestamp != ""}
	ref := m.controller()
	s.controller.kind, s.controller.name = ref.Kind, ref.Name
	return s
}

// objectCopies start the keys under which tools keep a copy of the whole object, with
// any secrets in it. They are left in a dump that somebody has cleaned for editing.
var objectCopies = []string{
	"kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
}

// ownAnnotations returns nil for an object from an API server: it has those of every tool
// that saw it, and readers would see them.
func (m metadata) ownAnnotations() *document.Node {
	if m.stored() || m.node.Get("resourceVersion") != nil {
		return nil
	}
	return m.Annotations
}

// annotations returns those that whoever starts the work may need. They have no
// bearing on placement, so one that cannot be kept is no error.
func (m metadata) annotations(origin document.Origin, path document.Path) map[string]string {
	if m.ownAnnotations() == nil {
		return nil
	}
	kept := map[string]string{}
	for _, f := range m.Annotations.Fields {
		switch {
		case slices.ContainsFunc(objectCopies, func(start string) bool { return strings.HasPrefix(f.Key, start) }):
		case selector.CheckKey(f.Key) != nil || f.Value.Kind == document.Map || f.Value.Kind == document.List:
			origin.Notef(f.Line, "skipped: the annotation %.80q, which needs a valid key and text for a value", f.Key)
		default:
			if kept[f.Key] = ""; f.Value.Kind != document.Null {
				kept[f.Key] = f.Value.Text
			}
			origin.Mark(path.Key(f.Key), f.Line)
		}
	}
	return kept
}

// requireName returns the name of an object that needs one.
func (m metadata) requireName(origin document.Origin) string {
	switch {
	case m.Name != "":
		origin.Mark("name", m.line("name"))
		origin.Mark("namespace", m.line("namespace"))
	case m.node.Get("generateName") != nil:
		m.errorf("generateName", "schedd does not generate names; give metadata.name")
	default:
		origin.Errorf(origin.Line(""), "metadata.name is missing")
	}
	return m.Name
}

func (im *Importer) namespaceOf(m metadata) string { return cmp.Or(m.Namespace, im.options.Namespace) }
