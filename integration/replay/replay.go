package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A stay is the time that one pod of a job spent on a node, by the log's clock.
type stay struct {
	node     int
	from, to int64
}

// A schedule has the stays of each job of a log.
type schedule [][]stay

// A player submits each job at its time, and releases it once it has run for its time.
type player struct {
	*cluster
	jobs     []job
	schedule schedule
	nodes    map[string]int
	// pods has the job of each pod that is stored.
	pods map[string]int
	// endings has the jobs that run, with the last to end first.
	endings []ending
}

type ending struct {
	at  int64
	job int
}

// replay returns what the engine makes of some jobs, which are in order of submission.
func replay(ctx context.Context, m machine, jobs []job, p policy) (schedule, error) {
	pl := &player{jobs: jobs, schedule: make(schedule, len(jobs)), nodes: map[string]int{}, pods: map[string]int{}}
	pl.cluster = newCluster(pl.record)
	for i := range m {
		pl.nodes[nodeName(i)] = i
	}
	for _, request := range p.setup(m, jobs) {
		if err := pl.do(ctx, request); err != nil {
			return nil, err
		}
	}
	for next := 0; next < len(jobs) || len(pl.pods) > 0; {
		if err := pl.advance(jobs[next:]); err != nil {
			return nil, err
		}
		if err := pl.releaseEnded(ctx); err != nil {
			return nil, err
		}
		if err := pl.tick(ctx); err != nil {
			return nil, err
		}
		for ; next < len(jobs) && jobs[next].submit == pl.logTime(); next++ {
			request := p.submission(next, jobs[next])
			for _, pod := range request.GetPods() {
				pl.pods[pod.GetName()] = next
			}
			if err := pl.do(ctx, request); err != nil {
				return nil, fmt.Errorf("job %d: %w", jobs[next].number, err)
			}
		}
	}
	return pl.schedule, pl.state.Check()
}

func (pl *player) logTime() int64 { return pl.jobs[0].submit + pl.now }

// advance moves the clock to the next second in which anything happens.
func (pl *player) advance(toCome []job) error {
	next := int64(math.MaxInt64)
	if len(toCome) > 0 {
		next = toCome[0].submit - pl.jobs[0].submit
	}
	if len(pl.endings) > 0 {
		next = min(next, pl.endings[len(pl.endings)-1].at)
	}
	if tick, wanted := pl.nextTick(); wanted {
		next = min(next, tick)
	}
	if next == math.MaxInt64 {
		return fmt.Errorf("%d pods still wait, and nothing runs", len(pl.pods))
	}
	pl.now = next
	return nil
}

// releaseEnded ends in one step the jobs whose time has come.
func (pl *player) releaseEnded(ctx context.Context) error {
	request := &v1.ReleaseRequest{}
	for len(pl.endings) > 0 && pl.endings[len(pl.endings)-1].at == pl.now {
		index := pl.endings[len(pl.endings)-1].job
		pl.endings = pl.endings[:len(pl.endings)-1]
		for rank := range pl.jobs[index].nodes {
			request.Pods = append(request.Pods, &v1.PodRef{Namespace: namespace(pl.jobs[index]), Name: podName(index, rank)})
		}
	}
	if len(request.GetPods()) == 0 {
		return nil
	}
	return pl.do(ctx, request)
}

// record notes what the engine has done to a pod, right or wrong. It is judged afterwards.
func (pl *player) record(c placement.Change) {
	pod, isPod := c.Subject().(*placement.Pod)
	if !isPod {
		return
	}
	index, from, to := pl.pods[pod.Name], nodeOf(c.Before), nodeOf(c.After)
	if c.After == nil {
		delete(pl.pods, pod.Name)
	}
	stays := pl.schedule[index]
	if from != to && from != "" {
		at := slices.IndexFunc(stays, func(s stay) bool { return s.node == pl.nodes[from] && s.to == 0 })
		stays[at].to = pl.logTime()
	}
	if from != to && to != "" {
		pl.schedule[index] = append(stays, stay{node: pl.nodes[to], from: pl.logTime()})
		if len(stays) == 0 {
			e := ending{pl.now + pl.jobs[index].run, index}
			at, _ := slices.BinarySearchFunc(pl.endings, e, func(a, b ending) int { return cmp.Compare(b.at, a.at) })
			pl.endings = slices.Insert(pl.endings, at, e)
		}
	}
}

func nodeOf(o placement.Object) string {
	if pod, isPod := o.(*placement.Pod); isPod {
		return pod.Node
	}
	return ""
}
