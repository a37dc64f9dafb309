package server

import (
	"runtime"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/podwire"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// Two bytes on the wire can decode to a whole struct, so a request is limited
	// by its parts too: nested messages, and the items of lists and maps.
	maxRequestParts = 1_000_000
	bytesPerPart    = 128
	// maxDepth is beyond that of any request. Only unknown groups can nest further.
	maxDepth = 32

	// smallAnswer is above the size up to which gRPC does not give buffers back.
	smallAnswer = 2 << 10
)

// A codec is protobuf's, on a budget. It decodes an *arrival and encodes a *departure.
type codec struct{}

func (codec) Name() string { return "proto" }

// An arrival is a request to decode.
type arrival struct {
	message proto.Message
	conn    *clientConn
	// weight has been taken from the connection's account.
	weight int64
	// refusal is kept from gRPC, which would report it as a fault of the server.
	refusal error
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	a := v.(*arrival)
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	a.refusal = a.decode(buffer.ReadOnlyData())
	return nil
}

func (a *arrival) decode(wire []byte) error {
	a.conn.arrived(len(wire))
	parts := countParts(wire, a.message.ProtoReflect().Descriptor())
	if parts > maxRequestParts {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request has %d objects, rules, labels and other parts, and the most is %d; split it", parts, maxRequestParts)
	}
	weight := int64(len(wire) + parts*bytesPerPart)
	if err := a.conn.account.take(heldBytes, weight); err != nil {
		return err
	}
	a.weight += weight
	if err := podwire.Unmarshal(proto.UnmarshalOptions{RecursionLimit: maxDepth}, wire, a.message); err != nil {
		return apierror.New(v1.ErrorReason_ERROR_REASON_INVALID, "the request cannot be decoded: %v", err)
	}
	return nil
}

// forget gives the request's weight back.
func (a *arrival) forget() {
	a.conn.account.add(heldBytes, -a.weight)
	a.weight = 0
}

// countParts stops at a malformed field, as decoding will. No request's type
// contains itself, so the depth is bounded.
func countParts(wire []byte, message protoreflect.MessageDescriptor) (parts int) {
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
			parts += 1 + countParts(inside, field.Message())
		}
		wire = wire[tag+length:]
	}
	return parts
}

// A departure is an answer to encode. It counts against its connection until gRPC
// gives its buffer back, which a caller that does not read can put off for ever.
type departure struct {
	message proto.Message
	conn    *clientConn
	// forgotten covers for gRPC, which drops the buffer of a call that was
	// cancelled a moment before.
	forgotten runtime.Cleanup
}

var smallAnswers = sync.Pool{New: func() any { return new(make([]byte, 0, smallAnswer)) }}

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	d := v.(*departure)
	message := podwire.Pack(d.message)
	buffer := d.Get(proto.Size(message))
	var err error
	if *buffer, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*buffer)[:0], message); err != nil {
		return nil, err
	}
	conn, size := d.conn, cap(*buffer)
	conn.queued(size)
	d.message, d.forgotten = nil, runtime.AddCleanup(d, conn.sent, size)
	return mem.BufferSlice{mem.NewBuffer(buffer, d)}, nil
}

// Get and Put make a departure the mem.BufferPool of its one buffer.
func (d *departure) Get(size int) *[]byte {
	if size <= smallAnswer {
		return smallAnswers.Get().(*[]byte)
	}
	return new(make([]byte, 0, size))
}

func (d *departure) Put(buffer *[]byte) {
	d.forgotten.Stop()
	if d.conn.sent(cap(*buffer)); cap(*buffer) == smallAnswer {
		smallAnswers.Put(buffer)
	}
}
