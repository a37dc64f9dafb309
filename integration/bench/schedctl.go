//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
)

// A command is linear if at four times the size it takes at most this much longer
// for each object. A quadratic one would take four times as long.
const linearGrowth = 1.5

// apply times `schedctl apply` of a Kubernetes dump, and of one a quarter its size.
func (b *bench) apply(ctx context.Context) error {
	const nodes = 5200 // with their pods, about 100 MB
	smallBytes, small, err := b.applyDump(ctx, b.scaled(nodes/4))
	if err != nil {
		return err
	}
	largeBytes, large, err := b.applyDump(ctx, b.scaled(nodes))
	if err != nil {
		return err
	}
	b.compare(fmt.Sprintf("`schedctl apply` of a %s dump; the ratio is per byte", size(largeBytes)), duration(large),
		size(smallBytes)+" "+duration(small), large/largeBytes/(small/smallBytes), target{atMost: linearGrowth})
	return nil
}

func (b *bench) applyDump(ctx context.Context, nodes int) (bytes, seconds float64, err error) {
	pods := 45 * nodes
	dump, _, err := b.writeWorkload(ctx, []string{"-name", "mixed", "-nodes", fmt.Sprint(nodes), "-existing", fmt.Sprint(pods)}, 1)
	if err != nil {
		return 0, 0, err
	}
	info, err := os.Stat(dump)
	if err != nil {
		return 0, 0, err
	}
	c, err := b.startCluster(ctx, nil, 0)
	if err != nil {
		return 0, 0, err
	}
	defer c.close()
	if _, seconds, err = c.schedctl(ctx, "apply", "-f", dump); err != nil {
		return 0, 0, err
	}
	return float64(info.Size()), seconds, c.verify(ctx, pods)
}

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

func (c *cluster) schedctl(ctx context.Context, args ...string) (stdout []byte, seconds float64, err error) {
	seconds, err = timed(func() (err error) {
		stdout, err = output(ctx, c.bench.program("schedctl"), append([]string{"--servers", c.members[0].address}, args...)...)
		return err
	})
	return stdout, seconds, err
}
