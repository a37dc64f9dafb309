//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// failover measures from the loss of the leader to the next acknowledged Place, through the Go client.
func (b *bench) failover(ctx context.Context) error {
	kills, stops := max(1, int(10*min(b.scale, 1)))*b.rounds, max(1, int(3*min(b.scale, 1)))*b.rounds
	var killed, stopped, elected [][]float64
	for _, side := range b.sides() {
		c, err := b.startClusterOf(ctx, side, makeNodes(appSize), 0)
		if err != nil {
			return err
		}
		dead, _, err1 := c.loseLeaders(ctx, syscall.SIGKILL, kills)
		silent, replaced, err2 := c.loseLeaders(ctx, syscall.SIGSTOP, stops)
		err = errors.Join(err1, err2, c.verify(ctx, 0))
		if c.close(); err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
		killed, stopped, elected = append(killed, dead), append(stopped, silent), append(elected, replaced)
	}
	add := func(measure string, sides [][]float64, figure func([]float64) float64) {
		var figures []float64
		for _, seconds := range sides {
			figures = append(figures, figure(seconds))
		}
		b.compareSides(measure, figures, duration, target{})
	}
	add(fmt.Sprintf("From SIGKILL of the leader to the next write: median of %d", kills), killed, median)
	first := &b.rows[len(b.rows)-1]
	first.target, first.verdict = "≤ 400 ms", verdict(median(killed[0]) <= 0.4)
	add("The same: 90th percentile", killed, func(seconds []float64) float64 { return percentile(seconds, 90) })
	add("The same: the longest", killed, slices.Max)
	add(fmt.Sprintf("From SIGSTOP of the leader until another leads: median of %d", stops), elected, median)
	add("From that SIGSTOP to the next write of a client that was using the leader", stopped, median)
	return nil
}

// loseLeaders signals the leader n times, and returns the seconds from each until a write was
// acknowledged, and until another member led. The member is restarted and catches up in between.
func (c *cluster) loseLeaders(ctx context.Context, signal syscall.Signal, n int) (written, elected []float64, _ error) {
	for range n {
		if err := errors.Join(c.placeOne(ctx), c.awaitMembers(ctx)); err != nil {
			return nil, nil, err
		}
		leader, follower, err := c.roles(ctx)
		if err != nil {
			return nil, nil, err
		}
		// Raft's timers must not be in step with the signal.
		time.Sleep(rand.N(c.bench.roundTime / 4))
		if err := leader.cmd.Process.Signal(signal); err != nil {
			return nil, nil, err
		}
		if signal == syscall.SIGSTOP {
			time.Sleep(time.Millisecond) // or one of its threads might still answer
		}
		var both errgroup.Group
		record := func(into *[]float64, do func() error) {
			both.Go(func() error {
				seconds, err := timed(do)
				*into = append(*into, seconds)
				return err
			})
		}
		record(&written, func() error { return c.placeOne(ctx) })
		record(&elected, func() error { return follower.awaitOtherLeader(ctx, leader) })
		err = both.Wait()
		leader.kill()
		if err := errors.Join(err, leader.start()); err != nil {
			return nil, nil, err
		}
	}
	return written, elected, nil
}

func (m *member) awaitOtherLeader(ctx context.Context, former *member) error {
	conn, err := connect(m)
	if err != nil {
		return err
	}
	defer conn.Close()
	return await(ctx, "another leader", []*member{m}, func() error {
		status, err := v1.NewClusterServiceClient(conn).Status(ctx, &v1.StatusRequest{Local: true})
		if leader := status.GetLeader(); leader == "" || leader == former.name {
			return errors.Join(errors.New("there is none"), err)
		}
		return nil
	})
}
