package engine

import (
	"google.golang.org/protobuf/proto"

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

// remember stores a write's answer in the same transaction as its effects. Even
// a write that changed nothing is stored: run again later, it might.
func (b *Batch) remember(o *Op, response proto.Message) error {
	if o.requestID == "" {
		return nil
	}
	encoded, err := proto.Marshal(b.outline(o, response))
	if err != nil {
		return apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "encode the response: %v", err)
	}
	b.tx.Remember(&storagev1.Request{RequestId: o.requestID, Fingerprint: o.fingerprint, Response: encoded},
		maxRemembered, maxRememberedBytes)
	return nil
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
	b.fillIn(o, response)
	return response, nil
}
