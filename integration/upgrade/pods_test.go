//go:build unix

package upgrade

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// benchNodes have room for 1,280,000 replicas.
const benchNodes = 2000

// replicas returns the pods of one call. Those of ten calls in a row are one
// application, with a limit for each rack that binds and still lets all be placed.
func replicas(caller, call, count int) []*v1.Pod {
	app := fmt.Sprintf("app-%d-%d", caller, call/10)
	spec := &v1.PodSpec{
		Labels:   map[string]string{"app": app},
		Requests: map[string]string{"cpu": "100m"},
		Limits:   []*v1.Limit{{Pods: "app=" + app, Per: []string{"rack"}, Max: proto.Int32(int32(1 + count/5))}},
	}
	pods := make([]*v1.Pod, count)
	for i := range pods {
		pods[i] = &v1.Pod{Name: fmt.Sprintf("pod-%d-%d-%d", caller, call, i), Spec: spec}
	}
	return pods
}

// placeAll fails unless each pod gets a node.
func placeAll(ctx context.Context, c *client.Client, pods []*v1.Pod) error {
	resp, err := c.Place(ctx, &v1.PlaceRequest{Pods: pods})
	for _, pod := range resp.GetPods() {
		if pod.GetStatus().GetNode() == "" {
			return fmt.Errorf("%s was not placed: %s", pod.GetName(), pod.GetStatus().GetReason())
		}
	}
	return err
}

// releaseAll fails unless each pod was there.
func releaseAll(ctx context.Context, c *client.Client, pods []*v1.Pod) error {
	req := &v1.ReleaseRequest{}
	for _, pod := range pods {
		req.Pods = append(req.Pods, &v1.PodRef{Name: pod.GetName()})
	}
	resp, err := c.Release(ctx, req)
	if err == nil && len(resp.GetReleased()) != len(pods) {
		return fmt.Errorf("%d of %d pods were released", len(resp.GetReleased()), len(pods))
	}
	return err
}
