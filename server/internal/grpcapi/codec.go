package grpcapi

import (
	"bytes"
	"runtime"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/podwire"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
)

const (
	// maxDepth is beyond that of any request. Only unknown groups can nest further.
	maxDepth = 32

	// smallAnswer is above the size up to which gRPC does not give buffers back.
	smallAnswer = 2 << 10
)

// A codec is protobuf's, metered. It decodes a *meteredRequest and encodes a *meteredResponse.
type codec struct{ specs *podwire.Cache }

func (codec) Name() string { return "proto" }

// A meteredRequest is a request to decode.
type meteredRequest struct {
	message proto.Message
	call    *admission.Call
	// refusal is kept from gRPC, which would report it as a fault of the server.
	refusal error
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	r := v.(*meteredRequest)
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	r.refusal = c.decode(r, buffer.ReadOnlyData())
	return nil
}

func (c codec) decode(r *meteredRequest, wire []byte) error {
	if err := r.call.Charge(len(wire), new(partCounter).count(wire, r.message.ProtoReflect().Descriptor())); err != nil {
		return err
	}
	if err := c.specs.Unmarshal(proto.UnmarshalOptions{RecursionLimit: maxDepth}, wire, r.message); err != nil {
		return apierror.New(v1.ErrorReason_ERROR_REASON_INVALID, "the request cannot be decoded: %v", err)
	}
	return nil
}

// A partCounter counts a request's nested messages, and the items of its lists and maps.
type partCounter struct {
	// The last spec is remembered, since the next pod is mostly a replica.
	spec      []byte
	specParts int
}

var specType = new(v1.PodSpec).ProtoReflect().Descriptor()

func (c *partCounter) count(wire []byte, message protoreflect.MessageDescriptor) int {
	if message != specType {
		return c.countFields(wire, message)
	}
	if !bytes.Equal(wire, c.spec) {
		c.spec, c.specParts = wire, c.countFields(wire, message)
	}
	return c.specParts
}

// countFields stops at a malformed field, as decoding will. No request's type
// contains itself, so the depth is bounded.
func (c *partCounter) countFields(wire []byte, message protoreflect.MessageDescriptor) (parts int) {
	fields := message.Fields()
	for len(wire) > 0 {
		number, kind, tag := protowire.ConsumeTag(wire)
		if tag < 0 {
			break
		}
		length := protowire.ConsumeFieldValue(number, kind, wire[tag:])
		if length < 0 {
			break
		}
		switch field := fields.ByNumber(number); {
		case field == nil:
		case field.Cardinality() == protoreflect.Repeated && (field.IsMap() || field.Message() == nil):
			parts++
		case field.Message() != nil && kind == protowire.BytesType:
			inside, _ := protowire.ConsumeBytes(wire[tag:])
			parts += 1 + c.count(inside, field.Message())
		}
		wire = wire[tag+length:]
	}
	return parts
}

// A meteredResponse is an answer to encode. It counts against its connection until gRPC
// gives its buffer back, which a caller that does not read can put off for ever.
type meteredResponse struct {
	message proto.Message
	conn    *admission.Conn
	// cleanup covers for gRPC, which drops the buffer of a call that was
	// cancelled a moment before.
	cleanup runtime.Cleanup
}

var smallAnswers = sync.Pool{New: func() any { return new(make([]byte, 0, smallAnswer)) }}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	r := v.(*meteredResponse)
	message := c.specs.Pack(r.message)
	buffer := r.Get(proto.Size(message))
	var err error
	if *buffer, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*buffer)[:0], message); err != nil {
		return nil, err
	}
	conn, size := r.conn, cap(*buffer)
	conn.Queued(size)
	r.message, r.cleanup = nil, runtime.AddCleanup(r, conn.Sent, size)
	return mem.BufferSlice{mem.NewBuffer(buffer, r)}, nil
}

// Get and Put make a meteredResponse the mem.BufferPool of its one buffer.
func (r *meteredResponse) Get(size int) *[]byte {
	if size <= smallAnswer {
		return smallAnswers.Get().(*[]byte)
	}
	return new(make([]byte, 0, size))
}

func (r *meteredResponse) Put(buffer *[]byte) {
	r.cleanup.Stop()
	if r.conn.Sent(cap(*buffer)); cap(*buffer) == smallAnswer {
		smallAnswers.Put(buffer)
	}
}
