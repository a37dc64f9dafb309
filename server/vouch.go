package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// callerHeader holds the identity of the caller for whom a member forwards a call.
const callerHeader = "schedd-caller"

// callerOf returns on whose behalf a call is made, and whether that is a member's
// word. Without TLS there is no caller.
func (c *clientConn) callerOf(ctx context.Context) (caller *access.Identity, vouched bool, err error) {
	if c.caller == nil {
		return nil, false, nil
	}
	named := metadata.ValueFromIncomingContext(ctx, callerHeader)
	if !c.caller.IsMember() && (len(named) > 0 || forwarded(ctx)) {
		return c.caller, false, apierror.New(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED,
			"%v may not send the headers %s and %s, which are for members", c.caller, callerHeader, forwardedHeader)
	}
	if len(named) == 0 {
		return c.caller, false, nil
	}
	id, err := access.Parse(named[0])
	if err != nil {
		return c.caller, false, apierror.New(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED, "the forwarded caller is not understood: %v", err)
	}
	return &id, true, nil
}

// audienceOf returns whose pods the answer to a call may name.
func audienceOf(ctx context.Context) explain.Audience {
	caller, _, _ := connOf(ctx).callerOf(ctx) // the gate has seen that it succeeds
	return caller.Readable()
}

// vouch names the caller when a member repeats the call that it is serving. Any
// other call is the member's own, such as the read that precedes a resync.
func vouch(ctx context.Context, method string) context.Context {
	if serving, _ := grpc.Method(ctx); serving != method {
		return ctx
	}
	caller, _, _ := connOf(ctx).callerOf(ctx) // the gate has seen that it succeeds
	return metadata.AppendToOutgoingContext(ctx, callerHeader, caller.URI().String())
}

func vouchUnary(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return invoke(vouch(ctx, method), method, request, response, conn, opts...)
}

func vouchStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return open(vouch(ctx, method), desc, conn, method, opts...)
}
