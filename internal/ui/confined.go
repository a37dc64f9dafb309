package ui

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A writer may read the pods of its own namespaces, and every node. A watch
// cannot give it both, so it watches the one and polls for the other.

// nodeRestFactor is restFactor for the list of nodes, without which the map is out of date.
const nodeRestFactor = 10

// readable returns a selector for the pods that may be read.
func (d *dashboard) readable() string {
	if d.Namespaces == nil {
		return ""
	}
	quoted := make([]string, len(d.Namespaces))
	for i, namespace := range d.Namespaces {
		quoted[i] = selector.Quote(namespace)
	}
	return fmt.Sprintf("%s in (%s)", selector.Namespace, strings.Join(quoted, ","))
}

// pollNodes lists the nodes whenever the cluster has changed.
func (d *dashboard) pollNodes(ctx context.Context) error {
	for listed := ""; ctx.Err() == nil; {
		rest, h := shortestRest, d.health.Load()
		if version := fmt.Sprint(h.clusterID, "-", max(h.Revision, d.mirror.revision.Load())); version != listed || d.nodesFailure.Load() != nil {
			began := time.Now()
			call, cancel := context.WithTimeout(ctx, d.Timeout)
			if r, err := d.Cluster.AllNodes(call, &v1.ListNodesRequest{}); err == nil {
				d.mirror.replaceNodes(r)
				d.nodesFailure.Store(nil)
				listed, rest = version, min(max(rest, nodeRestFactor*time.Since(began)), noticeableRest)
			} else {
				d.nodesFailure.Store(&err)
			}
			cancel()
		}
		wait.Sleep(ctx, rest)
	}
	return ctx.Err()
}

func (m *mirror) replaceNodes(list *v1.ListNodesResponse) {
	nodes := make(map[string]*node, len(list.GetNodes()))
	for _, n := range list.GetNodes() {
		nodes[n.GetName()] = newNode(n)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.nodes = nodes
	m.nodesRevision.Store(list.GetRevision())
	m.polled.Add(1)
}
