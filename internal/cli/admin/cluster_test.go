package admin_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/internal/cli/exit"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A staleMember has not heard that member c was removed, and joined again.
type staleMember struct {
	v1.UnimplementedClusterServiceServer
}

func (staleMember) Status(context.Context, *v1.StatusRequest) (*v1.StatusResponse, error) {
	return &v1.StatusResponse{Leader: "a", AnsweredBy: "b", Members: []*v1.Member{{Name: "c", Id: "c"}}}, nil
}

func (staleMember) RemoveMember(context.Context, *v1.RemoveMemberRequest) (*v1.RemoveMemberResponse, error) {
	return &v1.RemoveMemberResponse{Members: []*v1.Member{{Name: "c", Id: "c/later"}}}, nil
}

func TestRemoveDoesNotTakeAStaleMembersWord(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	member := grpc.NewServer()
	v1.RegisterClusterServiceServer(member, staleMember{})
	go func() { _ = member.Serve(listener) }()
	defer member.Stop()

	var stdout, stderr strings.Builder
	status := run(t, []string{"cluster", "remove", "c", "-s", listener.Addr().String()}, &stdout, &stderr)
	if status != exit.Failed || stdout.Len() > 0 || !strings.Contains(stderr.String(), "was not removed") {
		t.Errorf("status %d, %q and %q, want a failure that says c was not removed", status, stdout.String(), stderr.String())
	}
}
