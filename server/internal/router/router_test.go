package router

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/consensus"
)

func TestPatience(t *testing.T) {
	const limit, timeout = 8 * time.Second, time.Second
	longLost := &consensus.Leader{Since: time.Now().Add(-time.Hour)}
	if got := patience(t.Context(), longLost, limit, timeout); got != timeout {
		t.Errorf("an hour after the leader was lost, a call waits %v", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if got := patience(ctx, &consensus.Leader{Since: time.Now()}, limit, timeout); got > time.Second-answerMargin {
		t.Errorf("a call with a second left waits %v", got)
	}
}

func TestEveryCallHasAResponseToForwardInto(t *testing.T) {
	for _, service := range []grpc.ServiceDesc{v1.SchedulerService_ServiceDesc, v1.ClusterService_ServiceDesc, v1.MemberService_ServiceDesc} {
		for _, m := range service.Methods {
			response := newResponse("/" + service.ServiceName + "/" + m.MethodName)
			if got := string(response.ProtoReflect().Descriptor().Name()); got != m.MethodName+"Response" {
				t.Errorf("the answer to %s is a %s", m.MethodName, got)
			}
		}
	}
}
