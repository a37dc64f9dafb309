package workload

import (
	"context"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func imported(kind string, replicas int32) *v1.Group {
	return &v1.Group{Name: "redis", Replicas: &replicas, Sticky: kind == "StatefulSet", Annotations: map[string]string{document.KindAnnotation: kind}}
}

func localSession(conn grpc.ClientConnInterface) *session.Session {
	s := session.New(output.New(io.Discard, io.Discard), nil, nil)
	s.UseLocal(conn)
	return s
}

// A racedConn is a cluster in which somebody applies a group just before the first write.
type racedConn struct {
	session.LocalConn
	rival *v1.Group
}

func (c *racedConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if writes := strings.HasSuffix(method, "/Apply") || strings.HasSuffix(method, "/Delete"); writes && c.rival != nil {
		if _, err := c.Local.Do(ctx, &v1.ApplyRequest{Groups: []*v1.Group{c.rival}}); err != nil {
			return err
		}
		c.rival = nil
	}
	return c.LocalConn.Invoke(ctx, method, request, reply)
}

func TestAWriteBetweenTheCheckOfKindsAndTheChange(t *testing.T) {
	ours := imported("Deployment", 0)
	for name, c := range map[string]struct {
		stored, rival, want *v1.Group
		deletes             bool
	}{
		"another kind is created":          {rival: imported("StatefulSet", 1), want: imported("StatefulSet", 1)},
		"another kind takes over":          {stored: imported("Deployment", 2), rival: imported("StatefulSet", 1), want: imported("StatefulSet", 1)},
		"the same kind is created":         {rival: imported("Deployment", 1), want: ours},
		"the same kind is scaled":          {stored: imported("Deployment", 2), rival: imported("Deployment", 1), want: ours},
		"delete: another kind is created":  {rival: imported("StatefulSet", 1), want: imported("StatefulSet", 1), deletes: true},
		"delete: another kind takes over":  {stored: imported("Deployment", 2), rival: imported("StatefulSet", 1), want: imported("StatefulSet", 1), deletes: true},
		"delete: the same kind is scaled":  {stored: imported("Deployment", 2), rival: imported("Deployment", 1), deletes: true},
		"delete: the same kind is created": {rival: imported("Deployment", 1), deletes: true},
	} {
		t.Run(name, func(t *testing.T) {
			conn := &racedConn{session.LocalConn{Local: engine.NewLocal()}, c.rival}
			if c.stored != nil {
				if _, err := conn.Local.Do(t.Context(), &v1.ApplyRequest{Groups: []*v1.Group{c.stored}}); err != nil {
					t.Fatal(err)
				}
			}
			s := localSession(conn)
			stored := bulk.NewStored(s, false)

			b := &manifest.Bundle{Groups: []*v1.Group{proto.CloneOf(ours)}}
			var err error
			if c.deletes {
				_, err = (&deleteCommand{conn: s, out: s.Out, stored: stored}).deleteBundle(t.Context(), b, locate.None)
			} else {
				err = (applier{conn: s, stored: stored}).apply(t.Context(), b, locate.None)
			}
			if refused := c.want.GetSticky(); (err != nil) != refused || refused && !strings.Contains(err.Error(), "is a StatefulSet") {
				t.Errorf("the error is %v", err)
			}
			got, err := lookup.Group(t.Context(), s, ours)
			if err != nil || got.GetAnnotations()[document.KindAnnotation] != c.want.GetAnnotations()[document.KindAnnotation] || got.GetReplicas() != c.want.GetReplicas() {
				t.Errorf("the group is %v (%v), want %v", got, err, c.want)
			}
		})
	}
}

func TestAScaleBetweenTheReadingOfClaimsAndTheChange(t *testing.T) {
	conn := session.LocalConn{Local: engine.NewLocal()}
	if _, err := conn.Local.Do(t.Context(), &v1.ApplyRequest{Groups: []*v1.Group{imported("StatefulSet", 0)}}); err != nil {
		t.Fatal(err)
	}
	s := localSession(conn)
	stored := bulk.NewStored(s, false)

	g := imported("StatefulSet", 1)
	g.KeepReplicas = true
	b := &manifest.Bundle{Groups: []*v1.Group{g}, Intents: map[*v1.Group]kubernetes.Intent{g: {TiedSize: g.Replicas}}}
	if err := (applier{conn: s, stored: stored}).apply(t.Context(), b, locate.None); err == nil || !strings.Contains(err.Error(), "scaled in the meantime") {
		t.Errorf("the error is %v", err)
	}
}

// A countingConn counts the lists of groups.
type countingConn struct {
	session.LocalConn
	lists int
}

func (c *countingConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if strings.HasSuffix(method, "/ListGroups") {
		c.lists++
	}
	return c.LocalConn.Invoke(ctx, method, request, reply)
}

func TestApplyReadsTheStoredGroupsOnce(t *testing.T) {
	conn := &countingConn{LocalConn: session.LocalConn{Local: engine.NewLocal()}}
	cmd := newApply(localSession(conn))
	cmd.SetIn(strings.NewReader(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, template: {metadata: {labels: {app: web}}, spec: {}}}}`))
	cmd.SetArgs([]string{"-f", "-"})
	if err := cmd.ExecuteContext(t.Context()); err != nil || conn.lists != 1 {
		t.Errorf("got %v after %d lists of groups, want one", err, conn.lists)
	}
}
