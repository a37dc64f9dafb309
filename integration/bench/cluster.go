//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A cluster is three schedd processes with default flags, the Go client, and a
// ledger of what they have acknowledged.
type cluster struct {
	*client.Client
	bench   *bench
	build   build
	dir     string
	members []*member
	// apps hands out the pods of the mixed workload.
	apps apps

	mu     sync.Mutex
	ledger map[string]placement // by pod
}

// startCluster returns a cluster that has the nodes and that many pods of the
// mixed workload. The caller must close it.
func (b *bench) startCluster(ctx context.Context, nodes []*v1.Node, pods int) (*cluster, error) {
	return b.startClusterOf(ctx, b.today(), nodes, pods)
}

// startClusterOf is startCluster for any build.
func (b *bench) startClusterOf(ctx context.Context, of build, nodes []*v1.Node, pods int) (*cluster, error) {
	c := &cluster{bench: b, build: of, ledger: map[string]placement{}}
	err := c.start(ctx)
	for some := range slices.Chunk(nodes, 5000) {
		if err == nil {
			_, err = c.Apply(ctx, &v1.ApplyRequest{Nodes: some})
		}
	}
	if err == nil {
		err = c.fill(ctx, pods)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context) error {
	dir, err := os.MkdirTemp(c.bench.dir, "schedd-")
	if err != nil {
		return err
	}
	return c.startIn(ctx, dir, clusterSize)
}

func (c *cluster) startIn(ctx context.Context, dir string, members int) error {
	c.dir = dir
	addresses, err := freeAddresses(members)
	if err != nil {
		return err
	}
	c.members = newMembers(c.dir, addresses)
	var peers []string
	for _, m := range c.members {
		peers = append(peers, m.name+"="+m.address)
	}
	for _, m := range c.members {
		m.command = []string{c.build.program("schedd"), "--name", m.name, "--data-dir", m.dataDir, "--peers", strings.Join(peers, ",")}
		if err := m.start(); err != nil {
			return err
		}
	}
	if c.Client, err = newClient(c.members); err != nil {
		return err
	}
	_, _, err = c.roles(ctx)
	return err
}

func newClient(members []*member) (*client.Client, error) {
	var addresses []string
	for _, m := range members {
		addresses = append(addresses, m.address)
	}
	return client.New(addresses, client.WithConnectTimeout(patience))
}

func (c *cluster) close() {
	if c.Client != nil {
		_ = c.Close()
	}
	for _, m := range c.members {
		m.kill()
	}
	_ = os.RemoveAll(c.dir) // run tries again at its end
}

// roles waits for a leader, and returns it and a follower.
func (c *cluster) roles(ctx context.Context) (leader, follower *member, err error) {
	err = await(ctx, "a leader", c.members, func() error {
		status, err := c.Status(ctx, &v1.StatusRequest{Local: true})
		i := slices.IndexFunc(c.members, func(m *member) bool { return m.name == status.GetLeader() })
		if i < 0 {
			return errors.Join(errors.New("there is none"), err)
		}
		leader, follower = c.members[i], c.members[(i+1)%len(c.members)]
		return nil
	})
	return leader, follower, err
}

func (c *cluster) revision(ctx context.Context) (uint64, error) {
	list, err := c.ListNamespaces(ctx, &v1.ListNamespacesRequest{})
	return list.GetRevision(), err
}

// awaitMembers returns once each has applied all that is acknowledged now.
func (c *cluster) awaitMembers(ctx context.Context) error {
	revision, err := c.revision(ctx)
	for _, m := range c.members {
		if err == nil {
			err = m.awaitRevision(ctx, revision)
		}
	}
	return err
}

// connect makes a plain connection to one member, with the Go client's windows.
func connect(m *member) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+m.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(16<<20))
}

// submit sends one Place, and enters the answers in the ledger.
func (c *cluster) submit(ctx context.Context, pods []*v1.Pod) ([]placement, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := c.Place(ctx, &v1.PlaceRequest{Pods: pods})
	if err != nil {
		return nil, err
	}
	answers := make([]placement, len(pods))
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, pod := range pods {
		answers[i] = placement{namespace: pod.Namespace, pod: pod.Name, spec: pod.Spec, node: response.Pods[i].Status.Node, reason: response.Pods[i].Status.Reason}
		c.ledger[pod.Name] = answers[i]
	}
	return answers, nil
}

// place is submit for pods that must get a node.
func (c *cluster) place(ctx context.Context, pods []*v1.Pod) ([]placement, error) {
	answers, err := c.submit(ctx, pods)
	for _, a := range answers {
		if a.node == "" {
			return nil, fmt.Errorf("pod %s got no node: %s", a.pod, a.reason)
		}
	}
	return answers, err
}

// queue is submit for pods that must wait.
func (c *cluster) queue(ctx context.Context, pods []*v1.Pod) error {
	answers, err := c.submit(ctx, pods)
	for _, a := range answers {
		if a.node != "" {
			return fmt.Errorf("pod %s should wait, and is on %s", a.pod, a.node)
		}
	}
	return err
}

// placeEach places n pods, in batches.
func (c *cluster) placeEach(ctx context.Context, n int, pod func(i int) *v1.Pod) error {
	return inBatches(ctx, n, func(ctx context.Context, from, to int) error {
		_, err := c.place(ctx, makePods(from, to, pod))
		return err
	})
}

// queueEach is placeEach for pods that must wait.
func (c *cluster) queueEach(ctx context.Context, n int, pod func(i int) *v1.Pod) error {
	return inBatches(ctx, n, func(ctx context.Context, from, to int) error { return c.queue(ctx, makePods(from, to, pod)) })
}

func makePods(from, to int, pod func(i int) *v1.Pod) (pods []*v1.Pod) {
	for i := from; i < to; i++ {
		pods = append(pods, pod(i))
	}
	return pods
}

func (c *cluster) release(ctx context.Context, pods []placement) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request := &v1.ReleaseRequest{}
	c.mu.Lock()
	for _, p := range pods {
		request.Pods = append(request.Pods, &v1.PodRef{Namespace: p.namespace, Name: p.pod})
		delete(c.ledger, p.pod)
	}
	c.mu.Unlock()
	response, err := c.Release(ctx, request)
	if err == nil && len(response.Released) != len(pods) {
		err = fmt.Errorf("released %d of %d pods", len(response.Released), len(pods))
	}
	return err
}

// fill places that many more pods of the mixed workload, in batches.
func (c *cluster) fill(ctx context.Context, pods int) error {
	return inBatches(ctx, pods, func(ctx context.Context, from, to int) error {
		_, err := c.place(ctx, c.apps.next(to-from))
		return err
	})
}

// verify reads the cluster back. It must hold just what the ledger says and that
// many other pods, all placed, and every placement must obey its rules.
func (c *cluster) verify(ctx context.Context, others int) error {
	nodes, err := c.AllNodes(ctx, &v1.ListNodesRequest{PageSize: 10_000})
	if err != nil {
		return err
	}
	var placed []placement
	known, unknown := 0, 0
	for request := (&v1.ListPodsRequest{PageSize: 10_000}); ; {
		page, err := c.ListPods(ctx, request)
		if err != nil {
			return err
		}
		for _, pod := range page.Pods {
			p, acknowledged := c.ledger[pod.Name]
			switch node := pod.Status.Node; {
			case acknowledged && node != p.node:
				return fmt.Errorf("pod %s was acknowledged on node %q and is on %q", pod.Name, p.node, node)
			case acknowledged:
				known++
			case node == "":
				return fmt.Errorf("pod %s has no node: %s", pod.Name, pod.Status.Reason)
			default:
				p = placement{pod: pod.Name, spec: pod.Spec, node: node}
				unknown++
			}
			if p.node != "" {
				placed = append(placed, p)
			}
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			break
		}
	}
	if known != len(c.ledger) || unknown != others {
		return fmt.Errorf("the cluster has %d of %d acknowledged pods, and %d others where %d are expected", known, len(c.ledger), unknown, others)
	}
	if err := newChecker(nodes.Nodes).check(placed); err != nil {
		return err
	}
	c.bench.checked += len(placed)
	return nil
}
