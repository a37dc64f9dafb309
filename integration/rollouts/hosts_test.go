//go:build unix

package rollouts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/balancer"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// startTime is from a server's leave until it listens.
	startTime = 300 * time.Millisecond
	// stopTime is how long it serves on once it is told to stop.
	stopTime = 700 * time.Millisecond
	// mostServers is more than ever run at once.
	mostServers = 16

	// broken is the version that answers only with errors, and is never ready.
	broken = balancer.Broken
)

// hosts run a server for each pod on their nodes, which answers with the pod's version.
type hosts struct {
	t         *testing.T
	client    *client.Client
	addresses chan netip.AddrPort // those not in use
	running   sync.WaitGroup

	// leaves counts the servers that were told to go. None gets further while starts is locked.
	leaves atomic.Int64
	starts sync.RWMutex
}

func startHosts(t *testing.T, c *client.Client, nodes []string) *hosts {
	h := &hosts{t: t, client: c, addresses: make(chan netip.AddrPort, mostServers)}
	for range mostServers {
		h.addresses <- netip.MustParseAddrPort(harness.FreeAddress(t))
	}
	for _, node := range nodes {
		h.spawn("the holder of "+node, func(ctx context.Context) error { return h.follow(ctx, node) })
	}
	t.Cleanup(h.running.Wait)
	return h
}

func (h *hosts) spawn(who string, run func(context.Context) error) {
	h.running.Go(func() {
		if err := run(h.t.Context()); err != nil && h.t.Context().Err() == nil {
			h.t.Errorf("%s: %v", who, err)
		}
	})
}

func (h *hosts) follow(ctx context.Context, node string) error {
	held := map[string]bool{}
	for changes, err := range h.client.Follow(ctx, &v1.WatchRequest{Node: node}) {
		if err != nil {
			return err
		}
		for _, e := range changes.GetEvents() {
			pod := e.GetPod()
			task := fmt.Sprint(pod.GetName(), " uid ", pod.GetStatus().GetUid(), " generation ", pod.GetStatus().GetGeneration())
			if pod.GetStatus().GetNode() == node && !e.GetRemoved() && !held[task] {
				held[task] = true
				h.spawn(task, func(ctx context.Context) error { return h.hold(ctx, pod) })
			}
		}
	}
	return nil
}

func (h *hosts) hold(ctx context.Context, pod *v1.Pod) error {
	holder := h.client.Hold(pod)
	err := holder.AwaitStart(ctx, nil)
	if err == nil {
		err = h.serve(ctx, holder, pod.GetSpec().GetAnnotations()["version"])
	}
	if errors.Is(err, client.ErrStop) {
		_, err = holder.Report(ctx, &v1.Report{State: v1.Task_STATE_STOPPED})
	}
	return err
}

// serve returns once nothing of the server is left, with the reason.
func (h *hosts) serve(ctx context.Context, holder *client.Holder, version string) error {
	h.leaves.Add(1)
	h.starts.RLock()
	wait.Sleep(ctx, startTime)
	h.starts.RUnlock()

	address := <-h.addresses
	defer func() { h.addresses <- address }()
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return err
	}
	state, status := v1.Task_STATE_READY, http.StatusOK
	if version == broken {
		state, status = v1.Task_STATE_UNREADY, http.StatusInternalServerError
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, version)
	})}
	h.running.Go(func() { _ = server.Serve(listener) }) // it ends with Close
	defer server.Close()
	defer wait.Sleep(ctx, stopTime)

	report := &v1.Report{State: state, Address: address.Addr().String(), Ports: map[string]int32{"http": int32(address.Port())}}
	if _, err := holder.Report(ctx, report); err != nil {
		return err
	}
	return holder.AwaitStop(ctx)
}
