// Package ui serves the read-only dashboard of `schedctl ui`.
//
// One watch keeps a mirror of the nodes, pods, groups and tasks. The page polls for
// summaries of it, so what it downloads grows with the nodes and not with the pods,
// and drawing or searching costs the cluster nothing. What only the cluster can
// work out is asked for while a page is open, and only after a change.
//
// The JSON under api/ is private to the page in static/, which ships with it.
package ui

import (
	"context"
	"errors"
	"iter"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Cluster is all that the dashboard can do with a [client.Client]. None of it writes.
type Cluster interface {
	LearnMembers(*v1.StatusResponse)
	FollowWithProgress(context.Context, *v1.WatchRequest) iter.Seq2[*v1.WatchResponse, error]
	AllNamespaces(context.Context, *v1.ListNamespacesRequest) (*v1.ListNamespacesResponse, error)
	AllNodes(context.Context, *v1.ListNodesRequest) (*v1.ListNodesResponse, error)
	AllTasks(context.Context, *v1.ListTasksRequest) (*v1.ListTasksResponse, error)
	GetPod(context.Context, *v1.GetPodRequest, ...grpc.CallOption) (*v1.GetPodResponse, error)
	GetGroup(context.Context, *v1.GetGroupRequest, ...grpc.CallOption) (*v1.GetGroupResponse, error)
	History(context.Context, *v1.HistoryRequest, ...grpc.CallOption) (*v1.HistoryResponse, error)
	ListPods(context.Context, *v1.ListPodsRequest, ...grpc.CallOption) (*v1.ListPodsResponse, error)
	Explain(context.Context, *v1.ExplainRequest, ...grpc.CallOption) (*v1.ExplainResponse, error)
	Audit(context.Context, *v1.AuditRequest, ...grpc.CallOption) (*v1.AuditResponse, error)
	Simulate(context.Context, *v1.SimulateRequest, ...grpc.CallOption) (*v1.SimulateResponse, error)
	Status(context.Context, *v1.StatusRequest, ...grpc.CallOption) (*v1.StatusResponse, error)
}

// Config describes a dashboard.
type Config struct {
	Cluster Cluster
	// Connect returns a client of one member. Status goes only to the members that a
	// client was given, so this is how the others are asked once those are gone.
	Connect func(address string) (*client.Client, error)
	// Namespaces are a writer's, which may read no others. Nil means all.
	Namespaces []string
	// Root is the path of the page, with a slash at each end. Nothing is served
	// outside it, so a random one keeps other users of the machine out.
	Root string
	// Levels are the labels to divide nodes by until the user picks others, from
	// the widest down. Each lists its spellings.
	Levels [][]string
	// Timeout bounds each call that a page causes.
	Timeout time.Duration
}

type dashboard struct {
	Config
	started time.Time
	mirror  mirror
	health  atomic.Pointer[health]
	// nodesFailure is why a writer's nodes could not be listed, until they can.
	nodesFailure atomic.Pointer[error]
	// replaced is signalled when another cluster answers at the same addresses.
	replaced chan struct{}
}

func newDashboard(config Config) *dashboard {
	d := &dashboard{Config: config, started: time.Now(), replaced: make(chan struct{}, 1)}
	d.mirror.confined = config.Namespaces != nil
	d.health.Store(&health{State: connecting})
	return d
}

// Serve runs the dashboard on a listener from [Listen], which it closes. It waits
// out any outage, and returns once ctx ends or the cluster refuses its watch.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	d := newDashboard(config)
	tasks, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler:           d.handler(ctx),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() }) // only reads are cut short
	tasks.Go(func() error { return server.Serve(listener) })
	tasks.Go(func() error { return d.monitorHealth(ctx) })
	tasks.Go(func() error { return d.follow(ctx) })
	if d.mirror.confined {
		tasks.Go(func() error { return d.pollNodes(ctx) })
	}
	return tasks.Wait()
}

// follow keeps the mirror current.
func (d *dashboard) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		before := d.mirror.watched.Load()
		err := d.followOneCluster(ctx)
		// A watch that could not resume may do better from the start.
		fresh := d.mirror.watched.Load() == before
		if _, refused := errors.AsType[*client.Error](err); refused && fresh && !errors.Is(err, context.Canceled) {
			return err
		}
		wait.Sleep(ctx, time.Second)
	}
	return ctx.Err()
}

// followOneCluster stops if the cluster is replaced, as by a restart of
// `schedd --dev`. A watch that resumed there would mix two histories.
func (d *dashboard) followOneCluster(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-d.replaced:
			cancel()
		case <-ctx.Done():
		}
	}()
	d.mirror.revision.Store(0) // the last watch's may be of another cluster
	for changes, err := range d.Cluster.FollowWithProgress(ctx, &v1.WatchRequest{Selector: d.readable()}) {
		if err != nil {
			return err
		}
		d.mirror.apply(changes)
	}
	return nil
}
