package session

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// UseLocal makes conn answer the session's calls, in place of a cluster.
func (s *Session) UseLocal(conn grpc.ClientConnInterface) {
	s.client, s.local = &client.Client{SchedulerServiceClient: v1.NewSchedulerServiceClient(conn)}, true
}

// A LocalConn answers the unary calls of SchedulerService in this process.
type LocalConn struct{ Local *engine.Local }

// Invoke refuses with the errors that a client would return.
func (c LocalConn) Invoke(ctx context.Context, _ string, request, reply any, _ ...grpc.CallOption) error {
	response, err := c.Local.Do(ctx, request.(proto.Message))
	if e, ok := errors.AsType[*apierror.Error](err); ok {
		refusal := &client.Error{Code: e.Code, Reason: e.Reason, Message: e.Message}
		for _, v := range e.Violations {
			refusal.Violations = append(refusal.Violations, client.Violation{Field: v.Field, Description: v.Description})
		}
		return refusal
	}
	if err == nil {
		proto.Merge(reply.(proto.Message), response)
	}
	return err
}

// NewStream always fails.
func (LocalConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.New("a dump has no changes to watch")
}
