//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/integration/isolate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	startsPerRound = 7
	timesNomad     = 10

	idleTasks        = 500
	mostBytesPerTask = 5e6
	mostIdleCores    = 0.01
)

func agentParts() []part {
	shape := func(name string, run func(*bench, context.Context) error) part {
		return part{name: "agent", shapes: []string{name}, run: func(b *bench, ctx context.Context) error {
			if err := isolate.Check(); err != nil {
				b.state("agent "+name, fmt.Sprint("not measured: ", err))
				return nil
			}
			if err := b.build(ctx, "integration/bench/stamp", "examples/web"); err != nil {
				return err
			}
			return run(b, ctx)
		}}
	}
	return []part{
		shape("start", (*bench).starts),
		shape("idle-plain", func(b *bench, ctx context.Context) error { return b.idle(ctx, false) }),
		shape("idle-checked", func(b *bench, ctx context.Context) error { return b.idle(ctx, true) }),
	}
}

// starts sets the time from a request until its process runs against Nomad's.
func (b *bench) starts(ctx context.Context) error {
	n := startsPerRound * b.rounds
	found, err := b.isolated(ctx, trial{Starts: n, Pause: b.roundTime / 4, Nomad: b.nomad})
	if err != nil {
		return err
	}
	times := found.Starts
	add := func(members string, seconds []float64) {
		measure := fmt.Sprintf("From `Apply` until the process starts, with %s: median and range of %d", members, n)
		if b.nomad == "" {
			b.state(measure, medianAndRange(seconds))
			return
		}
		b.compare(measure, medianAndRange(seconds), "Nomad "+medianAndRange(times.Nomad), median(times.Nomad)/median(seconds), target{atLeast: timesNomad})
	}
	add("one member", times.OneMember)
	add("three members", times.ThreeMembers)
	if b.nomad != "" {
		b.notef("Nomad is version %s, with one server in both rows.", times.NomadVersion)
	}
	return nil
}

func medianAndRange(seconds []float64) string {
	return fmt.Sprintf("%s (%s to %s)", duration(median(seconds)), duration(slices.Min(seconds)), duration(slices.Max(seconds)))
}

// idle measures what an agent and its supervisors cost while their tasks do nothing.
func (b *bench) idle(ctx context.Context, checked bool) error {
	n := max(1, int(idleTasks*b.scale))
	found, err := b.isolated(ctx, trial{Tasks: n, Checked: checked, IdleTime: b.idleTime})
	if err != nil {
		return err
	}
	cost := found.Idle
	bytes, cores := (cost.Supervisors.Bytes+cost.Agent.Bytes)/float64(n), cost.Supervisors.Cores+cost.Agent.Cores
	tasks := count(n) + " tasks on one agent"
	if checked {
		tasks += ", each with an HTTP ready check"
	}
	b.judge("Private memory for each of "+tasks, fmt.Sprintf("%s (the agent's share %s)", size(bytes), size(cost.Agent.Bytes/float64(n))),
		"< "+size(mostBytesPerTask), bytes < mostBytesPerTask)
	measure := fmt.Sprintf("Share of one core for that agent and its supervisors, over %v", b.idleTime)
	share := fmt.Sprintf("%s%% (the agent %s%%)", number(100*cores), number(100*cost.Agent.Cores))
	if checked {
		b.state(measure, share) // checking is work, so the target for idleness is not its own
	} else {
		b.judge(measure, share, fmt.Sprintf("< %g%%", 100*mostIdleCores), cores < mostIdleCores)
	}
	return nil
}

// An agentCluster is a cluster with one node, which has a real agent.
type agentCluster struct {
	*cluster
	agent *member
}

// startAgentCluster returns once the node is registered.
func (t trial) startAgentCluster(ctx context.Context, members int) (*agentCluster, error) {
	c := &agentCluster{cluster: &cluster{build: build{dir: t.Programs}}}
	dir, err := os.MkdirTemp(t.Dir, "schedd-")
	if err != nil {
		return nil, err
	}
	if err := letPass(dir); err != nil {
		return nil, err
	}
	if err := c.startIn(ctx, dir, members); err != nil {
		return nil, err
	}
	var servers []string
	for _, m := range c.members {
		servers = append(servers, m.address)
	}
	c.agent = &member{name: "agent", dataDir: filepath.Join(dir, "agent")}
	c.agent.command = []string{
		c.build.program("schedd"), "agent", "--name", c.agent.name, "--data-dir", c.agent.dataDir,
		"--servers", strings.Join(servers, ","), "--insecure", "--user", "nobody",
	}
	if err := c.agent.start(); err != nil {
		return nil, err
	}
	return c, await(ctx, "the agent's node", c.processes(), func() error {
		_, err := c.GetNode(ctx, &v1.GetNodeRequest{Name: c.agent.name})
		return err
	})
}

func (c *agentCluster) processes() []*member { return append(slices.Clone(c.members), c.agent) }

func (c *agentCluster) applyRun(ctx context.Context, name string, replicas int, run *v1.Run) error {
	_, err := c.Apply(ctx, &v1.ApplyRequest{Groups: []*v1.Group{{Name: name, Replicas: new(int32(replicas)), Spec: &v1.PodSpec{Run: run}}}})
	return err
}
