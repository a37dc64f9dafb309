// Command shards is the controller of a sharded database. Each shard has three
// replicas in three racks, one of them its primary, and no host has more than ten
// primaries. Hosts are nodes with a `rack` label. Cordon one, or let it miss its
// heartbeats, and its primaries fail over and its replicas move away.
//
// The controller stores nothing. Each step is one atomic call, and the next step
// follows from the pods as they are, so it can be killed at any moment. For the
// same reason it meets any error by exiting, for its supervisor to restart it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	servers  = flag.String("servers", "127.0.0.1:7070", "members of the cluster, as `host:port,...`")
	shards   = flag.Int("shards", 12, "how many shards to keep")
	copyTime = flag.Duration("copy-time", time.Second, "how long copying a replica's data pretends to take")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	c, err := client.New(strings.Split(*servers, ","), client.WithConnectTimeout(10*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(run(context.Background(), c))
}

// run reconciles at the start and after every change, its own steps included.
func run(ctx context.Context, c *client.Client) error {
	var seen uint64
	for changes, err := range c.Follow(ctx, &v1.WatchRequest{}) {
		if err == nil && (changes.Resync || changes.Revision > seen) {
			seen, err = reconcile(ctx, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reconcile takes one step for each shard, and returns the revision it acted on.
func reconcile(ctx context.Context, c *client.Client) (revision uint64, err error) {
	nodes, err := c.AllNodes(ctx, &v1.ListNodesRequest{})
	if err != nil {
		return 0, err
	}
	usable := map[string]bool{}
	for _, n := range nodes.Nodes {
		usable[n.Name] = !n.GetCordoned() && !n.Status.Lost
	}

	pods, err := c.AllPods(ctx, &v1.ListPodsRequest{Namespace: namespace})
	if err != nil {
		return 0, err
	}
	replicas := map[string][]*v1.Pod{}
	for _, p := range pods.Pods {
		name := p.Spec.Labels["shard"]
		replicas[name] = append(replicas[name], p)
	}

	for i := range *shards {
		name := fmt.Sprint("s", i)
		s := shard{client: c, name: name, replicas: replicas[name], usable: usable}
		if err := s.step(ctx); err != nil {
			return 0, fmt.Errorf("shard %s: %w", name, err)
		}
	}
	return nodes.Revision, nil
}
