package engine

import (
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) getPod(r *v1.GetPodRequest) *Op {
	validate.OptionalName(p.Field("namespace"), r.GetNamespace())
	validate.Name(p.Field("name"), r.GetName())
	return readingInTerm(1, func(e explain.Explainer, _ *LeaderState) (*v1.GetPodResponse, error) {
		s := e.State
		pod := s.Pod(namespaceOf(r), r.GetName())
		if pod == nil {
			return nil, podNotFound(namespaceOf(r), r.GetName())
		}
		return &v1.GetPodResponse{Pod: podView(e, pod), Revision: s.Revision()}, nil
	})
}

func (p *preparation) getGroup(r *v1.GetGroupRequest) *Op {
	validate.OptionalName(p.Field("namespace"), r.GetNamespace())
	validate.Name(p.Field("name"), r.GetName())
	return readingInTerm(1, func(e explain.Explainer, t *LeaderState) (*v1.GetGroupResponse, error) {
		s := e.State
		g := s.Group(namespaceOf(r), r.GetName())
		if g == nil {
			return nil, groupNotFound(namespaceOf(r), r.GetName())
		}
		return &v1.GetGroupResponse{Group: groupView(e, t, g), Revision: s.Revision()}, nil
	})
}

func groupNotFound(namespace, name string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no group %q in namespace %q", name, namespace)
}

func podNotFound(namespace, name string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no pod %q in namespace %q", name, namespace)
}

func (p *preparation) getNode(r *v1.GetNodeRequest) *Op {
	validate.Name(p.Field("name"), r.GetName())
	return reading(1, func(s *placement.State) (*v1.GetNodeResponse, error) {
		n := s.Node(r.GetName())
		if n == nil {
			return nil, nodeNotFound(s, r.GetName())
		}
		return &v1.GetNodeResponse{Node: nodeView(s, n), Revision: s.Revision()}, nil
	})
}

func (p *preparation) getProfile(r *v1.GetProfileRequest) *Op {
	validate.Name(p.Field("name"), r.GetName())
	return reading(1, func(s *placement.State) (*v1.GetProfileResponse, error) {
		profile := s.Profile(r.GetName())
		if profile == nil {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND,
				"there is no profile %q%s", r.GetName(), similarProfile(s, r.GetName()))
		}
		return &v1.GetProfileResponse{Profile: profileView(profile), Revision: s.Revision()}, nil
	})
}

func (p *preparation) getNamespace(r *v1.GetNamespaceRequest) *Op {
	validate.Name(p.Field("name"), r.GetName())
	return reading(1, func(s *placement.State) (*v1.GetNamespaceResponse, error) {
		n := s.Namespace(r.GetName())
		if n == nil {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "no Namespace %q has been applied", r.GetName())
		}
		return &v1.GetNamespaceResponse{Namespace: namespaceView(n), Revision: s.Revision()}, nil
	})
}
