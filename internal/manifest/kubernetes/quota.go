package kubernetes

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const kindQuota = "ResourceQuota"

type quotaSpec struct {
	source
	Hard          stringMap `k8s:"hard"`
	Scopes        []ignored `k8s:"scopes"`
	ScopeSelector ignored   `k8s:"scopeSelector"`
}

// A resourceQuota is the part of a ResourceQuota that bounds what placed pods request.
type resourceQuota struct {
	origin    document.Origin
	namespace string
	bounds    amounts
}

func (im *Importer) resourceQuota(o object) {
	in := decode[manifest[quotaSpec, ignored]](o.Scope, o.root, "")
	if len(in.Spec.Scopes) > 0 || in.Spec.ScopeSelector.Get("matchExpressions") != nil {
		o.Warnf(o.root.Line, "skipped: it has scopes, and a namespace's quota counts all of its pods")
		return
	}
	bounds, given := amounts{}, parseAmounts(in.Spec.Hard)
	var others []string
	for _, e := range in.Spec.Hard.entries {
		if name, ok := boundResource(e.key); ok {
			bounds.lower(name, given[e.key])
		} else {
			others = append(others, prose.Excerpt(e.key, 80))
		}
	}
	if others != nil {
		in.Spec.warnf("hard", "not translated: %s; a quota bounds only the requests of pods, and their number", prose.ListSome(others, 10))
	}
	if len(bounds) > 0 {
		im.quotas = append(im.quotas, resourceQuota{o.origin(), im.namespaceOf(in.Metadata), bounds})
	}
}

// boundResource returns the resource whose requests a key of spec.hard bounds, if it is such a key.
func boundResource(key string) (name string, ok bool) {
	name, ofRequests := strings.CutPrefix(key, "requests.")
	if isPodLevel(name) || name == "ephemeral-storage" || key == quantity.Pods {
		return name, true
	}
	return name, ofRequests && strings.Contains(name, "/") // requests.storage is of claims
}

// addQuotas gives each namespace of the input the lowest bounds of its ResourceQuotas. It makes
// no namespace for one, since applying that would remove the labels of the stored one.
func (im *Importer) addQuotas(objects []document.Object) {
	if im.options.Deleting || im.quotas == nil {
		return
	}
	namespaces := map[string]*v1.Namespace{}
	for _, o := range objects {
		if n, ok := o.Message.(*v1.Namespace); ok {
			namespaces[n.GetName()] = n
		}
	}
	lowest := map[*v1.Namespace]amounts{}
	for _, q := range im.quotas {
		n := namespaces[q.namespace]
		switch {
		case n == nil:
			q.origin.Warnf(q.origin.Line(""), "skipped: the Namespace %.253q is not in the input; add it with another -f, and it gets this quota", q.namespace)
			continue
		case lowest[n] != nil:
		case len(n.GetQuota()) > 0 || slices.Contains(n.GetUnset(), "quota"):
			q.origin.Warnf(q.origin.Line(""), "skipped: the Namespace %.253q gives its own quota", q.namespace)
			continue
		default:
			lowest[n] = amounts{}
		}
		for name, amount := range q.bounds {
			lowest[n].lower(name, amount)
		}
		n.Quota = lowest[n].format()
	}
}
