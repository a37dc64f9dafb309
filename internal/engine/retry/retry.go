// Package retry makes a write with a request id safe to send again.
//
// The first answer is stored in the same transaction as the write's effects, so every
// later leader has both or neither. A retry gets that answer, and changes nothing. Stored
// answers and fingerprints must stay readable by other versions.
package retry

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The cluster remembers the latest requests within both of these bounds.
const (
	maxRemembered      = 250_000
	maxRememberedBytes = 64 << 20
)

// A Call is what this package needs to know of a write.
type Call struct {
	// ID is the request's, or "" if it is not to be remembered.
	ID          string
	Fingerprint uint64
	// Pods, Groups and Moves are the request's, in the order in which its response echoes them.
	Pods   []*request.Pod
	Groups []request.Group
	Moves  []*v1.Move
	// NewResponse makes an empty response, to decode a remembered one into.
	NewResponse func() proto.Message
}

// Remember stores a write's answer in the same transaction as its effects. Even
// a write that changed nothing is stored: run again later, it might.
func (c *Call) Remember(tx *placement.Tx, response proto.Message) error {
	if c.ID == "" {
		return nil
	}
	encoded, err := proto.Marshal(c.outline(tx.State, response))
	if err != nil {
		return apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "encode the response: %v", err)
	}
	tx.Remember(&storagev1.Request{RequestId: c.ID, Fingerprint: c.Fingerprint, Response: encoded},
		maxRemembered, maxRememberedBytes)
	return nil
}

// Replay answers a retry as the first attempt was answered.
func (c *Call) Replay(e explain.Explainer, first *placement.Request) (proto.Message, error) {
	if first.Object.GetFingerprint() != c.Fingerprint {
		return nil, request.Refuse(v1.ErrorReason_ERROR_REASON_REQUEST_ID_REUSED, "requestId",
			"was already used for a different request; use a new id for each")
	}
	response := c.NewResponse()
	if err := proto.Unmarshal(first.Object.GetResponse(), response); err != nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "decode the remembered response: %v", err)
	}
	SetRevision(response, first.Revision)
	c.fillIn(e, response)
	return response, nil
}

// SetRevision fills the field that every write's response has.
func SetRevision(response proto.Message, revision uint64) {
	m := response.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("revision"), protoreflect.ValueOfUint64(revision))
}
