package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const defaultNamespace = "default"

// namespaced is an object, a reference to one, or a request that looks in a namespace.
type namespaced interface{ GetNamespace() string }

// selecting is a request that picks pods or groups with a selector.
type selecting interface {
	namespaced
	GetSelector() string
}

// listing is one that looks in `default` unless it says otherwise.
type listing interface {
	selecting
	GetAllNamespaces() bool
}

func namespaceOf(object namespaced) string { return cmp.Or(object.GetNamespace(), defaultNamespace) }

func (r *review) place(request *v1.PlaceRequest) {
	r.pods(request.GetPods())
	if old := request.GetReplaces(); old != nil {
		r.own(r.field("replaces").Field("namespace"), old)
	}
}

func (r *review) release(request *v1.ReleaseRequest) {
	allOwn(r, "pods", request.GetPods())
	if !validate.Blank(request.GetSelector()) {
		r.list(request)
	}
}

// applying is an Apply, or the Diff of one.
type applying interface {
	GetNamespaces() []*v1.Namespace
	GetProfiles() []*v1.Profile
	GetNodes() []*v1.Node
	GetGroups() []*v1.Group
	GetPods() []*v1.Pod
	GetForce() bool
	GetSet() *v1.ApplySet
}

func (r *review) apply(request applying) {
	// The engine prunes only what the caller may read, and a writer may delete all of that.
	if set := request.GetSet(); set != nil {
		r.own(r.field("set").Field("namespace"), set)
	}
	// The labels of a namespace, even its own, decide whose rules apply to its pods.
	r.none("namespaces", len(request.GetNamespaces()))
	r.none("profiles", len(request.GetProfiles()))
	r.none("nodes", len(request.GetNodes()))
	r.noForce(request.GetForce())
	allOwn(r, "groups", request.GetGroups())
	for i, group := range request.GetGroups() {
		r.spec(r.field("groups").Index(i).Field("spec"), group.GetSpec(), namespaceOf(group))
	}
	r.pods(request.GetPods())
}

func (r *review) diff(request *v1.DiffRequest) {
	r.apply(request)
	allOwn(r, "release", request.GetRelease())
}

func (r *review) delete(request *v1.DeleteRequest) {
	r.none("namespaces", len(request.GetNamespaces()))
	r.none("profiles", len(request.GetProfiles()))
	r.none("nodes", len(request.GetNodes()))
	allOwn(r, "groups", request.GetGroups())
	allOwn(r, "pods", request.GetPods())
}

func (r *review) scale(request *v1.ScaleRequest) {
	r.own(r.field("group").Field("namespace"), request.GetGroup())
}

func (r *review) updatePods(request *v1.UpdatePodsRequest) {
	r.noForce(request.GetForce())
	for i, update := range request.GetUpdates() {
		f := r.field("updates").Index(i)
		r.own(f.Field("pod").Field("namespace"), update.GetPod())
		r.spec(f.Field("spec"), update.GetSpec(), namespaceOf(update.GetPod()))
	}
}

func (r *review) movePods(request *v1.MovePodsRequest) {
	r.noForce(request.GetForce())
	if request.GetIgnoreBudgets() {
		r.deny(r.field("ignoreBudgets"), "may not ignore budgets, since a profile may have set them; that takes the role admin")
	}
	allOwn(r, "moves", request.GetMoves())
	for i, m := range request.GetMoves() {
		if m.GetMovedFor() != nil {
			r.own(r.field("moves").Index(i).Field("movedFor").Field("namespace"), m.GetMovedFor())
		}
	}
}

func (r *review) report(request *v1.ReportRequest) { allOwn(r, "reports", request.GetReports()) }

func (r *review) steerRollout(request *v1.SteerRolloutRequest) {
	r.own(r.field("group").Field("namespace"), request.GetGroup())
}

func (r *review) renew(request *v1.RenewRequest) { allOwn(r, "pods", request.GetPods()) }

func (r *review) explain(request *v1.ExplainRequest) {
	allOwn(r, "stored", request.GetStored())
	allOwn(r, "pods", request.GetPods())
	allOwn(r, "groups", request.GetGroups())
}

func (r *review) get(request namespaced) { r.own(r.field("namespace"), request) }

func (r *review) history(request *v1.HistoryRequest) {
	if kind := request.GetKind(); kind == "Pod" || kind == "Group" {
		r.get(request)
	} else {
		r.selection("", request.GetNamespace())
	}
}

func (r *review) list(request listing) {
	if request.GetAllNamespaces() {
		r.selection(request.GetSelector(), "")
	} else {
		r.selection(request.GetSelector(), namespaceOf(request))
	}
}

// survey reviews a request that looks in every namespace unless it names one.
func (r *review) survey(request selecting) {
	r.selection(request.GetSelector(), request.GetNamespace())
}

func (r *review) selection(text, namespace string) {
	switch {
	case r.confines(r.field("selector"), scopedSelector{text, namespace}):
	case namespace == "":
		r.deny(r.field("namespace"), "may not look in every namespace, only in %s", r.ownNamespaces())
	case !slices.Contains(r.Namespaces, namespace):
		r.denyNamespace(r.field("namespace"), namespace)
	default:
		r.denySelector(r.field("selector"))
	}
}

func (r *review) pods(pods []*v1.Pod) {
	allOwn(r, "pods", pods)
	for i, pod := range pods {
		f := r.field("pods").Index(i)
		if pod.GetAdopt() {
			r.deny(f.Field("adopt"), "may not adopt, which overrides capacity and the rules of other pods; that takes the role admin")
		}
		r.spec(f.Field("spec"), pod.GetSpec(), namespaceOf(pod))
	}
}

// spec confines all that acts on other pods: eviction, and the rules that bind
// later pods. Affinities, spreads and soft rules affect only their own pod. A fixed port
// is taken from every namespace, but only on the pod's node, as its requests are.
func (r *review) spec(f validate.Field, spec *v1.PodSpec, namespace string) {
	if !slices.Contains(r.Namespaces, namespace) {
		return // which has been said
	}
	confine := func(f validate.Field, text string) {
		if text != "" && !r.confines(f, scopedSelector{text, namespace}) {
			r.denySelector(f)
		}
	}
	confine(f.Field("victims"), spec.GetVictims())
	// The hard rules of a profile can use the pod's peers too.
	confine(f.Field("peers"), spec.GetPeers())
	for i, conflict := range spec.GetConflicts() {
		if conflict.GetWeight() == 0 {
			confine(f.Field("conflicts").Index(i).Field("pods"), conflict.GetPods())
		}
	}
	for i, limit := range spec.GetLimits() {
		if limit.GetWeight() == 0 {
			confine(f.Field("limits").Index(i).Field("pods"), limit.GetPods())
		}
	}
	// A budget binds only its own pod, but its reasons give the number of others that are ready.
	for i, budget := range spec.GetBudgets() {
		confine(f.Field("budgets").Index(i).Field("pods"), budget.GetPods())
	}
}

func allOwn[T namespaced](r *review, list string, objects []T) {
	for i, object := range objects {
		r.own(r.field(list).Index(i).Field("namespace"), object)
	}
}

func (r *review) own(f validate.Field, object namespaced) {
	if namespace := namespaceOf(object); !slices.Contains(r.Namespaces, namespace) {
		r.denyNamespace(f, namespace)
	}
}

func (r *review) denyNamespace(f validate.Field, namespace string) {
	r.deny(f, "may not use namespace %q, only %s", namespace, r.ownNamespaces())
}

func (r *review) denySelector(f validate.Field) {
	r.deny(f, "may select pods only in %s; use .namespace only with = or in, and with those names", r.ownNamespaces())
}

func (r *review) ownNamespaces() string { return strings.Join(r.Namespaces, ", ") }

// A scopedSelector is a pod selector and where it looks by default, or "" for everywhere.
type scopedSelector struct{ text, namespace string }

// confines reports whether a selector matches only in the writer's namespaces,
// whatever labels anything has. One that does not parse makes the request invalid.
func (r *review) confines(f validate.Field, s scopedSelector) bool {
	if verdict, known := r.confined[s]; known {
		return verdict
	}
	parsed, err := selector.Parse(s.text)
	if err != nil {
		f.Fail("%v", err)
	}
	if s.namespace != "" {
		parsed = parsed.InNamespace(s.namespace)
	}
	verdict := !slices.ContainsFunc(parsed, func(a selector.Alternative) bool { return !slices.ContainsFunc(a, r.confinedBy) })
	if r.confined == nil {
		r.confined = map[scopedSelector]bool{}
	}
	r.confined[s] = verdict
	return verdict
}

func (r *review) confinedBy(t selector.Term) bool {
	foreign := func(namespace string) bool { return !slices.Contains(r.Namespaces, namespace) }
	return t.Key == selector.Namespace && (t.Op == selector.Same || t.Op == selector.In && !slices.ContainsFunc(t.Values, foreign))
}
