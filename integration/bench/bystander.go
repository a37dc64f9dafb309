//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	bystanderNamespace = "bystander"
	readPeriod         = 50 * time.Millisecond
	placePeriod        = 100 * time.Millisecond
	leaseTTL           = 5 * time.Second
)

// A bystander is a caller that has nothing to do with the load. It has a client and
// a namespace of its own, and leaves no pod behind.
type bystander struct{ *client.Client }

// newBystander returns one that is connected. The caller must close it.
func (c *cluster) newBystander(ctx context.Context) (bystander, error) {
	own, err := newClient(c.members)
	if err != nil {
		return bystander{}, err
	}
	by := bystander{own}
	if err := by.read(ctx); err != nil {
		_ = by.Close()
		return bystander{}, err
	}
	return by, nil
}

// A disturbance is what a bystander felt.
type disturbance struct {
	// slowest is the seconds of its slowest read, Place or Release.
	slowest   float64
	leaseHeld bool
}

func (d disturbance) String() string {
	if d.leaseHeld {
		return duration(d.slowest) + ", lease held"
	}
	return duration(d.slowest) + ", lease lost"
}

// beside takes a step while a bystander reads, places and releases a pod, and keeps a lease.
func (c *cluster) beside(ctx context.Context, do step) (felt disturbance, err error) {
	by, err := c.newBystander(ctx)
	if err != nil {
		return felt, err
	}
	defer by.Close()
	since := time.Now()
	leased, err := by.place(ctx, "leased", durationpb.New(leaseTTL))
	if err != nil {
		return felt, err
	}
	keeping, stopKeeping := context.WithCancel(ctx)
	defer stopKeeping()
	kept := make(chan error, 1)
	go func() { kept <- by.KeepPod(keeping, leased, since) }()

	felt.slowest, err = by.slowestCall(ctx, do)
	stopKeeping()
	ended := <-kept
	if err != nil {
		return felt, err
	}
	lost := errors.Is(ended, client.ErrGone) || errors.Is(ended, client.ErrLapsed)
	if !lost && !errors.Is(ended, context.Canceled) {
		return felt, ended
	}
	existed, err := by.release(ctx, leased)
	felt.leaseHeld = existed && !lost
	return felt, err
}

// slowestCall makes the bystander's calls for as long as a step takes.
func (by bystander) slowestCall(ctx context.Context, do step) (seconds float64, err error) {
	group, ctx := errgroup.WithContext(ctx)
	// The end of the step cancels no call, since the one in flight may be the slowest.
	done := make(chan struct{})
	every := func(period time.Duration, slowest *float64, call func() (float64, error)) error {
		for ticks := time.Tick(period); ; {
			seconds, err := call()
			if *slowest = max(*slowest, seconds); err != nil {
				return fmt.Errorf("the bystander: %w", err)
			}
			select {
			case <-ticks:
			case <-done:
				return nil
			}
		}
	}
	var reads, writes float64
	group.Go(func() error {
		return every(readPeriod, &reads, func() (float64, error) { return timed(func() error { return by.read(ctx) }) })
	})
	group.Go(func() error {
		return every(placePeriod, &writes, func() (float64, error) { return by.placeAndRelease(ctx) })
	})
	group.Go(func() error {
		defer close(done)
		return do(ctx)
	})
	err = group.Wait()
	return max(reads, writes), err
}

func (by bystander) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := by.GetNode(ctx, &v1.GetNodeRequest{Name: nodeName(zones - 1)})
	return err
}

// placeAndRelease returns the seconds of the slower call.
func (by bystander) placeAndRelease(ctx context.Context) (float64, error) {
	start := time.Now()
	pod, err := by.place(ctx, "passing", nil)
	if err != nil {
		return 0, err
	}
	placed := time.Now()
	existed, err := by.release(ctx, pod)
	if err == nil && !existed {
		err = fmt.Errorf("pod %s was gone before its release", pod.Name)
	}
	return max(placed.Sub(start), time.Since(placed)).Seconds(), err
}

// place asks for no CPU, which is what a full cluster lacks, and keeps to the last zone,
// whose nodes no row deletes or drains.
func (by bystander) place(ctx context.Context, name string, ttl *durationpb.Duration) (*v1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	spec := &v1.PodSpec{Requests: map[string]string{"memory": "64Mi"}, Nodes: fmt.Sprint("zone=zone-", zones-1), Ttl: ttl}
	response, err := by.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Namespace: bystanderNamespace, Name: name, Spec: spec}}})
	if err != nil {
		return nil, err
	}
	pod := response.Pods[0]
	if pod.Status.Node == "" {
		return nil, fmt.Errorf("pod %s got no node: %s", name, pod.Status.Reason)
	}
	return pod, nil
}

// release reports whether the pod was still there, with its uid.
func (by bystander) release(ctx context.Context, pod *v1.Pod) (existed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := by.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.Status.Uid}}})
	return len(response.GetReleased()) == 1, err
}
