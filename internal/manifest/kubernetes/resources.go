package kubernetes

import (
	"maps"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/quantity"
)

type container struct {
	source
	Name          *document.Node  `k8s:"name"`
	Resources     resources       `k8s:"resources"`
	Ports         []containerPort `k8s:"ports"`
	RestartPolicy string          `k8s:"restartPolicy"`
}

var unreadContainer = strings.Fields(`args command env envFrom image imagePullPolicy lifecycle livenessProbe
	readinessProbe resizePolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
	terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir`)

func (container) unread() []string { return unreadContainer }

// isSidecar reports whether an init container keeps running beside the others.
func (c container) isSidecar() bool { return c.RestartPolicy == "Always" }

type resources struct {
	source
	Requests stringMap `k8s:"requests"`
	Limits   stringMap `k8s:"limits"`
	// Claims refer to the pod's resourceClaims, which get the warning.
	Claims ignored `k8s:"claims"`
}

// requests takes a limit for the request where there is none.
func (r resources) requests() amounts {
	requests := parseAmounts(r.Limits)
	maps.Copy(requests, parseAmounts(r.Requests))
	return requests
}

// addRequests works out the most that the pod needs at any one time. A container gets
// the defaults for the resources that it does not name.
func (t template) addRequests(defaults amounts, overhead stringMap) {
	total := t.containerRequests(defaults)
	if limits := parseAmounts(t.in.Resources.Limits); len(limits) > 0 {
		// A pod-level limit gives way to what the containers themselves ask for, except
		// that huge pages are never overcommitted.
		for name, amount := range t.containerRequests(nil) {
			if _, limited := limits[name]; !limited || !strings.HasPrefix(name, "hugepages-") {
				limits[name] = amount
			}
		}
		maps.DeleteFunc(limits, func(name string, _ resource.Quantity) bool { return !isPodLevel(name) })
		maps.Copy(total, limits)
	}
	maps.Copy(total, parseAmounts(t.in.Resources.Requests))
	total.add(parseAmounts(overhead))
	for _, m := range []stringMap{t.in.Resources.Requests, t.in.Resources.Limits} {
		for _, e := range m.entries {
			if !isPodLevel(e.key) && !t.meta.stored() {
				m.entryErrorf(e, "only cpu, memory and hugepages can be given for a whole pod; move it to a container")
			}
		}
	}

	// A request of 0 must not keep the pod off a node that is overfull.
	maps.DeleteFunc(total, func(_ string, amount resource.Quantity) bool { return amount.IsZero() })
	t.out.Requests = total.format()
	t.origin.Mark("spec.requests", t.in.line("containers"))
}

func isPodLevel(name string) bool {
	return name == "cpu" || name == "memory" || strings.HasPrefix(name, "hugepages-")
}

func (t template) containerRequests(defaults amounts) amounts {
	requestsOf := func(c container) amounts {
		requests := amounts{}
		requests.add(defaults)
		maps.Copy(requests, c.Resources.requests())
		return requests
	}
	running, starting := amounts{}, amounts{}
	for _, c := range t.in.InitContainers {
		c.oneOfOrEmpty("restartPolicy", c.RestartPolicy, "Always", "OnFailure", "Never")
		if c.isSidecar() {
			running.add(t.status.held("initContainerStatuses", c, requestsOf(c)))
			continue
		}
		for name, amount := range requestsOf(c) {
			amount.Add(running[name]) // the sidecars started so far
			starting.raise(name, amount)
		}
	}
	for _, c := range t.in.Containers {
		running.add(t.status.held("containerStatuses", c, requestsOf(c)))
	}
	for name, amount := range starting {
		running.raise(name, amount)
	}
	return running
}

// amounts holds quantities by resource name.
type amounts map[string]resource.Quantity

// plausibleQuantity keeps out what the library would take for 0, such as "Gi",
// and exponents that it would spend minutes on.
var plausibleQuantity = regexp.MustCompile(`^\+?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2}|[a-zA-Z]{0,2})$`)

func parseAmounts(m stringMap) amounts {
	parsed := make(amounts, len(m.entries))
	for _, e := range m.entries {
		text := strings.TrimSpace(e.value)
		if !plausibleQuantity.MatchString(text) {
			text = "" // which the library refuses
		}
		amount, err := resource.ParseQuantity(text)
		if err != nil {
			m.entryErrorf(e, "expected a quantity of 0 or more, such as 2, 500m, 1.5G or 512Mi, found %.80q", e.value)
			continue
		}
		// This cannot wait for the server: the library prints 1000E as 1.
		if amount.CmpInt64(int64(quantity.Max/quantity.One)) > 0 {
			m.entryErrorf(e, "%q is too large; the most is %s", e.value, quantity.Max)
			continue
		}
		amount.RoundUp(resource.Milli) // as the API server does
		parsed[e.key] = amount
	}
	return parsed
}

func (a amounts) add(b amounts) {
	for name, amount := range b {
		sum := a[name].DeepCopy()
		sum.Add(amount)
		a[name] = sum
	}
}

func (a amounts) raise(name string, to resource.Quantity) {
	if present, ok := a[name]; !ok || to.Cmp(present) > 0 {
		a[name] = to
	}
}

func (a amounts) lower(name string, to resource.Quantity) {
	if present, ok := a[name]; !ok || to.Cmp(present) < 0 {
		a[name] = to
	}
}

func (a amounts) format() map[string]string {
	texts := make(map[string]string, len(a))
	for name, amount := range a {
		texts[name] = amount.String()
	}
	return texts
}
