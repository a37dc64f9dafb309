//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	buildsPerNode   = 2
	buildsPerSecond = 100
	// buildsPerTopUp join the queue in one call.
	buildsPerTopUp = 10
)

// queueBuilds turns over a queue of builds that each ask for different memory, and
// sets it against a twin whose builds are all alike.
func (b *bench) queueBuilds(ctx context.Context, waiting int) error {
	nodes := makeNodes(b.scaled(1000))
	var twins []*buildQueue
	for _, distinct := range []bool{true, false} {
		c, err := b.startCluster(ctx, nodes, 0)
		if err != nil {
			return err
		}
		defer c.close()
		q := &buildQueue{cluster: c, running: buildsPerNode * len(nodes), distinct: distinct}
		for total := q.running + waiting; q.submitted < total; {
			if err := q.add(ctx, min(batchSize, total-q.submitted)); err != nil {
				return err
			}
		}
		twins = append(twins, q)
	}
	q := twins[0]
	what := fmt.Sprintf("%s builds run under a limit for each node, and %s of different sizes wait", count(q.running), count(waiting))
	err := q.stall(ctx, what, func(ctx context.Context) (string, error) {
		rate, slowest, err := q.turnOver(ctx, b.allRounds())
		return fmt.Sprintf("%s of %d releases a second get through; the slowest takes %s", number(rate), buildsPerSecond, duration(slowest)), err
	})
	if err != nil {
		return err
	}
	rates, err := alternate(b, twins, func(q *buildQueue) (float64, error) { return q.bystanderRate(ctx) })
	if err != nil {
		return err
	}
	b.compare(fmt.Sprintf("A bystander's Place and Release, back to back, beside those %s", count(waiting)),
		perSecond(rates[0]), "all one size "+perSecond(rates[1]), rates[0]/rates[1], target{atLeast: 0.8})
	return errors.Join(twins[0].verifyBuilds(ctx), twins[1].verifyBuilds(ctx))
}

// A buildQueue is a cluster whose nodes all run as many builds as a limit allows.
// Builds are numbered as they arrive and are placed by age, so those that run are
// the first that have not been released.
type buildQueue struct {
	*cluster
	running int
	// distinct gives each build a memory request of its own.
	distinct            bool
	submitted, released int
}

func buildName(n int) string { return fmt.Sprint("build-", n) }

func (q *buildQueue) add(ctx context.Context, n int) error {
	var pods []*v1.Pod
	for range n {
		kibibytes := 1 << 20
		if q.distinct {
			kibibytes += q.submitted
		}
		pods = append(pods, &v1.Pod{Name: buildName(q.submitted), Spec: &v1.PodSpec{
			Labels:   map[string]string{"role": "build"},
			Requests: map[string]string{"cpu": "1", "memory": fmt.Sprint(kibibytes, "Ki")},
			Limits:   []*v1.Limit{{Pods: "role=build", Max: new(int32(buildsPerNode))}},
		}})
		q.submitted++
	}
	_, err := q.submit(ctx, pods)
	return err
}

// turnOver releases the oldest builds for a while, each in a call of its own, and adds
// as many. It returns the releases per second and the seconds of the slowest.
func (q *buildQueue) turnOver(ctx context.Context, while time.Duration) (rate, slowest float64, err error) {
	// Builds end on time, whether or not the last release has been answered.
	var releases errgroup.Group
	releases.SetLimit(batchCallers)
	var seconds []*float64
	start := time.Now()
	for i := 0; i%buildsPerTopUp != 0 || i == 0 || time.Since(start) < while; i++ {
		if i%buildsPerTopUp == 0 {
			if err = q.add(ctx, buildsPerTopUp); err != nil {
				break
			}
		}
		oldest, took := []placement{{pod: buildName(q.released)}}, new(float64)
		q.released, seconds = q.released+1, append(seconds, took)
		releases.Go(func() (err error) {
			*took, err = timed(func() error { return q.release(ctx, oldest) })
			return err
		})
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / buildsPerSecond)))
	}
	if err := errors.Join(err, releases.Wait()); err != nil {
		return 0, 0, err
	}
	rate = float64(len(seconds)) / time.Since(start).Seconds()
	for _, took := range seconds {
		slowest = max(slowest, *took)
	}
	return rate, slowest, await(ctx, "the next builds", q.members, func() error { return q.noteRunning(ctx, q.released+q.running-1) })
}

// bystanderRate returns how many pods a second one places and releases during a round.
func (q *buildQueue) bystanderRate(ctx context.Context) (float64, error) {
	by, err := q.newBystander(ctx)
	if err != nil {
		return 0, err
	}
	defer by.Close()
	pods, start := 0, time.Now()
	err = during(ctx, 0, func(ctx context.Context) error {
		_, _, err := q.turnOver(ctx, q.bench.roundTime)
		return err
	}, func(ctx context.Context) error {
		pods++
		_, err := by.placeAndRelease(ctx)
		return err
	})
	return float64(pods) / time.Since(start).Seconds(), err
}

// noteRunning enters the node of a build in the ledger, if it had to wait for it.
func (q *buildQueue) noteRunning(ctx context.Context, n int) error {
	p := q.ledger[buildName(n)]
	if p.node != "" {
		return nil
	}
	found, err := q.GetPod(ctx, &v1.GetPodRequest{Name: p.pod})
	if err != nil {
		return err
	}
	if p.node = found.Pod.Status.Node; p.node == "" {
		return fmt.Errorf("pod %s should run, and waits: %s", p.pod, found.Pod.Status.Reason)
	}
	q.ledger[p.pod] = p
	return nil
}

// verifyBuilds checks that the oldest builds run, and no others.
func (q *buildQueue) verifyBuilds(ctx context.Context) error {
	for i := range q.running {
		if err := q.noteRunning(ctx, q.released+i); err != nil {
			return err
		}
	}
	return q.verify(ctx, 0)
}
