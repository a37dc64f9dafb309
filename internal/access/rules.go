package access

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	members  = []Role{Member}
	admins   = []Role{Member, Admin}
	readers  = []Role{Member, Admin, Reader}
	everyone = []Role{Member, Admin, Reader, Writer, Node}
)

// A rule says who may make one call.
type rule struct {
	// roles may send any request.
	roles []Role
	// writer and node let those roles send the requests that pass. Nil allows none.
	writer, node check
}

// rules has every call that a member serves.
var rules = map[string]rule{
	v1.SchedulerService_Place_FullMethodName:        {roles: admins, writer: on((*review).place)},
	v1.SchedulerService_Release_FullMethodName:      {roles: admins, writer: on((*review).release)},
	v1.SchedulerService_Apply_FullMethodName:        {roles: admins, writer: on((*review).apply), node: on((*review).register)},
	v1.SchedulerService_Delete_FullMethodName:       {roles: admins, writer: on((*review).delete)},
	v1.SchedulerService_Scale_FullMethodName:        {roles: admins, writer: on((*review).scale)},
	v1.SchedulerService_UpdatePods_FullMethodName:   {roles: admins, writer: on((*review).updatePods)},
	v1.SchedulerService_MovePods_FullMethodName:     {roles: admins, writer: on((*review).movePods)},
	v1.SchedulerService_Renew_FullMethodName:        {roles: admins, writer: on((*review).renew)},
	v1.SchedulerService_Report_FullMethodName:       {roles: admins, writer: on((*review).report), node: on((*review).aboutOwnNode)},
	v1.SchedulerService_SteerRollout_FullMethodName: {roles: admins, writer: on((*review).steerRollout)},
	v1.SchedulerService_Heartbeat_FullMethodName:    {roles: admins, node: on((*review).heartbeat)},
	v1.SchedulerService_UpdateNodes_FullMethodName:  {roles: admins},
	v1.SchedulerService_Drain_FullMethodName:        {roles: admins},

	// What GetPod shows a node is up to CheckResponse and CheckFailure.
	v1.SchedulerService_GetPod_FullMethodName:         {roles: readers, writer: on((*review).get), node: anyRequest},
	v1.SchedulerService_ListPods_FullMethodName:       {roles: readers, writer: on((*review).list), node: on((*review).aboutOwnNode)},
	v1.SchedulerService_ListTasks_FullMethodName:      {roles: readers, writer: on((*review).list), node: on((*review).aboutOwnNode)},
	v1.SchedulerService_GetGroup_FullMethodName:       {roles: readers, writer: on((*review).get)},
	v1.SchedulerService_ListGroups_FullMethodName:     {roles: readers, writer: on((*review).list)},
	v1.SchedulerService_GetNode_FullMethodName:        {roles: readers, writer: anyRequest, node: on((*review).getOwnNode)},
	v1.SchedulerService_ListNodes_FullMethodName:      {roles: readers, writer: anyRequest},
	v1.SchedulerService_GetProfile_FullMethodName:     {roles: readers, writer: anyRequest},
	v1.SchedulerService_ListProfiles_FullMethodName:   {roles: readers, writer: anyRequest},
	v1.SchedulerService_GetNamespace_FullMethodName:   {roles: readers, writer: anyRequest},
	v1.SchedulerService_ListNamespaces_FullMethodName: {roles: readers, writer: anyRequest},
	v1.SchedulerService_Watch_FullMethodName:          {roles: readers, writer: on((*review).survey), node: on((*review).aboutOwnNode)},
	v1.SchedulerService_Explain_FullMethodName:        {roles: readers, writer: on((*review).explain)},
	v1.SchedulerService_Audit_FullMethodName:          {roles: readers, writer: on((*review).survey)},
	v1.SchedulerService_Rebalance_FullMethodName:      {roles: readers, writer: on((*review).survey)},
	v1.SchedulerService_History_FullMethodName:        {roles: readers, writer: on((*review).history)},
	v1.SchedulerService_Simulate_FullMethodName:       {roles: readers},
	v1.SchedulerService_Diff_FullMethodName:           {roles: readers, writer: on((*review).diff)},

	// Output may have secrets, so it is for those who may write the pod.
	v1.SchedulerService_Logs_FullMethodName:      {roles: admins, writer: on((*review).get)},
	v1.SchedulerService_OfferLogs_FullMethodName: {roles: admins, node: on((*review).aboutOwnNode)},
	v1.SchedulerService_SendLogs_FullMethodName:  {roles: admins, node: on((*review).aboutOwnNode)},

	// Clients find the members with Status.
	v1.ClusterService_Status_FullMethodName: {roles: everyone},
	v1.ClusterService_Pause_FullMethodName:  {roles: admins},
	v1.ClusterService_Resume_FullMethodName: {roles: admins},

	v1.ClusterService_WhoAmI_FullMethodName:           {roles: everyone},
	v1.ClusterService_ListDenials_FullMethodName:      {roles: readers},
	v1.ClusterService_DenyCertificate_FullMethodName:  {roles: admins},
	v1.ClusterService_AllowCertificate_FullMethodName: {roles: admins},

	v1.ClusterService_RemoveMember_FullMethodName:       {roles: admins},
	v1.ClusterService_TransferLeadership_FullMethodName: {roles: admins},
	v1.ClusterService_SaveSnapshot_FullMethodName:       {roles: admins},
	v1.ClusterService_RestoreSnapshot_FullMethodName:    {roles: admins},
	v1.MemberService_Join_FullMethodName:                {roles: members},
	v1.MemberService_ConfirmMember_FullMethodName:       {roles: members},
	v1.MemberService_GetDigest_FullMethodName:           {roles: members},
	v1.MemberService_ForwardRenewals_FullMethodName:     {roles: members},

	healthv1.Health_Check_FullMethodName:                                   {roles: everyone},
	healthv1.Health_List_FullMethodName:                                    {roles: everyone},
	healthv1.Health_Watch_FullMethodName:                                   {roles: everyone},
	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName:      {roles: everyone},
	reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {roles: everyone},
}

func (r rule) checkFor(role Role) check {
	switch role {
	case Writer:
		return r.writer
	case Node:
		return r.node
	default:
		return nil
	}
}

// CheckCall returns an error if no request at all would let the caller make a
// call. It needs no request, so none has to be read.
func (id Identity) CheckCall(method string) error {
	r := rules[method]
	if slices.Contains(r.roles, id.Role) || r.checkFor(id.Role) != nil {
		return nil
	}
	var able []string
	for _, role := range everyone {
		if slices.Contains(r.roles, role) && (role != Member || len(r.roles) == 1) || r.checkFor(role) != nil {
			able = append(able, string(role))
		}
	}
	if able == nil {
		return denied("no role may call %s", path.Base(method))
	}
	return denied("%v may not call %s, which takes the role %s", id, path.Base(method), strings.Join(able, " or "))
}

// CheckRequest returns an error unless the caller may send a request to a call.
func (id Identity) CheckRequest(method string, request proto.Message) error {
	if err := id.CheckCall(method); err != nil {
		return err
	}
	check := rules[method].checkFor(id.Role)
	if check == nil {
		return nil
	}
	r := review{Identity: id}
	if check(&r, request); r.faults != nil {
		return apierror.Fields(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED, r.faults...)
	}
	return r.invalid.Err()
}

// CheckResponse returns an error if the caller may not see the answer to a read.
func (id Identity) CheckResponse(response proto.Message) error {
	if r, ok := response.(*v1.GetPodResponse); ok && id.Role == Node && r.GetPod().GetStatus().GetNode() != id.Name {
		return id.notItsPod()
	}
	return nil
}

// CheckFailure returns an error if the caller may not see why a call failed. A node
// would otherwise tell a pod that does not exist from one that is elsewhere.
func (id Identity) CheckFailure(method string, failure error) error {
	if id.Role != Node || method != v1.SchedulerService_GetPod_FullMethodName {
		return nil
	}
	if e, _ := apierror.Decode(failure); e.Reason == v1.ErrorReason_ERROR_REASON_NOT_FOUND {
		return id.notItsPod()
	}
	return nil
}

func (id Identity) notItsPod() error {
	return denied("%v may read no logs, and only the pods that are placed on it", id)
}

// IsMember reports whether the caller may speak Raft, and vouch for others.
func (id Identity) IsMember() bool { return slices.Contains(members, id.Role) }

func denied(format string, args ...any) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED, format, args...)
}

// ScopeRequestID replaces the id in a writer's or a node's request with one that
// no other caller can produce. Otherwise one could use up another's id, or be
// given its answer. A long id keeps its length, for validation to judge.
func (id Identity) ScopeRequestID(request proto.Message) {
	r, ok := request.(interface{ GetRequestId() string })
	if !ok || slices.Contains(admins, id.Role) || r.GetRequestId() == "" {
		return
	}
	sum := sha256.Sum256([]byte(id.String() + " " + r.GetRequestId())) // a name has no space
	scoped := hex.EncodeToString(sum[:16])
	scoped += strings.Repeat(".", max(0, len(r.GetRequestId())-len(scoped)))
	m := request.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("request_id"), protoreflect.ValueOfString(scoped))
}
