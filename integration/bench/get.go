//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
)

// get times `schedctl get pods` as a cluster grows fourfold.
func (b *bench) get(ctx context.Context) error {
	c, err := b.startCluster(ctx, makeNodes(b.scaled(20_000)), 0)
	if err != nil {
		return err
	}
	defer c.close()
	getAt := func(pods int) (float64, error) {
		if err := c.fill(ctx, pods-len(c.ledger)); err != nil {
			return 0, err
		}
		table, seconds, err := c.schedctl(ctx, "get", "pods")
		if rows := bytes.Count(table, []byte("\n")) - 1; err == nil && rows != pods {
			err = fmt.Errorf("schedctl listed %d of %d pods", rows, pods)
		}
		return seconds, err
	}
	few := b.scaled(250_000)
	small, err := getAt(few)
	if err != nil {
		return err
	}
	large, err := getAt(4 * few)
	if err != nil {
		return err
	}
	b.compare(fmt.Sprintf("`schedctl get pods` of %s; the ratio is per pod", count(4*few)), duration(large),
		count(few)+" pods "+duration(small), large/4/small, target{atMost: linearGrowth})
	return c.verify(ctx, 0)
}
