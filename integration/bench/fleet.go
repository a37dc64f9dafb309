//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// agentsPerProcess keeps one within 20,000 open files, even with a connection to each member.
const agentsPerProcess = 5000

// A fleet is simulated agents, in processes of this program.
type fleet struct {
	cluster *cluster
	agents  int
	ttl     time.Duration
	crowds  []*crowdProcess
	// lost has the nodes that a watch has shown as lost.
	lost sync.Map
	// watched is the revision that the watch has reached.
	watched      atomic.Uint64
	stopWatching context.CancelFunc
	// placed counts the pods that were placed to be seen.
	placed int
}

type crowdProcess struct {
	member
	questions io.Writer
	answers   *json.Decoder
}

// agentTTL is an agent's default, but for toy sizes.
func (b *bench) agentTTL() time.Duration {
	return min(max(time.Duration(b.scale*float64(150*time.Second)), time.Second), 15*time.Second)
}

// startFleet returns once every agent has had a heartbeat acknowledged. The caller must close it.
func (c *cluster) startFleet(ctx context.Context, agents int, ttl time.Duration) (*fleet, error) {
	f := &fleet{cluster: c, agents: agents, ttl: ttl}
	plan := crowd{Agents: agents, Processes: (agents-1)/agentsPerProcess + 1, TTL: f.ttl, Plain: c.build != c.bench.today()}
	for _, m := range c.members {
		plan.Servers = append(plan.Servers, m.address)
	}
	f.watchNodes(ctx)
	var err error
	for ; plan.Process < plan.Processes && err == nil; plan.Process++ {
		err = f.startCrowd(plan)
	}
	if err == nil {
		_, err = f.awaitBeats(ctx, time.Time{})
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *fleet) startCrowd(plan crowd) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	name := fmt.Sprint("agents-", plan.Process)
	p := &crowdProcess{member: member{name: name, dataDir: filepath.Join(f.cluster.dir, name), exited: make(chan struct{})}}
	log, err := os.Create(p.dataDir + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd = command(context.Background(), self, crowdArgument, string(encoded))
	p.cmd.Stderr = log
	questions, err1 := p.cmd.StdinPipe()
	answers, err2 := p.cmd.StdoutPipe()
	if err := errors.Join(err1, err2, p.cmd.Start()); err != nil {
		return err
	}
	p.questions, p.answers, f.crowds = questions, json.NewDecoder(answers), append(f.crowds, p)
	go func() {
		_ = p.cmd.Wait() // await reports an exit, with the log
		close(p.exited)
	}()
	return nil
}

// watchNodes notes each node that is lost, even if it is soon back.
func (f *fleet) watchNodes(ctx context.Context) {
	ctx, f.stopWatching = context.WithCancel(ctx)
	go func() {
		for changes, err := range f.cluster.Follow(ctx, &v1.WatchRequest{}) {
			if err != nil || changes.GetResync() && f.watched.Load() > 0 {
				return // it may have missed some, so everLost must fail
			}
			for _, e := range changes.GetEvents() {
				if e.GetNode().GetStatus().GetLost() {
					f.lost.Store(e.GetNode().GetName(), true)
				}
			}
			f.watched.Store(changes.GetRevision())
		}
	}()
}

// everLost counts the nodes that have been lost so far.
func (f *fleet) everLost(ctx context.Context) (lost int, _ error) {
	revision, err := f.cluster.revision(ctx)
	if err != nil {
		return 0, err
	}
	err = await(ctx, "the watch of all nodes", nil, func() error {
		if at := f.watched.Load(); at < revision {
			return fmt.Errorf("it is at revision %d of %d", at, revision)
		}
		return nil
	})
	for range f.lost.Range {
		lost++
	}
	return lost, err
}

func (f *fleet) close() {
	f.stopWatching()
	for _, p := range f.crowds {
		p.kill()
	}
}

func (f *fleet) period() time.Duration { return f.ttl / 3 }

// await gathers what the agents have to tell, until done returns nil for all of that.
func (f *fleet) await(ctx context.Context, what string, since time.Time, done func(tally) error) (tally, error) {
	var processes []*member
	for _, p := range f.crowds {
		processes = append(processes, &p.member)
	}
	all := tally{Seen: map[string]time.Time{}}
	err := awaitPaced(ctx, what, processes, 0.02, func() error {
		all.Beating = 0
		for _, p := range f.crowds {
			var t tally
			if err := json.NewEncoder(p.questions).Encode(since); err != nil {
				return err
			}
			if err := p.answers.Decode(&t); err != nil {
				return err
			}
			all.Beating, all.LongestGap = all.Beating+t.Beating, max(all.LongestGap, t.LongestGap)
			maps.Copy(all.Seen, t.Seen)
		}
		return done(all)
	})
	return all, err
}

// awaitBeats returns once each agent has had a heartbeat acknowledged that it sent after since.
func (f *fleet) awaitBeats(ctx context.Context, since time.Time) (tally, error) {
	return f.await(ctx, "heartbeats", since, func(t tally) error {
		if t.Beating < f.agents {
			return fmt.Errorf("only %d of %d agents have had one acknowledged", t.Beating, f.agents)
		}
		return nil
	})
}
