package view

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxHeldNodes keeps a list of the pods of a large set from naming every node for each.
const maxHeldNodes = 100

// NamespaceOf shows a namespace, applied or not, with its whole status.
func NamespaceOf(s *placement.State, name string) *v1.Namespace {
	a := s.Accounts.Of(name)
	n := a.AsNamespace()
	shown := shallow.Copy(n.Object)
	shown.Status = &v1.NamespaceStatus{Revision: n.Revision, ApplySet: n.ApplySet.String(), Used: a.Used(), Share: s.Accounts.ShareOf(a), Pending: int32(a.Pending())}
	return shown
}

// Queue shows how a stored pod stands among those that wait, or returns nil if it has a node.
func Queue(s *placement.State, p *placement.Pod) *v1.QueueStatus {
	if p.Node != "" {
		return nil
	}
	status := Held(s, p)
	if status == nil {
		status = &v1.QueueStatus{}
	}
	status.Position = int32(s.Queue.Position(p))
	return status
}

// Held is Queue without the position, which can take long to find. It returns nil if the pod holds no room.
func Held(s *placement.State, p *placement.Pod) *v1.QueueStatus {
	hold := s.Holds.Of(p)
	if hold == nil {
		return nil
	}
	nodes := hold.Nodes()
	status := &v1.QueueStatus{HeldNodes: nodes[:min(len(nodes), maxHeldNodes)], HeldNodeCount: int32(len(nodes)), StartTime: second(hold.Object.GetStart())}
	if firm := hold.Object.GetFirm(); status.StartTime == nil && firm > s.Clock() {
		status.FirmTime = second(firm)
	}
	return status
}

// EndTime returns when a pod's time limit runs out, or nil if it has none or no node.
func EndTime(p *placement.Pod) *timestamppb.Timestamp { return second(p.EndTime()) }
