package workload

import (
	"context"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An editedConn is a cluster in which somebody makes an edit just before the first Delete.
type editedConn struct {
	session.LocalConn
	edit proto.Message
}

func (c *editedConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if strings.HasSuffix(method, "/Delete") && c.edit != nil {
		if _, err := c.Local.Do(ctx, c.edit); err != nil {
			return err
		}
		c.edit = nil
	}
	return c.LocalConn.Invoke(ctx, method, request, reply)
}

func TestAnEditBetweenTheListAndTheDeletion(t *testing.T) {
	labeled := func(k object.Kind, name, env string) *v1.ApplyRequest {
		labels := map[string]string{"env": env}
		return map[object.Kind]*v1.ApplyRequest{
			object.Pod:       {Pods: []*v1.Pod{{Name: name, Spec: &v1.PodSpec{Labels: labels}}}},
			object.Group:     {Groups: []*v1.Group{{Name: name, Replicas: proto.Int32(0), Labels: labels}}},
			object.Node:      {Nodes: []*v1.Node{{Name: name, Labels: labels}}},
			object.Namespace: {Namespaces: []*v1.Namespace{{Name: name, Labels: labels}}},
		}[k]
	}
	for _, k := range []object.Kind{object.Pod, object.Group, object.Node, object.Namespace} {
		t.Run(string(k), func(t *testing.T) {
			conn := &editedConn{LocalConn: session.LocalConn{Local: engine.NewLocal()}}
			for _, name := range []string{"a", "b", "c"} {
				if _, err := conn.Local.Do(t.Context(), labeled(k, name, "test")); err != nil {
					t.Fatal(err)
				}
			}
			s := localSession(conn)
			deleteAfter := func(edit proto.Message, left ...string) error {
				t.Helper()
				conn.edit = edit
				cmd := newDelete(s)
				cmd.SilenceErrors, cmd.SilenceUsage = true, true
				cmd.SetArgs([]string{k.List(), "-l", "env=test"})
				outcome := cmd.ExecuteContext(t.Context())
				found, err := lookup.List(t.Context(), s, lookup.Query{Kind: k})
				if names := object.Names(found.Objects); err != nil || !slices.Equal(names, left) {
					t.Fatalf("%v are left (%v), want %v", names, err, left)
				}
				return outcome
			}

			if err := deleteAfter(labeled(k, "b", "prod"), "a", "b", "c"); !exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_STALE_REVISION) {
				t.Errorf("after one stopped matching, the error is %v", err)
			}
			if err := deleteAfter((&deleteCommand{conn: s}).named(k, []string{"c"}), "b"); err != nil {
				t.Errorf("after one was deleted, the error is %v", err)
			}
		})
	}
}
