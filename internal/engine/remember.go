package engine

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The cluster remembers the latest requests within both of these bounds.
const (
	maxRemembered      = 250_000
	maxRememberedBytes = 64 << 20
)

// podAnswers is a response that echoes the request's pods.
type podAnswers interface{ GetPods() []*v1.Pod }

// remember stores a write's answer in the same transaction as its effects. Even
// a write that changed nothing is stored: run again later, it might.
func (b *Batch) remember(o *Op, response proto.Message) error {
	if o.requestID == "" {
		return nil
	}
	encoded, err := proto.Marshal(withOnlyStatuses(response))
	if err != nil {
		return apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "encode the response: %v", err)
	}
	b.tx.Remember(&storagev1.Request{RequestId: o.requestID, Fingerprint: o.fingerprint, Response: encoded},
		maxRemembered, maxRememberedBytes)
	return nil
}

// withOnlyStatuses returns a shallow copy of a response without what a retry
// supplies itself, and without reasons, which are worked out when read.
func withOnlyStatuses(response proto.Message) proto.Message {
	answers, ok := response.(podAnswers)
	if !ok {
		return response
	}
	compact := response.ProtoReflect().New()
	response.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Name() != "pods" {
			compact.Set(field, value)
		}
		return true
	})
	pods := compact.Mutable(compact.Descriptor().Fields().ByName("pods")).List()
	for _, p := range answers.GetPods() {
		status := p.GetStatus()
		pods.Append(protoreflect.ValueOfMessage((&v1.Pod{Status: &v1.PodStatus{
			Node: status.GetNode(), Uid: status.GetUid(), Revision: status.GetRevision(), Existed: status.GetExisted(),
		}}).ProtoReflect()))
	}
	return compact.Interface()
}

// replay answers a retry as the first attempt was answered.
func (b *Batch) replay(o *Op, first *placement.Request) (proto.Message, error) {
	if first.Object.GetFingerprint() != o.fingerprint {
		return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_REQUEST_ID_REUSED, apierror.Violation{
			Field: "requestId", Description: "was already used for a different request; use a new id for each",
		})
	}
	response := o.response()
	if err := proto.Unmarshal(first.Object.GetResponse(), response); err != nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "decode the remembered response: %v", err)
	}
	setRevision(response, first.Revision)
	if answers, ok := response.(podAnswers); ok {
		for i, c := range o.pods {
			answer := answers.GetPods()[i]
			status := answer.GetStatus()
			status.Group = c.Group
			if status.GetNode() == "" {
				status.Reason = "it had no node when this request first ran"
				if p := b.tx.Pod(c.Namespace, c.Name); p != nil && p.Node == "" && uid(p) == status.GetUid() {
					status.Reason = b.tx.Reason(p)
				}
			}
			answers.GetPods()[i] = podMessage(&c.Pod, status)
		}
	}
	return response, nil
}
