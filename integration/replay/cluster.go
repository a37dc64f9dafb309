package main

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
)

// epoch is when every replay starts.
var epoch = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// A cluster is a leader with no log, whose clock moves only when it is told to.
type cluster struct {
	state    *placement.State
	leader   *engine.LeaderState
	preparer engine.Preparer
	// now is in seconds since the epoch.
	now int64
	// observe is shown every change that is committed.
	observe func(placement.Change)
}

func newCluster(observe func(placement.Change)) *cluster {
	state := placement.New()
	return &cluster{state: state, leader: engine.NewLeaderState(state, epoch), observe: observe}
}

func (c *cluster) time() time.Time { return epoch.Add(time.Duration(c.now) * time.Second) }

// do runs a request, and then whatever follows from it.
func (c *cluster) do(ctx context.Context, request proto.Message) error {
	op, err := c.preparer.Prepare(request)
	if err != nil {
		return err
	}
	_, err = engine.InTurns(ctx, op, func(op *engine.Op) (proto.Message, error) {
		for ctx.Err() == nil {
			b := c.leader.Begin(c.state, c.time())
			response, refusal := b.Run(op)
			if err := c.commit(b); err != nil {
				return nil, err
			}
			if !errors.Is(refusal, engine.ErrBacklog) {
				return response, refusal
			}
		}
		return nil, ctx.Err()
	})
	if err != nil {
		return err
	}
	return c.settle(ctx)
}

// nextTick returns the first later second at which the leader wants a batch.
func (c *cluster) nextTick() (second int64, wanted bool) {
	tick, wanted := c.leader.NextTick()
	return max(c.now+1, tick.Add(time.Second-1).Unix()-epoch.Unix()), wanted
}

// tick runs a batch if the leader wants one by now.
func (c *cluster) tick(ctx context.Context) error {
	if tick, wanted := c.leader.NextTick(); !wanted || tick.After(c.time()) {
		return nil
	}
	if err := c.commit(c.leader.Begin(c.state, c.time())); err != nil {
		return err
	}
	return c.settle(ctx)
}

func (c *cluster) settle(ctx context.Context) error {
	for ctx.Err() == nil && c.leader.HasWork(c.state) {
		if err := c.commit(c.leader.Begin(c.state, c.time())); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *cluster) commit(b *engine.Batch) error {
	entry := b.Finish()
	if entry == nil {
		return nil
	}
	revisions, err := c.state.Apply(entry)
	if err != nil {
		return err
	}
	for _, r := range revisions {
		for _, change := range r.Changes {
			c.observe(change)
		}
	}
	return nil
}
