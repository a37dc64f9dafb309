//go:build linux

package main

import (
	"context"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// addGroups adds apps as groups, and waits until they are placed.
func (c *cluster) addGroups(ctx context.Context, n int) error {
	groups := make([]*v1.Group, n)
	for i := range groups {
		spec := c.apps.next(appSize)[0].Spec
		groups[i] = &v1.Group{Name: spec.Labels["app"], Spec: spec, Replicas: new(int32(appSize))}
	}
	return c.applyGroups(ctx, groups...)
}

// applyGroups returns once they are placed.
func (c *cluster) applyGroups(ctx context.Context, groups ...*v1.Group) error {
	err := inBatches(ctx, len(groups), func(ctx context.Context, from, to int) error {
		_, err := c.Apply(ctx, &v1.ApplyRequest{Groups: groups[from:to]})
		return err
	})
	if err != nil {
		return err
	}
	return c.awaitGroups(ctx)
}

// awaitGroups returns once every group is at rest. It reads small pages, and none again
// that has passed, so that the waiting is no load of its own.
func (c *cluster) awaitGroups(ctx context.Context) error {
	request := &v1.ListGroupsRequest{PageSize: batchSize}
	return awaitPaced(ctx, "the groups", c.members, groupPause, func() error {
		for {
			page, err := c.ListGroups(ctx, request)
			if err != nil {
				return err
			}
			for _, g := range page.Groups {
				if err := atRest(g); err != nil {
					return err
				}
			}
			if request.PageToken = page.NextPageToken; request.PageToken == "" {
				return nil
			}
		}
	})
}

// awaitGroup is awaitGroups for one.
func (c *cluster) awaitGroup(ctx context.Context, name string) error {
	return awaitPaced(ctx, "a group", c.members, groupPause, func() error {
		found, err := c.GetGroup(ctx, &v1.GetGroupRequest{Name: name})
		if err != nil {
			return err
		}
		return atRest(found.Group)
	})
}

// groupPause paces the waits, since working out a group's status can visit all its pods.
const groupPause = 0.5

func atRest(g *v1.Group) error {
	if s := g.Status; s.Working || s.Deleting || s.Placed != s.Desired {
		return fmt.Errorf("group %s is not at rest: %v", g.Name, s)
	}
	return nil
}
