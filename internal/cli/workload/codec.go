package workload

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/podwire"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// applySharingSpecs is Apply, but the replicas in the answer share one spec, which must not be changed.
// The answers are kept until the end, and a copy for each pod of a dump would be most of the command's memory.
var applySharingSpecs = func(c *client.Client, ctx context.Context, r *v1.ApplyRequest, _ ...grpc.CallOption) (*v1.ApplyResponse, error) {
	return c.Apply(ctx, r, grpc.ForceCodecV2(specSharer{encoding.GetCodecV2(protocodec.Name)}))
}

// A specSharer is a codec that encodes and decodes each spec of a message once.
type specSharer struct{ encoding.CodecV2 }

func (s specSharer) Marshal(v any) (mem.BufferSlice, error) {
	return s.CodecV2.Marshal(podwire.Pack(v.(proto.Message)))
}

func (specSharer) Unmarshal(data mem.BufferSlice, v any) error {
	return new(podwire.Cache).Unmarshal(proto.UnmarshalOptions{}, data.Materialize(), v.(proto.Message))
}
