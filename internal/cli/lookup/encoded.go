package lookup

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/podwire"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// listEncodedPods is ListPods, but leaves the pods for decodePods. Decoding a page takes about
// as long as a member takes to make the next, for which only the token is needed.
var listEncodedPods = func(c *client.Client, ctx context.Context, r *v1.ListPodsRequest, _ ...grpc.CallOption) (*v1.ListPodsResponse, error) {
	return c.ListPods(ctx, r, grpc.ForceCodecV2(podKeeper{encoding.GetCodecV2(protocodec.Name)}))
}

// A podKeeper is a codec that keeps the pods of a page among its unknown fields, as they came.
type podKeeper struct{ encoding.CodecV2 }

func (podKeeper) Unmarshal(data mem.BufferSlice, v any) error {
	page, wire := v.(*v1.ListPodsResponse), data.Materialize()
	podsField := object.ListField(page).Number()
	pods, others := wire[:0], []byte(nil)
	for len(wire) > 0 {
		number, _, length := protowire.ConsumeField(wire)
		switch {
		case length < 0:
			return protowire.ParseError(length)
		case number == podsField:
			pods = append(pods, wire[:length]...)
		default:
			others = append(others, wire[:length]...)
		}
		wire = wire[length:]
	}
	err := proto.Unmarshal(others, page)
	page.ProtoReflect().SetUnknown(pods)
	return err
}

// decodePods completes a page of listEncodedPods. Its replicas share one spec.
func decodePods(page *v1.ListPodsResponse) error {
	var kept v1.ListPodsResponse
	if err := new(podwire.Cache).Unmarshal(proto.UnmarshalOptions{}, page.ProtoReflect().GetUnknown(), &kept); err != nil {
		return fmt.Errorf("decode a page of pods: %w", err)
	}
	page.Pods = append(page.Pods, kept.Pods...) // a dump's were never encoded
	page.ProtoReflect().SetUnknown(nil)
	return nil
}
