// Command shards is the controller of a sharded database. Each shard has three
// replicas in three racks, one of them its primary, and no host has more than ten
// primaries. Hosts are nodes with a `rack` label, and run nothing else. Cordon one, or
// let it miss its heartbeats, and its primaries fail over and it is drained.
//
// The controller stores nothing. Each step is one atomic call, and the next step
// follows from the cluster as it is, so it can be killed at any moment. For the
// same reason it meets any error by exiting, for its supervisor to restart it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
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
	c := must(client.New(strings.Split(*servers, ","), client.WithConnectTimeout(10*time.Second)))
	for ctx := context.Background(); ; {
		// Go on after any change, its own included, or after a second, when a copy may be done.
		seen := reconcile(ctx, c)
		second, cancel := context.WithTimeout(ctx, time.Second)
		for changes, err := range c.Follow(second, &v1.WatchRequest{AfterRevision: seen}) {
			if err != nil || len(changes.GetEvents()) > 0 {
				break
			}
		}
		cancel()
	}
}

// reconcile takes one step for each shard and host, and returns the revision it acted on.
func reconcile(ctx context.Context, c *client.Client) (revision uint64) {
	nodes := must(c.AllNodes(ctx, &v1.ListNodesRequest{Selector: "rack"}))
	pods := must(c.AllPods(ctx, &v1.ListPodsRequest{Namespace: namespace})).Pods
	tasks := must(c.AllTasks(ctx, &v1.ListTasksRequest{Namespace: namespace})).Tasks
	usable, fit, replicas := map[string]bool{}, map[string]bool{}, map[string][]*v1.Pod{}
	for _, n := range nodes.Nodes {
		usable[n.Name] = !n.GetCordoned() && !n.Status.Lost
	}
	for _, t := range tasks {
		fit[t.Uid] = fit[t.Uid] || client.IsEndpoint(t) && usable[t.Node]
	}
	for _, p := range pods {
		replicas[p.Spec.Labels["shard"]] = append(replicas[p.Spec.Labels["shard"]], p)
	}

	for i := range *shards {
		name := fmt.Sprint("s", i)
		(&shard{client: c, name: name, replicas: replicas[name], fit: fit}).step(ctx)
	}
	for _, n := range nodes.Nodes {
		if !usable[n.Name] && slices.ContainsFunc(pods, func(p *v1.Pod) bool { return p.Status.Node == n.Name && !p.Status.Leaving }) {
			// Keep lets each replica serve until its copy is ready, and the cluster makes the
			// moves as the budgets allow. A lost host has nothing to keep, and so takes force.
			must(c.Drain(ctx, &v1.DrainRequest{Nodes: []string{n.Name}, Keep: true, Force: n.Status.Lost}))
		}
	}
	if reports := pretend(pods, tasks); len(reports) > 0 {
		must(c.Report(ctx, &v1.ReportRequest{Reports: reports}))
	}
	return nodes.Revision
}

// pretend returns the reports that real hosts would send, each with a client.Holder.
// They ask to start, copy the data, serve it, and delete it when told to stop.
func pretend(pods []*v1.Pod, tasks []*v1.Task) (reports []*v1.Report) {
	report := func(name, uid string, generation uint64, state v1.Task_State) {
		reports = append(reports, &v1.Report{Namespace: namespace, Name: name, Uid: uid, Generation: generation, State: state})
	}
	started := map[string]bool{}
	for _, t := range tasks {
		switch started[t.Uid] = started[t.Uid] || !t.Outgoing && t.StartTime != nil; {
		case t.NodeLost || t.StartTime == nil:
		case t.Stop:
			report(t.Name, t.Uid, t.Generation, v1.Task_STATE_STOPPED)
		case t.State == v1.Task_STATE_STARTING && time.Since(t.StartTime.AsTime()) >= *copyTime:
			report(t.Name, t.Uid, t.Generation, v1.Task_STATE_READY)
		}
	}
	for _, p := range pods {
		if p.Status.Node != "" && !p.Status.NodeLost && !started[p.Status.Uid] {
			report(p.Name, p.Status.Uid, p.Status.Generation, v1.Task_STATE_STARTING)
		}
	}
	return reports
}

func must[T any](result T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return result
}
