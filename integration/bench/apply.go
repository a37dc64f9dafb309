//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
)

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
