package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) release(r *v1.ReleaseRequest) *Op {
	p.podRefs(p.Field("pods"), r.GetPods())
	bySelector := !validate.Blank(r.GetSelector())
	switch {
	case len(r.GetPods()) == 0 && !bySelector:
		p.Field("pods").Fail("is required, or else selector; the selector * means every pod")
	case len(r.GetPods()) > 0 && bySelector:
		p.Field("selector").Fail("cannot be combined with pods")
	case !bySelector && (r.GetNamespace() != "" || r.GetAllNamespaces()):
		p.Field("namespace").Fail("applies only to selector; give each of pods its own namespace")
	}
	pods := p.scopedSelector(r)

	return writing(func(b *Batch) (*v1.ReleaseResponse, error) {
		response := &v1.ReleaseResponse{}
		found, err := findPods(b.state, "pods", r.GetPods())
		if err != nil {
			return nil, err
		}
		if bySelector {
			found, response.More = firstMatching(b.state, pods)
		}
		for _, pod := range found {
			if pod != nil {
				response.Released = append(response.Released, &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: uid(pod)})
				b.tx.DeletePod(pod)
			}
		}
		return response, nil
	})
}

// scoped is a request with a pod selector and the namespace that it looks in.
type scoped interface {
	GetSelector() string
	GetNamespace() string
	GetAllNamespaces() bool
}

func (p *preparation) scopedSelector(r scoped) selector.Selector {
	validate.OptionalName(p.Field("namespace"), r.GetNamespace())
	pods := validate.PodSelector(p.Field("selector"), r.GetSelector())
	if r.GetAllNamespaces() {
		if r.GetNamespace() != "" {
			p.Field("allNamespaces").Fail("cannot be combined with namespace")
		}
		return pods
	}
	return pods.InNamespace(cmp.Or(r.GetNamespace(), defaultNamespace))
}

// firstMatching returns as many pods as one call may release, by namespace and name.
func firstMatching(s *placement.State, pods selector.Selector) (found []*placement.Pod, more bool) {
	for p := range podsToList(s, "", pods, placement.AnyPhase, page{size: MaxObjects}) {
		if s.Pods.Matches(pods, p) {
			if len(found) == MaxObjects {
				return found, true
			}
			found = append(found, p)
		}
	}
	return found, false
}

// selectAtMost returns matching pods by name, and whether they are all there are. If
// they are not, it is chance which they are.
func selectAtMost(s *placement.State, pods selector.Selector, phase placement.Phase, limit int) (found []*placement.Pod, all bool) {
	all = true
	for p := range s.Pods.Select(pods, phase) {
		if len(found) == limit {
			all = false
			break
		}
		found = append(found, p)
	}
	slices.SortFunc(found, placement.ComparePods)
	return found, all
}

func (p *preparation) podRefs(list validate.Field, refs []*v1.PodRef) {
	seen := validate.Unique{}
	for i, ref := range refs {
		validate.PodRef(list.Index(i), ref)
		seen.Check(list, i, namespaceOf(ref)+"/"+ref.GetName())
	}
}

func namespaceOf(object interface{ GetNamespace() string }) string {
	return cmp.Or(object.GetNamespace(), defaultNamespace)
}

// findPods returns the pod for each reference, or nil where it is gone.
func findPods(s *placement.State, field string, refs []*v1.PodRef) ([]*placement.Pod, error) {
	pods := make([]*placement.Pod, len(refs))
	var others []apierror.Violation
	for i, ref := range refs {
		p := s.Pod(namespaceOf(ref), ref.GetName())
		if pods[i] = p; p != nil && ref.GetUid() != "" && ref.GetUid() != uid(p) {
			others = append(others, apierror.Violation{
				Field:       fmt.Sprintf("%s[%d].uid", field, i),
				Description: otherUID(p),
			})
		}
	}
	if others != nil {
		return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_UID_DIFFERS, others...)
	}
	return pods, nil
}
