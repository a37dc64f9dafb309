//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/schedd-project/schedd/internal/backup/inventory"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (c *grownCluster) save(ctx context.Context) (cost, error) {
	file, err := os.CreateTemp(c.dir, "backup-")
	if err != nil {
		return cost{}, err
	}
	defer file.Close()
	var saved *v1.SaveSnapshotResponse
	spent, err := c.costBeside(ctx, c.bench.repeated(func(ctx context.Context) (err error) {
		saved, err = c.BackupTo(ctx, file, &v1.SaveSnapshotRequest{}, nil)
		return err
	}))
	if err != nil {
		return spent, err
	}
	contents, err := inventory.Inspect(io.NewSectionReader(file, 0, int64(saved.TotalBytes)))
	if err != nil {
		return spent, err
	}
	held := map[inventory.Kind]int{}
	for _, holding := range contents.Kinds {
		held[holding.Kind] = holding.Count
	}
	// It may also have the bystander's two pods.
	if extra := held[inventory.Pod] - c.pods; held[inventory.Node] != c.nodes || extra < 0 || extra > 2 {
		return spent, fmt.Errorf("the backup has %d of %d nodes and %d of %d pods", held[inventory.Node], c.nodes, held[inventory.Pod], c.pods)
	}
	return spent, nil
}

// restore has no bystander, since a restore takes away what one has placed. The final
// listing shows that the pods of the backup are there.
func (c *grownCluster) restore(ctx context.Context) (cost, error) {
	file, err := os.CreateTemp(c.dir, "backup-")
	if err != nil {
		return cost{}, err
	}
	defer file.Close()
	saved, err := c.BackupTo(ctx, file, &v1.SaveSnapshotRequest{}, nil)
	if err != nil {
		return cost{}, err
	}
	spent, err := c.costAlone(ctx, c.bench.repeated(func(ctx context.Context) error {
		const later = "placed-after-the-backup"
		if _, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: later, Spec: &v1.PodSpec{}}}}); err != nil {
			return err
		}
		if _, err := c.RestoreFrom(ctx, file, int64(saved.TotalBytes), nil); err != nil {
			return err
		}
		response, err := c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: later}}})
		if len(response.GetReleased()) > 0 {
			return errors.New("a pod that is not in the backup has outlived the restore")
		}
		if err != nil {
			return err
		}
		return c.awaitMembers(ctx)
	}))
	if err != nil {
		return spent, err
	}
	_, err = c.Resume(ctx, &v1.ResumeRequest{})
	return spent, err
}

// restartFollower kills one, and is done when that serves the last revision again.
func (c *grownCluster) restartFollower(ctx context.Context) (cost, error) {
	_, follower, err := c.roles(ctx)
	if err != nil {
		return cost{}, err
	}
	return c.costBeside(ctx, c.bench.repeated(func(ctx context.Context) error {
		last, err := c.revision(ctx)
		if err != nil {
			return err
		}
		follower.kill()
		return restart(ctx, follower, last)
	}))
}
