package manifest

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Bundle holds the objects of some inputs, each kind in the order read. Pods may share
// a spec, so change a copy of one.
type Bundle struct {
	Namespaces []*v1.Namespace
	Profiles   []*v1.Profile
	Nodes      []*v1.Node
	Groups     []*v1.Group
	Pods       []*v1.Pod

	// Intents are those of the groups that came from Kubernetes workloads.
	Intents map[*v1.Group]kubernetes.Intent

	// Remarks say what was skipped, was not translated or is relied on.
	Remarks []Remark

	origins map[string][]document.Origin // by the JSON name of each slice above
}

// A Remark is a warning or a note, which prints as a whole line.
type Remark = document.Remark

var objectField = regexp.MustCompile(`^(\w+)\[(\d+)\](?:\.(.+))?$`)

// Locate turns the path of a field in a request, indexed as the bundle's slices
// are, into its place in the input:
//
//	pods[3].spec.limits[0].max
//	web.yaml:14: pod "web": spec.limits[0].max
//
// The line is the nearest one known. Any other path is returned as it is.
func (b *Bundle) Locate(field string) located.Text {
	parts := objectField.FindStringSubmatch(field)
	if parts == nil {
		return located.Text{Text: field}
	}
	origins, path := b.origins[parts[1]], parts[3]
	i, err := strconv.Atoi(parts[2])
	if err != nil || i >= len(origins) {
		return located.Text{Text: field}
	}
	return origins[i].Where(origins[i].Line(document.Path(path))).Then(path)
}

const defaultNamespace = "default"

// An identity is what two objects must not share.
type identity struct{ list, namespace, name string }

// add appends an object. A pod or group that names no namespace gets the one given.
func (b *Bundle) add(o document.Object, namespace string) identity {
	settle := func(own *string) string {
		*own = cmp.Or(*own, namespace)
		return cmp.Or(*own, defaultNamespace)
	}
	var id identity
	switch m := o.Message.(type) {
	case *v1.Namespace:
		b.Namespaces, id = append(b.Namespaces, m), identity{"namespaces", "", m.GetName()}
	case *v1.Profile:
		b.Profiles, id = append(b.Profiles, m), identity{"profiles", "", m.GetName()}
	case *v1.Node:
		b.Nodes, id = append(b.Nodes, m), identity{"nodes", "", m.GetName()}
	case *v1.Group:
		b.Groups, id = append(b.Groups, m), identity{"groups", settle(&m.Namespace), m.GetName()}
	case *v1.Pod:
		b.Pods, id = append(b.Pods, m), identity{"pods", settle(&m.Namespace), m.GetName()}
	}
	b.origins[id.list] = append(b.origins[id.list], o.Origin)
	return id
}
