package query

import (
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func getPod(c *request.Compiler, r *v1.GetPodRequest) Op {
	validate.OptionalName(c.Field("namespace"), r.GetNamespace())
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.GetPodResponse, error) {
		pod := e.State.Pod(request.NamespaceOf(r), r.GetName())
		if pod == nil {
			return nil, request.PodNotFound(request.NamespaceOf(r), r.GetName())
		}
		return &v1.GetPodResponse{Pod: view.Pod(e, pod), Revision: e.State.Revision()}, nil
	})
}

func getGroup(c *request.Compiler, r *v1.GetGroupRequest) Op {
	validate.OptionalName(c.Field("namespace"), r.GetNamespace())
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, m *reconcile.Memory) (*v1.GetGroupResponse, error) {
		g := e.State.Group(request.NamespaceOf(r), r.GetName())
		if g == nil {
			return nil, request.GroupNotFound(request.NamespaceOf(r), r.GetName())
		}
		return &v1.GetGroupResponse{Group: m.GroupView(e, g), Revision: e.State.Revision()}, nil
	})
}

func getNode(c *request.Compiler, r *v1.GetNodeRequest) Op {
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.GetNodeResponse, error) {
		n := e.State.Node(r.GetName())
		if n == nil {
			return nil, request.NodeNotFound(e.State, r.GetName())
		}
		return &v1.GetNodeResponse{Node: view.Node(e.State, n), Revision: e.State.Revision()}, nil
	})
}

func getProfile(c *request.Compiler, r *v1.GetProfileRequest) Op {
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.GetProfileResponse, error) {
		profile := e.State.Profile(r.GetName())
		if profile == nil {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND,
				"there is no profile %q%s", r.GetName(), request.SimilarProfile(e.State, r.GetName()))
		}
		return &v1.GetProfileResponse{Profile: view.Profile(profile), Revision: e.State.Revision()}, nil
	})
}

func getNamespace(c *request.Compiler, r *v1.GetNamespaceRequest) Op {
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.GetNamespaceResponse, error) {
		n := e.State.Namespace(r.GetName())
		if n == nil {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "no Namespace %q has been applied", r.GetName())
		}
		return &v1.GetNamespaceResponse{Namespace: view.Namespace(n), Revision: e.State.Revision()}, nil
	})
}
