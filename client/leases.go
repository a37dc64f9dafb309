package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	// ErrGone matches the error of [Client.KeepPod] and [Client.KeepNode] when the
	// cluster no longer has the pod or node.
	ErrGone = errors.New("is gone")

	// ErrLapsed matches the error of [Client.KeepPod] when no renewal got through
	// in time. The pod's place may have been given to another.
	ErrLapsed = errors.New("has lapsed")
)

const (
	// beatsPerTTL leaves two thirds of a ttl to get a renewal or heartbeat through.
	beatsPerTTL = 3

	// nodeRefresh is how often KeepNode looks whether the node's ttl has changed.
	nodeRefresh = 30 * time.Second
)

// KeepPod renews a pod's lease until ctx ends, and then returns the context's
// error. It does not release the pod. The pod is one that Place returned, with a
// ttl, and since is when that Place was sent.
//
// It returns [ErrGone] if the pod was released or the cluster wiped, even if its name
// is in use again, and [ErrLapsed] once a ttl has passed since the last acknowledged
// renewal was sent. The cluster counts from when it got that renewal, so the holder is
// the first to know. After any error, stop the pod's work.
//
// A pod that a restore has forgotten is not gone until the cluster is resumed.
func (c *Client) KeepPod(ctx context.Context, pod *v1.Pod, since time.Time) error {
	ttl := pod.GetSpec().GetTtl().AsDuration()
	ref := &v1.PodRef{Namespace: pod.GetNamespace(), Name: pod.GetName(), Uid: pod.GetStatus().GetUid()}
	switch {
	case ttl <= 0:
		return fmt.Errorf("pod %q has no lease to keep: place it with a ttl", ref.Name)
	case ref.Uid == "":
		return fmt.Errorf("pod %q has no uid: give the stored pod that Place returned", ref.Name)
	}

	asking, cancel := context.WithDeadline(ctx, since.Add(ttl/beatsPerTTL))
	lineage := c.members.lineage(asking)
	cancel()
	seenAt := pod.GetStatus().GetRevision()
	for wait.Sleep(ctx, time.Until(since.Add(ttl/beatsPerTTL))) {
		sent := time.Now()
		lease, cancel := context.WithDeadline(ctx, since.Add(ttl))
		renewed, err := retryForever(lease, c.Renew, &v1.RenewRequest{Pods: []*v1.PodRef{ref}})
		lapsed := err != nil && expired(lease)
		wiped := err == nil && lineage.broken(lease, renewed.GetRevision())
		gone := len(renewed.GetGone()) > 0
		if !gone {
			seenAt = renewed.GetRevision()
		} else if renewed.GetPaused() {
			gone = c.wasRemoved(lease, ref, seenAt)
		}
		cancel()
		switch {
		case gone, wiped:
			return fmt.Errorf("pod %q %w", ref.Name, ErrGone)
		case expired(ctx):
			<-ctx.Done()
			return ctx.Err()
		case lapsed:
			// The cause is only text, or this would pass for the end of ctx.
			return fmt.Errorf("the lease of pod %q %w: no renewal was confirmed within %v (%s)", ref.Name, ErrLapsed, ttl, err.Error())
		case err != nil:
			return fmt.Errorf("renew pod %q: %w", ref.Name, err)
		}
		since = sent
	}
	return ctx.Err()
}

// wasRemoved reports whether a pod that is gone was removed by a change after revision.
// A restore is no such change: a watch across it starts with a resync.
func (c *Client) wasRemoved(ctx context.Context, pod *v1.PodRef, revision uint64) bool {
	for changes, err := range c.Follow(ctx, &v1.WatchRequest{AfterRevision: revision, Namespace: pod.Namespace, Selector: named(pod.Name)}) {
		if err != nil || changes.GetResync() {
			break
		}
		for _, e := range changes.GetEvents() {
			if e.GetRemoved() && e.GetPod().GetStatus().GetUid() == pod.Uid {
				return true
			}
		}
	}
	return false
}

// KeepNode sends heartbeats for a node, three in each ttl, until ctx ends, and
// then returns the context's error. It returns [ErrGone] if the node is not
// registered. It notices a new ttl within 30 s.
//
// Once it has found the node it waits out any outage, since the next heartbeat
// brings a lost node back.
func (c *Client) KeepNode(ctx context.Context, name string) error {
	get := &v1.GetNodeRequest{Name: name}
	found, err := c.GetNode(ctx, get)
	for err == nil {
		if err = c.beat(ctx, found.GetNode()); err == nil {
			found, err = retryInTime(ctx, c.members, beatInterval(found.GetNode()), c.GetNode, get)
		}
	}
	refusal, _ := errors.AsType[*Error](err)
	switch {
	case expired(ctx):
		<-ctx.Done()
		return ctx.Err()
	case errors.Is(err, ErrGone), refusal != nil && refusal.Reason == v1.ErrorReason_ERROR_REASON_NOT_FOUND:
		return fmt.Errorf("node %q %w, or was never registered", name, ErrGone)
	}
	return fmt.Errorf("keep node %q live: %w", name, err)
}

func beatInterval(node *v1.Node) time.Duration {
	if ttl := node.GetTtl().AsDuration(); ttl > 0 {
		return min(nodeRefresh, ttl/beatsPerTTL)
	}
	return nodeRefresh
}

// beat sends a node's heartbeats until it is time to read the node again.
func (c *Client) beat(ctx context.Context, node *v1.Node) error {
	interval := beatInterval(node)
	for refresh := time.Now().Add(nodeRefresh); ; {
		next := time.Now().Add(interval)
		answer, err := retryInTime(ctx, c.members, 2*interval, c.Heartbeat, &v1.HeartbeatRequest{Nodes: []string{node.GetName()}})
		switch {
		case err != nil:
			return err
		case len(answer.GetUnknown()) > 0:
			return ErrGone
		case !wait.Sleep(ctx, time.Until(next)):
			return ctx.Err()
		case !next.Before(refresh):
			return nil
		}
	}
}

// retryInTime is retryForever for a call that holds up a lease. A client with one connection starts
// it over after each limit, since a deadline says how soon it must leave a member that is of no use.
func retryInTime[Request, Response any](ctx context.Context, m *members, limit time.Duration, call rpc[Request, Response], request Request) (Response, error) {
	if m.assigned == nil {
		return retryForever(ctx, call, request)
	}
	for {
		calling, cancel := context.WithTimeout(ctx, limit)
		response, err := retryForever(calling, call, request)
		late := err != nil && expired(calling) && !expired(ctx)
		if cancel(); !late {
			return response, err
		}
	}
}

// retryForever makes a harmless call until ctx ends, through what would end any other
// call but may pass: the connect timeout, or a fault in a server.
func retryForever[Request, Response any](ctx context.Context, call rpc[Request, Response], request Request) (Response, error) {
	var pause pause
	for {
		response, err := call(ctx, request)
		if !outage(err) && status.Code(err) != codes.Internal {
			return response, err
		}
		if pause.take(ctx); expired(ctx) {
			return response, err
		}
	}
}
