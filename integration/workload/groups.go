package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A groupOwner scales and updates the group that is named for its app.
type groupOwner struct {
	w        *Workload
	app      app
	version  int // 0 until the group exists
	replicas int32
}

func (g *groupOwner) String() string { return "the owner of group " + string(g.app) }

func (g *groupOwner) turn(ctx context.Context, rng *rand.Rand) error {
	if _, err := g.read(ctx); err != nil {
		return err
	}
	// At most one more than the rules have room for.
	g.replicas = rng.Int32N(8)
	if g.version > 0 && rng.IntN(2) == 0 {
		_, err := callUntilAnswered(ctx, g.w, (*client.Client).Scale, &v1.ScaleRequest{
			RequestId: newRequestID(), Group: &v1.GroupRef{Namespace: ownedNamespace, Name: string(g.app)}, Replicas: proto.Int32(g.replicas),
		})
		g.w.count(GroupScaled, 1)
		return err
	}
	g.version++
	spec := g.app.spec(1 + rng.IntN(2))
	spec.Annotations = map[string]string{"version": strconv.Itoa(g.version)}
	_, err := callUntilAnswered(ctx, g.w, (*client.Client).Apply, &v1.ApplyRequest{
		RequestId: newRequestID(),
		Groups:    []*v1.Group{{Namespace: ownedNamespace, Name: string(g.app), Spec: spec, Replicas: proto.Int32(g.replicas)}},
	})
	g.w.count(GroupUpdated, min(1, g.version-1))
	return err
}

// read fails unless the group is as it was last written.
func (g *groupOwner) read(ctx context.Context) (*v1.Group, error) {
	if g.version == 0 {
		return nil, nil
	}
	resp, err := callUntilAnswered(ctx, g.w, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: ownedNamespace, Name: string(g.app)})
	got := resp.GetGroup()
	if err == nil && (got.GetReplicas() != g.replicas || got.GetSpec().GetAnnotations()["version"] != strconv.Itoa(g.version)) {
		err = fmt.Errorf("version %d with %d replicas was acknowledged, and the group is %v", g.version, g.replicas, got)
	}
	return got, err
}

func (g *groupOwner) settle(ctx context.Context) error {
	return g.w.await(ctx, func() error {
		group, err := g.read(ctx)
		if err != nil {
			return err
		}
		pods, err := g.w.podsOf(ctx, g.app)
		if err == nil && (group.GetStatus().GetWorking() || len(pods) != int(g.replicas)) {
			return fmt.Errorf("%w: the group has the pods %v, and is %v", errNotYet, brief(pods), group)
		}
		return err
	})
}
