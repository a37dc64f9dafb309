//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// longestStall is the target for a bystander's slowest call.
const longestStall = 250 * time.Millisecond

// stallParts has a part for each shape, so that a refusal fails only its own rows.
func stallParts() []part {
	shape := func(name string, run func(*bench, context.Context) error) part {
		return part{name: "stalls", shapes: []string{name}, run: run}
	}
	return []part{
		shape("build-queue-short", func(b *bench, ctx context.Context) error { return b.queueBuilds(ctx, b.scaled(5000)) }),
		shape("build-queue-long", func(b *bench, ctx context.Context) error { return b.queueBuilds(ctx, b.scaled(50_000)) }),
		shape("tenants-limit", (*bench).limitTenants),
		shape("tenants-label", (*bench).labelUnderTenantLimit),
		shape("selectors-label", (*bench).labelUnderSelectors),
		shape("selectors-delete", (*bench).deleteUnderSelectors),
		shape("preemptors", (*bench).wakePreemptors),
		shape("conflicts", (*bench).conflictWithWaiting),
	}
}

// A heavyAction returns, in words, how long its own requests took. It returns once
// the work that they set off has ended.
type heavyAction func(context.Context) (took string, err error)

// stall adds a row for what a bystander feels of an action.
func (c *cluster) stall(ctx context.Context, what string, action heavyAction) error {
	b := c.bench
	// The bystander is not to feel the end of the set-up.
	if err := c.awaitWriteBehind(ctx); err != nil {
		return err
	}
	var took string
	felt, err := c.beside(ctx, func(ctx context.Context) (err error) {
		if took, err = action(ctx); err != nil {
			return err
		}
		return c.awaitWriteBehind(ctx)
	})
	if err != nil {
		return err
	}
	b.judge(fmt.Sprintf("A bystander's slowest call while %s (%s)", what, took), felt.String(),
		fmt.Sprintf("< %s, held", duration(longestStall.Seconds())), felt.slowest < longestStall.Seconds() && felt.leaseHeld)
	return nil
}

// awaitWriteBehind lets the members apply and store what has been acknowledged.
func (c *cluster) awaitWriteBehind(ctx context.Context) error {
	err := c.awaitMembers(ctx)
	time.Sleep(c.bench.roundTime)
	return err
}

// oneRequest is the action of a request that may leave the groups work to do.
func (c *cluster) oneRequest(request step) heavyAction {
	return func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		seconds, err := timed(func() error { return request(ctx) })
		if err != nil {
			return "", err
		}
		return "the request takes " + duration(seconds), c.awaitGroups(ctx)
	}
}

// stallByLabel gives every node a label that no rule mentions.
func (c *cluster) stallByLabel(ctx context.Context, what string, nodes int) error {
	err := c.stall(ctx, what, c.oneRequest(func(ctx context.Context) error {
		_, err := c.UpdateNodes(ctx, &v1.UpdateNodesRequest{Selector: "*", SetLabels: map[string]string{"kernel": "new"}})
		return err
	}))
	if err != nil {
		return err
	}
	return c.expectNodes(ctx, "kernel=new", nodes)
}

func (c *cluster) expectNodes(ctx context.Context, selector string, want int) error {
	list, err := c.AllNodes(ctx, &v1.ListNodesRequest{Selector: selector})
	if err == nil && len(list.Nodes) != want {
		err = fmt.Errorf("%d nodes match %s, not %d", len(list.Nodes), selector, want)
	}
	return err
}
