//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	teams       = 1000
	jobsPerNode = 4
)

// A wait is what the queue of a shared cluster waits for.
type wait struct {
	name, what string
	// gpus is how many each node has. A job takes one, unless edit says otherwise.
	gpus int
	// quota gives each team as many GPUs as it starts with.
	quota bool
	edit  func(spec *v1.PodSpec, i int)
	// served says that the load ends running jobs and submits more, so that the queue moves.
	// Otherwise it is of small pods that pass the queue.
	served bool
}

var waits = []wait{
	{name: "quota", what: "wait for quota", gpus: 2 * jobsPerNode, quota: true, edit: func(*v1.PodSpec, int) {}},
	{name: "room", what: "wait for most of a node", gpus: 2 * jobsPerNode, edit: func(spec *v1.PodSpec, i int) {
		spec.Requests["cpu"] = strconv.Itoa(57 + i%8)
	}},
	{name: "turn", what: "get the room of each job that ends", gpus: jobsPerNode, served: true, edit: func(spec *v1.PodSpec, i int) {
		if i/teams%10 == 9 {
			spec.Requests["gpu"] = strconv.Itoa(jobsPerNode)
		}
	}},
}

func sharingParts() (parts []part) {
	for _, w := range waits {
		parts = append(parts, part{name: "sharing", shapes: []string{"waiting-for-" + w.name}, run: func(b *bench, ctx context.Context) error { return b.share(ctx, w) }})
	}
	return parts
}

func teamName(i int) string { return fmt.Sprint("team-", i%teams) }

// teamJob gives each team twenty sizes of job, and each size a time limit that outlasts the benchmark.
func teamJob(i int) *v1.Pod {
	size := i / teams % 20
	return &v1.Pod{Namespace: teamName(i), Name: fmt.Sprint("job-", i), Spec: &v1.PodSpec{
		Requests:  map[string]string{"cpu": "2", "gpu": "1", "memory": fmt.Sprint(1024+20*(i%teams)+size, "Mi")},
		TimeLimit: durationpb.New(time.Duration(12+size) * time.Hour),
	}}
}

// A sharedCluster is one that many teams have weights in.
type sharedCluster struct {
	*cluster
	wait wait
	// jobs is how many it has, running or not, and submitted how many it has ever had.
	jobs      int
	submitted atomic.Int64
}

// share sets a shared cluster with a long queue against its twin with none.
func (b *bench) share(ctx context.Context, w wait) error {
	waiting := b.scaled(100_000)
	var twins []*sharedCluster
	for _, queued := range []int{waiting, 0} {
		// An app may need a node for each of its pods, beside those that are held.
		nodes := makeNodes(max(2*appSize, b.scaled(standardNodes)))
		for _, n := range nodes {
			n.Capacity["gpu"] = strconv.Itoa(w.gpus)
		}
		c, err := b.startCluster(ctx, nodes, 0)
		if err != nil {
			return err
		}
		defer c.close()
		s := &sharedCluster{cluster: c, wait: w}
		if err := s.populate(ctx, jobsPerNode*len(nodes), queued); err != nil {
			return err
		}
		twins = append(twins, s)
	}
	for _, load := range []struct{ callers, pods int }{{singleCallers, 1}, {batchCallers, batchSize}} {
		rates, err := alternate(b, twins, func(s *sharedCluster) (float64, error) {
			if w.served {
				return s.turnOver(ctx, load.callers, load.pods)
			}
			steps, err := repeat(ctx, load.callers, b.roundTime, s.pass(load.pods))
			return steps * float64(load.pods), err
		})
		if err != nil {
			return err
		}
		b.compare(fmt.Sprintf("Place and Release while %s pods of weighted namespaces %s, %d per call", count(waiting), w.what, load.pods),
			perSecond(rates[0]), "none waiting "+perSecond(rates[1]), rates[0]/rates[1], target{atLeast: 0.8})
	}
	return errors.Join(twins[0].verifyTeams(ctx, !w.quota), twins[1].verifyTeams(ctx, false))
}

func (s *sharedCluster) populate(ctx context.Context, running, waiting int) error {
	setup := &v1.ApplyRequest{}
	for i := range teams {
		n := &v1.Namespace{Name: teamName(i), Weight: new(int32(1 + i%5))}
		if s.wait.quota {
			n.Quota = map[string]string{"gpu": strconv.Itoa(gpusOfTeam(i, running))}
		}
		setup.Namespaces = append(setup.Namespaces, n)
	}
	if _, err := s.Apply(ctx, setup); err != nil {
		return err
	}
	s.jobs = running + waiting
	s.submitted.Store(int64(s.jobs))
	err := s.placeEach(ctx, running, func(i int) *v1.Pod {
		p := teamJob(i)
		p.Node = nodeName(i / jobsPerNode)
		return p
	})
	if err != nil {
		return err
	}
	return s.queueEach(ctx, waiting, func(i int) *v1.Pod {
		p := teamJob(running + i)
		s.wait.edit(p.Spec, i)
		return p
	})
}

// gpusOfTeam returns how many of the first jobs are a team's.
func gpusOfTeam(team, jobs int) int { return (jobs + teams - 1 - team) / teams }

// pass returns a step that places n pods of the mixed workload and releases them. Each app is another team's.
func (s *sharedCluster) pass(n int) step {
	s.apps.skipToNextApp()
	return func(ctx context.Context) error {
		pods := s.apps.next(n)
		for _, p := range pods {
			app, _ := strconv.Atoi(p.Spec.Labels["app"][len("app-"):]) // appSpec has made it
			p.Namespace = teamName(app)
		}
		placed, err := s.place(ctx, pods)
		if err != nil {
			return err
		}
		return s.release(ctx, placed)
	}
}

// turnOver ends running jobs at random, n in a call, and submits as many. It returns how many a second. It
// stops after a round, or once all that ran at first have ended.
func (s *sharedCluster) turnOver(ctx context.Context, callers, n int) (float64, error) {
	running, _, err := s.listJobs(ctx)
	if err != nil {
		return 0, err
	}
	rand.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	ended, start := 0, time.Now()
	for ended < len(running) && (ended == 0 || time.Since(start) < s.bench.roundTime) {
		some := running[ended:min(ended+n, len(running))]
		ended += len(some)
		group.Go(func() error {
			if err := s.release(ctx, some); err != nil {
				return err
			}
			to := int(s.submitted.Add(int64(len(some))))
			_, err := s.submit(ctx, makePods(to-len(some), to, teamJob))
			return err
		})
	}
	err = group.Wait()
	return float64(ended) / time.Since(start).Seconds(), err
}

// listJobs returns those that run, and how many others hold room. It fails unless they are just those of the ledger.
func (s *sharedCluster) listJobs(ctx context.Context) (running []placement, holders int, err error) {
	listed := 0
	for request := (&v1.ListPodsRequest{AllNamespaces: true, PageSize: 10_000}); ; {
		page, err := s.ListPods(ctx, request)
		if err != nil {
			return nil, 0, err
		}
		for _, pod := range page.Pods {
			p, acknowledged := s.ledger[pod.Name]
			if listed++; !acknowledged || p.node != pod.Status.Node && (p.node != "" || !s.wait.served) {
				return nil, 0, fmt.Errorf("pod %s is on %q, and was not acknowledged there", pod.Name, pod.Status.Node)
			}
			if p.node = pod.Status.Node; p.node != "" {
				running = append(running, p)
			} else if pod.Status.Queue.GetHeldNodeCount() > 0 {
				holders++
			}
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			break
		}
	}
	if listed != s.jobs {
		return nil, 0, fmt.Errorf("the cluster has %d of %d jobs", listed, s.jobs)
	}
	return running, holders, nil
}

// verifyTeams also fails if the row was spared the holds that it is meant to pay for.
func (s *sharedCluster) verifyTeams(ctx context.Context, wantHolds bool) error {
	running, holders, err := s.listJobs(ctx)
	if err != nil {
		return err
	}
	if wantHolds != (holders > 0) {
		return fmt.Errorf("%d pods hold room", holders)
	}
	nodes, err := s.AllNodes(ctx, &v1.ListNodesRequest{PageSize: 10_000})
	if err != nil {
		return err
	}
	s.bench.checked += len(running)
	return newChecker(nodes.Nodes).check(running)
}
