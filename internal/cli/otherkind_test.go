package cli

import (
	"bufio"
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func imported(kind string, replicas int32) *v1.Group {
	return &v1.Group{Name: "redis", Replicas: &replicas, Sticky: kind == "StatefulSet", Annotations: map[string]string{document.KindAnnotation: kind}}
}

func TestKindsOfGroupsThatAnOlderSchedctlStored(t *testing.T) {
	service := &v1.Group{Sticky: true, Spec: &v1.PodSpec{Annotations: map[string]string{"schedd/format": "compose"}}}
	job := &v1.Group{Spec: &v1.PodSpec{Labels: map[string]string{"job-name": "redis"}}}
	for name, c := range map[string]struct {
		stored, given *v1.Group
		other         bool
	}{
		"a service that is sticky no more":  {service, imported("Swarm service", 1), false},
		"a StatefulSet over that service":   {service, imported("StatefulSet", 1), true},
		"a service over a sticky group":     {&v1.Group{Sticky: true}, imported("Swarm service", 1), true},
		"a StatefulSet over a sticky group": {&v1.Group{Sticky: true}, imported("StatefulSet", 1), false},
		"a Deployment over a Job":           {job, imported("Deployment", 1), true},
		"a Deployment over a DaemonSet":     {&v1.Group{Each: &v1.Each{}}, imported("Deployment", 1), true},
		"a Deployment over what is deleted": {&v1.Group{Sticky: true, Status: &v1.GroupStatus{Deleting: true}}, imported("Deployment", 1), false},
	} {
		if got := ofOtherKind(c.stored, c.given); got != c.other {
			t.Errorf("%s: of another kind is %v, want %v", name, got, c.other)
		}
	}
}

// overtaken is a cluster in which somebody applies a group just before the first write.
type overtaken struct {
	localConn
	rival *v1.Group
}

func (c *overtaken) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if writes := strings.HasSuffix(method, "/Apply") || strings.HasSuffix(method, "/Delete"); writes && c.rival != nil {
		if _, err := c.local.Do(ctx, &v1.ApplyRequest{Groups: []*v1.Group{c.rival}}); err != nil {
			return err
		}
		c.rival = nil
	}
	return c.localConn.Invoke(ctx, method, request, reply)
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
			conn := &overtaken{localConn{engine.NewLocal()}, c.rival}
			if c.stored != nil {
				if _, err := conn.local.Do(t.Context(), &v1.ApplyRequest{Groups: []*v1.Group{c.stored}}); err != nil {
					t.Fatal(err)
				}
			}
			var output strings.Builder
			a := &app{stdout: bufio.NewWriter(&output), stderr: &output, format: formatTable, timeout: time.Minute}
			a.client = &client.Client{SchedulerServiceClient: v1.NewSchedulerServiceClient(conn)}

			b := &manifest.Bundle{Groups: []*v1.Group{proto.CloneOf(ours)}}
			var err error
			if c.deletes {
				_, err = a.delete(t.Context(), namesIn(b), b.Groups, unlocated, writeFlags{})
			} else {
				err = a.apply(t.Context(), b, unlocated, applyOptions{})
			}
			if refused := c.want.GetSticky(); (err != nil) != refused || refused && !strings.Contains(err.Error(), "is a StatefulSet") {
				t.Errorf("the error is %v", err)
			}
			got, err := a.readGroup(t.Context(), defaultNamespace, "redis")
			if err != nil || kindOf(got) != kindOf(c.want) || got.GetReplicas() != c.want.GetReplicas() {
				t.Errorf("the group is %v (%v), want %v", got, err, c.want)
			}
		})
	}
}

func TestAScaleBetweenTheReadingOfClaimsAndTheChange(t *testing.T) {
	conn := localConn{engine.NewLocal()}
	if _, err := conn.local.Do(t.Context(), &v1.ApplyRequest{Groups: []*v1.Group{imported("StatefulSet", 0)}}); err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	a := &app{stdout: bufio.NewWriter(&output), stderr: &output, format: formatTable, timeout: time.Minute}
	a.client = &client.Client{SchedulerServiceClient: v1.NewSchedulerServiceClient(conn)}

	g := imported("StatefulSet", 1)
	g.KeepReplicas = true
	b := &manifest.Bundle{Groups: []*v1.Group{g}, Intents: map[*v1.Group]kubernetes.Intent{g: {TiedSize: g.Replicas}}}
	if err := a.apply(t.Context(), b, unlocated, applyOptions{}); err == nil || !strings.Contains(err.Error(), "scaled in the meantime") {
		t.Errorf("the error is %v", err)
	}
}
