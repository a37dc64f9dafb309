// Package query answers the reads: Get, List and Explain.
//
// A read changes nothing, and so can run on any member's state. It runs under the state's
// lock, and therefore limits its own size: a list by pages, and Explain by refusing.
package query

import (
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Op is a valid, compiled read.
type Op struct {
	// Cost is roughly how many objects it visits.
	Cost int
	// Run answers it. The memory is nil on a member that does not lead.
	Run func(explain.Explainer, *reconcile.Memory) (proto.Message, error)
}

// Prepare compiles a request, if it is a read.
func Prepare(c *request.Compiler, message proto.Message) (op Op, ok bool) {
	switch r := message.(type) {
	case *v1.GetPodRequest:
		return getPod(c, r), true
	case *v1.GetGroupRequest:
		return getGroup(c, r), true
	case *v1.GetNodeRequest:
		return getNode(c, r), true
	case *v1.GetProfileRequest:
		return getProfile(c, r), true
	case *v1.GetNamespaceRequest:
		return getNamespace(c, r), true
	case *v1.ListPodsRequest:
		return listPods(c, r), true
	case *v1.ListTasksRequest:
		return listTasks(c, r), true
	case *v1.ListGroupsRequest:
		return listGroups(c, r), true
	case *v1.ListNodesRequest:
		return listNodes(c, r), true
	case *v1.ListProfilesRequest:
		return listProfiles(c, r), true
	case *v1.ListNamespacesRequest:
		return listNamespaces(c, r), true
	case *v1.ExplainRequest:
		return explainCall(c, r), true
	case *v1.ListDenialsRequest:
		return newOp(1, listDenials), true
	default:
		return Op{}, false
	}
}

// newOp makes an Op of a function with a typed response.
func newOp[R proto.Message](cost int, run func(explain.Explainer, *reconcile.Memory) (R, error)) Op {
	return Op{cost, func(e explain.Explainer, m *reconcile.Memory) (proto.Message, error) { return run(e, m) }}
}

func getPod(c *request.Compiler, r *v1.GetPodRequest) Op {
	validate.OptionalName(c.Field("namespace"), r.GetNamespace())
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.GetPodResponse, error) {
		pod := e.State.Pod(request.NamespaceOf(r), r.GetName())
		if pod == nil {
			return nil, request.PodNotFound(request.NamespaceOf(r), r.GetName())
		}
		return &v1.GetPodResponse{Pod: showPod(e, pod), Revision: e.State.Revision()}, nil
	})
}

// showPod is view.Pod with its place in line, and with what a stored move waits for as the reason, or else why its run has not started.
func showPod(e explain.Explainer, p *placement.Pod) *v1.Pod {
	shown := view.Pod(e, p)
	if shown.Status.Queue = view.Queue(e.State, p); p.Move != nil {
		shown.Status.Reason = "it is to leave " + p.Node + ": " + disrupt.WhyLeaving(e, p)
	} else if p.Node != "" {
		shown.Status.Reason = view.WhyNotStarted(e.State, p)
	}
	return shown
}

// versionsOf shows the specs that a group has had, and its present one.
func versionsOf(s *placement.State, g *placement.Group) (versions []*v1.GroupVersion, err error) {
	for _, v := range g.Versions {
		spec := &v1.PodSpec{}
		if err := proto.Unmarshal(v.GetSpec(), spec); err != nil {
			return nil, err
		}
		versions = append(versions, &v1.GroupVersion{Version: v.GetVersion(), Spec: spec, CreateTime: view.Time(v.GetTime()), Complete: v.GetComplete()})
	}
	return append(versions, &v1.GroupVersion{
		Version: g.Version(), Spec: g.Spec.Object, CreateTime: view.Time(g.Progress.GetTime()), Complete: reconcile.RolledOutInFull(s, g),
	}), nil
}

func getGroup(c *request.Compiler, r *v1.GetGroupRequest) Op {
	validate.OptionalName(c.Field("namespace"), r.GetNamespace())
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, m *reconcile.Memory) (*v1.GetGroupResponse, error) {
		g := e.State.Group(request.NamespaceOf(r), r.GetName())
		if g == nil {
			return nil, request.GroupNotFound(request.NamespaceOf(r), r.GetName())
		}
		response := &v1.GetGroupResponse{Group: m.GroupView(e, g), Revision: e.State.Revision()}
		var err error
		if r.GetWithVersions() {
			response.Versions, err = versionsOf(e.State, g)
		}
		return response, err
	})
}

// maxNodesForSuggestion is lower than for other calls, because every new agent gets a missing node.
const maxNodesForSuggestion = 1000

func getNode(c *request.Compiler, r *v1.GetNodeRequest) Op {
	validate.Name(c.Field("name"), r.GetName())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.GetNodeResponse, error) {
		n := e.State.Node(r.GetName())
		if n == nil && e.State.Nodes.Len() > maxNodesForSuggestion {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no node %q", r.GetName())
		}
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
		if e.State.Namespace(r.GetName()) == nil {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "no Namespace %q has been applied", r.GetName())
		}
		return &v1.GetNamespaceResponse{Namespace: view.NamespaceOf(e.State, r.GetName()), Revision: e.State.Revision()}, nil
	})
}

func listDenials(e explain.Explainer, _ *reconcile.Memory) (*v1.ListDenialsResponse, error) {
	return &v1.ListDenialsResponse{Denials: e.State.Denials(), Revision: e.State.Revision()}, nil
}
