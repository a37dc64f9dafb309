package access

import (
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/shallow"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Readable returns the only namespaces whose pods may be named to the caller, or nil for
// all. A caller without TLS is nil.
func (id *Identity) Readable() []string {
	if id == nil || id.Role != Writer {
		return nil
	}
	return id.Namespaces
}

// ConfinePreemption makes a writer's pods that name no victims evict only in their own
// namespace. Refusing them would refuse every Kubernetes workload, which preempts
// unless it says otherwise.
func (id Identity) ConfinePreemption(request proto.Message) {
	if id.Role != Writer {
		return
	}
	// Specs are shared, within a request and with other calls.
	confined := map[*v1.PodSpec]*v1.PodSpec{}
	confine := func(spec *v1.PodSpec) *v1.PodSpec {
		if !spec.GetPreempt() || !validate.Blank(spec.GetVictims()) {
			return spec
		}
		if confined[spec] == nil {
			confined[spec] = shallow.Copy(spec)
			confined[spec].PreemptWithinNamespace = true
		}
		return confined[spec]
	}
	if r, ok := request.(interface{ GetPods() []*v1.Pod }); ok {
		for _, pod := range r.GetPods() {
			pod.Spec = confine(pod.GetSpec())
		}
	}
	if r, ok := request.(interface{ GetGroups() []*v1.Group }); ok {
		for _, g := range r.GetGroups() {
			g.Spec = confine(g.GetSpec())
		}
	}
	if r, ok := request.(*v1.UpdatePodsRequest); ok {
		for _, u := range r.GetUpdates() {
			u.Spec = confine(u.GetSpec())
		}
	}
}
