package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A heartbeater keeps steadyNode live. It lets flakyNode go silent until it is lost.
type heartbeater struct {
	w *Workload
	// heard is when each node's last acknowledged heartbeat was first sent.
	heard map[string]time.Time
	// silent is whether flakyNode is.
	silent bool
}

func (*heartbeater) String() string { return "the sender of heartbeats" }

func (h *heartbeater) turn(ctx context.Context, rng *rand.Rand) error {
	lost, err := h.lost(ctx)
	if err != nil {
		return err
	}
	returning := h.silent && lost[flakyNode]
	if returning {
		h.w.count(NodeLost, 1)
		h.silent = false
	} else if rng.IntN(3) == 0 {
		h.silent = true
	}
	sent, req := time.Now(), &v1.HeartbeatRequest{Nodes: []string{steadyNode}}
	if !h.silent {
		req.Nodes = append(req.Nodes, flakyNode)
	}
	resp, err := callUntilAnswered(ctx, h.w, (*client.Client).Heartbeat, req)
	if err != nil {
		return err
	}
	if unknown := resp.GetUnknown(); len(unknown) > 0 {
		return fmt.Errorf("the nodes %v are gone", unknown)
	}
	for _, name := range req.GetNodes() {
		h.heard[name] = sent
	}
	if returning {
		if lost, err = h.lost(ctx); err == nil && !lost[flakyNode] {
			h.w.count(NodeReturned, 1)
		}
	}
	return err
}

// lost returns the nodes that are. None may be within a ttl of a heartbeat.
func (h *heartbeater) lost(ctx context.Context) (map[string]bool, error) {
	all, err := h.w.sharedNodes(ctx)
	lost := map[string]bool{}
	for _, node := range all {
		name := node.GetName()
		lost[name] = node.GetStatus().GetLost()
		if silence := time.Since(h.heard[name]); lost[name] && (node.GetTtl() == nil || silence < h.w.ttl()) {
			return nil, fmt.Errorf("node %s is lost %v after a heartbeat: %v", name, silence, node)
		}
	}
	return lost, err
}

func (h *heartbeater) settle(ctx context.Context) error {
	return h.w.await(ctx, func() error {
		lost, err := h.lost(ctx)
		if err == nil && (!lost[steadyNode] || !lost[flakyNode]) {
			return fmt.Errorf("%w: a silent node is not lost", errNotYet)
		}
		return err
	})
}

// A drainer drains one node in a turn, and uncordons it in the next.
type drainer struct {
	w        *Workload
	cordoned string
}

func (*drainer) String() string { return "the drainer" }

func (d *drainer) turn(ctx context.Context, rng *rand.Rand) error {
	if err := d.settle(ctx); err != nil {
		return err
	}
	if d.cordoned != "" {
		req := &v1.UpdateNodesRequest{RequestId: newRequestID(), Nodes: []string{d.cordoned}, Cordoned: proto.Bool(false)}
		d.cordoned = ""
		_, err := callUntilAnswered(ctx, d.w, (*client.Client).UpdateNodes, req)
		return err
	}
	d.cordoned = fmt.Sprint(sharedPool, "-", rng.IntN(sharedHosts))
	resp, err := callUntilAnswered(ctx, d.w, (*client.Client).Drain, &v1.DrainRequest{RequestId: newRequestID(), Nodes: []string{d.cordoned}})
	for _, move := range resp.GetMoves() {
		if move.GetFrom() != d.cordoned || move.GetTo() == d.cordoned || move.GetNeedsForce() {
			return fmt.Errorf("a drain of %s made the move %v", d.cordoned, move)
		}
	}
	d.w.count(NodeDrained, 1)
	return err
}

func (d *drainer) settle(ctx context.Context) error {
	all, err := d.w.sharedNodes(ctx)
	for _, node := range all {
		if node.GetCordoned() != (node.GetName() == d.cordoned) {
			return fmt.Errorf("only %q should be cordoned, and a node is %v", d.cordoned, node)
		}
	}
	return err
}

func (w *Workload) sharedNodes(ctx context.Context) ([]*v1.Node, error) {
	resp, err := callUntilAnswered(ctx, w, (*client.Client).ListNodes, &v1.ListNodesRequest{Selector: "pool=" + sharedPool})
	if err == nil && len(resp.GetNodes()) != sharedHosts {
		return nil, fmt.Errorf("%d nodes were added, and these are left: %v", sharedHosts, resp.GetNodes())
	}
	return resp.GetNodes(), err
}
