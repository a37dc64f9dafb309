// Package query answers the reads: Get, List and Explain.
//
// A read changes nothing, and so can run on any member's state. It runs under the state's
// lock, and therefore limits its own size: a list by pages, and Explain by refusing.
package query

import (
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement/explain"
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
	default:
		return Op{}, false
	}
}

// newOp makes an Op of a function with a typed response.
func newOp[R proto.Message](cost int, run func(explain.Explainer, *reconcile.Memory) (R, error)) Op {
	return Op{cost, func(e explain.Explainer, m *reconcile.Memory) (proto.Message, error) { return run(e, m) }}
}
