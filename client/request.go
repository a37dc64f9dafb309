package client

import (
	"context"
	"crypto/rand"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An rpc is a unary method of the API.
type rpc[Request, Response any] = func(context.Context, Request, ...grpc.CallOption) (Response, error)

// A request is a message ready to send, with what its fields say about retrying
// it. Going by fields means that a new RPC needs no code here.
type request struct {
	message proto.Message
	id      string
	writes  bool
	route   route
	// unrepeatable is a write that a retry would run again.
	unrepeatable bool
}

func newRequest(message proto.Message) request {
	r := request{message: message}
	switch m := message.(type) {
	case *v1.StatusRequest, *v1.WhoAmIRequest:
		r.route = aboutMember
	case *v1.RemoveMemberRequest, *v1.TransferLeadershipRequest:
		r.writes = true
	case *v1.SendLogsRequest:
		r.writes, r.unrepeatable = true, true
	case interface{ GetStale() bool }:
		if m.GetStale() {
			r.route = givenMember
		}
	}
	if m, ok := message.(interface{ GetRequestId() string }); ok {
		r.writes = !isDryRun(message)
		if r.id = m.GetRequestId(); r.id == "" {
			r.id = rand.Text()
			r.message = with(message, "request_id", r.id)
		}
	}
	return r
}

func isDryRun(message proto.Message) bool {
	m, ok := message.(interface{ GetDryRun() bool })
	return ok && m.GetDryRun()
}

// with returns a copy of message with one string field set. The copy shares its
// lists, maps and messages with the original, so its cost does not grow with them.
func with[M proto.Message](message M, field protoreflect.Name, value string) M {
	to := shallow.Copy(message).ProtoReflect()
	to.SetUnknown(message.ProtoReflect().GetUnknown())
	to.Set(to.Descriptor().Fields().ByName(field), protoreflect.ValueOfString(value))
	return to.Interface().(M)
}
