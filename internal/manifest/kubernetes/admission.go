package kubernetes

import (
	"maps"
	"slices"
	"strings"
)

type limitRangeSpec struct {
	source
	Limits []limitRangeItem `k8s:"limits"`
}

type limitRangeItem struct {
	source
	Type           string    `k8s:"type"`
	Min            stringMap `k8s:"min"`
	Max            stringMap `k8s:"max"`
	Default        stringMap `k8s:"default"`
	DefaultRequest stringMap `k8s:"defaultRequest"`
	Ratio          ignored   `k8s:"maxLimitRequestRatio"`
}

// limitRange records the requests that the containers of a namespace get by default.
func (im *Importer) limitRange(o object) {
	in, defaults := decode[manifest[limitRangeSpec, ignored]](o.Scope, o.root, ""), amounts{}
	for _, item := range in.Spec.Limits {
		custom := strings.Contains(item.Type, "/") // such as openshift.io/Image
		if !custom && item.oneOf("type", item.Type, "Container", "Pod", "PersistentVolumeClaim") && item.Type == "Container" {
			// The API server fills in each of these from those before it.
			for _, m := range []stringMap{item.Min, item.Max, item.Default, item.DefaultRequest} {
				maps.Copy(defaults, parseAmounts(m))
			}
		}
	}
	namespace := im.namespaceOf(in.Metadata)
	maps.Copy(defaults, im.defaultRequests[namespace]) // the first LimitRange wins
	im.defaultRequests[namespace] = defaults
}

type runtimeClass struct {
	source
	Metadata   metadata          `k8s:"metadata"`
	Overhead   runtimeOverhead   `k8s:"overhead"`
	Scheduling runtimeScheduling `k8s:"scheduling"`
}

func (runtimeClass) unread() []string { return []string{"apiVersion", "kind", "handler"} }

type runtimeOverhead struct {
	source
	PodFixed stringMap `k8s:"podFixed"`
}

type runtimeScheduling struct {
	source
	NodeSelector stringMap    `k8s:"nodeSelector"`
	Tolerations  []toleration `k8s:"tolerations"`
}

func (im *Importer) runtimeClass(o object) {
	in := decode[runtimeClass](o.Scope, o.root, "")
	im.runtimeClasses[in.Metadata.requireName(o.origin())] = in
}

// admit adds what an API server's default admission plugins would, unless it has.
func (im *Importer) admit(t template) {
	if t.meta.stored() {
		t.addRequests(nil, t.in.Overhead)
		return
	}
	overhead := t.in.Overhead
	if class := im.runtimeClasses[t.in.RuntimeClassName]; class != nil {
		t.addRuntime(class.Scheduling)
		if class.Overhead.present() {
			overhead = class.Overhead.PodFixed
		}
	} else if t.in.RuntimeClassName != "" && !t.followed {
		t.in.warnf("runtimeClassName", "the RuntimeClass %.253q is not in the input, so its node selector, tolerations and overhead are not added; add it with another -f", t.in.RuntimeClassName)
	}
	t.addRequests(im.defaultRequests[t.namespace], overhead)
}

func (t template) addRuntime(class runtimeScheduling) {
	for _, e := range class.NodeSelector.entries {
		if slices.ContainsFunc(t.in.NodeSelector.entries, func(own entry) bool { return own.key == e.key && own.value != e.value }) {
			t.in.errorf("nodeSelector", "its RuntimeClass asks for %.80q to be %.80q; remove that label here", e.key, e.value)
		}
	}
	restrict(t.out, []labelTerms{class.NodeSelector.equalities(ownLabels)})
	for _, in := range class.Tolerations {
		t.tolerate(in.translate())
	}
}
