//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// heartbeats measures the processor time that idle agents cost, each with its watch.
func (b *bench) heartbeats(ctx context.Context) error {
	agents := b.scaled(standardNodes)
	var leaders, followers []float64
	for _, side := range b.sides() {
		err := b.withFleet(ctx, side, agents, b.agentTTL(), func(f *fleet) error {
			_, shares, err := f.idle(ctx)
			if err == nil {
				leaders, followers = append(leaders, shares[0]), append(followers, slices.Max(shares[1:]))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
	}
	measure := fmt.Sprintf("Share of one core for %s idle agents that beat every %v: ", count(agents), (b.agentTTL() / 3).Round(time.Millisecond))
	b.compareSides(measure+"the leader", leaders, percent, target{})
	leader := &b.rows[len(b.rows)-1]
	leader.target, leader.verdict = "≤ 5%", verdict(leaders[0] <= 0.05)
	b.compareSides(measure+"the busier follower", followers, percent, target{})
	return nil
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func (b *bench) withFleet(ctx context.Context, of build, agents int, ttl time.Duration, measure func(*fleet) error) error {
	c, err := b.startClusterOf(ctx, of, nil, 0)
	if err != nil {
		return err
	}
	defer c.close()
	f, err := c.startFleet(ctx, agents, ttl)
	if err != nil {
		return err
	}
	defer f.close()
	return measure(f)
}

// idle returns the members, the leader first, and the share of a core that each uses while the agents only beat.
func (f *fleet) idle(ctx context.Context) (members []*member, shares []float64, err error) {
	// The last to start have yet to begin their watches.
	time.Sleep(f.cluster.bench.roundTime)
	leader, _, err := f.cluster.roles(ctx)
	if err != nil {
		return nil, nil, err
	}
	members = append([]*member{leader}, slices.DeleteFunc(slices.Clone(f.cluster.members), func(m *member) bool { return m == leader })...)
	used := func() (seconds []float64) {
		for _, m := range members {
			own, failure := exactCPUSeconds(m.cmd.Process.Pid)
			seconds, err = append(seconds, own), errors.Join(err, failure)
		}
		return seconds
	}
	start, before := time.Now(), used()
	time.Sleep(max(f.period(), time.Duration(f.cluster.bench.rounds)*f.cluster.bench.agentTTL()/3))
	for i, after := range used() {
		shares = append(shares, (after-before[i])/time.Since(start).Seconds())
	}
	return members, shares, err
}

// manyAgents measures a cluster that serves 30,000 agents, and then loses a follower, and then the leader.
func (b *bench) manyAgents(ctx context.Context) error {
	// The simulated agents cost more than the members do, and on two cores all cannot beat every 5 s.
	ttl := b.agentTTL()
	if runtime.NumCPU() < 8 {
		ttl *= 4
	}
	return b.withFleet(ctx, b.today(), b.scaled(30_000), ttl, func(f *fleet) error {
		b.log.Print("every agent is live")
		if err := f.reportIdle(ctx); err != nil {
			return err
		}
		for elections, role := range []string{"a follower", "the leader"} {
			victim, follower, err := f.cluster.roles(ctx)
			if role == "a follower" {
				victim = follower
			}
			if err == nil {
				err = f.reportDeath(ctx, role, victim, elections)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *fleet) reportIdle(ctx context.Context) error {
	members, shares, err := f.idle(ctx)
	if err != nil {
		return err
	}
	files, err1 := each(members, (*member).openFiles, number)
	memory, err2 := each(members, (*member).residentBytes, size)
	delays, err3 := f.timeChanges(ctx)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	b := f.cluster.bench
	b.state(fmt.Sprintf("%s idle agents that watch, and beat every %v: open files of the leader and each follower", count(f.agents), f.period().Round(time.Millisecond)), files)
	b.state("Their share of one core", percent(shares[0])+", "+percent(shares[1])+", "+percent(shares[2]))
	b.state("Their resident memory", memory)
	b.state("From sending a Place until its agent has seen the pod: median, 99th percentile", duration(median(delays))+", "+duration(percentile(delays, 99)))
	return nil
}

// reportDeath kills a member, and starts it again once every agent has shown that it beats and watches.
// An election renews every lease, so one beyond those that the death calls for could hide lost nodes.
func (f *fleet) reportDeath(ctx context.Context, role string, victim *member, wantElections int) error {
	c, b := f.cluster, f.cluster.bench
	if _, err := f.awaitBeats(ctx, time.Time{}); err != nil { // which leaves the earlier gaps out
		return err
	}
	held, err1 := victim.openFiles()
	before, err2 := c.Status(ctx, &v1.StatusRequest{Local: true})
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	victim.kill()
	killed := time.Now()
	moved, err := f.awaitBeats(ctx, killed)
	if err != nil {
		return err
	}
	took := time.Since(killed)
	after, err := f.changeEveryNode(ctx)
	if err != nil {
		return err
	}
	survivors := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m == victim })
	files, err1 := each(survivors, (*member).openFiles, number)
	memory, err2 := each(survivors, (*member).peakResidentBytes, size)
	lost, err3 := f.everLost(ctx)
	now, err4 := c.Status(ctx, &v1.StatusRequest{Local: true})
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	b.judge(fmt.Sprintf("Nodes ever lost, after SIGKILL of %s with %s open files", role, number(held)), count(lost), "0", lost == 0)
	elections := int(now.GetTerm() - before.GetTerm())
	b.judge("Raft terms begun meanwhile", count(elections), count(wantElections), elections == wantElections)
	b.state("Until every agent has beaten again; the longest that one went unconfirmed",
		duration(took.Seconds())+"; "+duration(max(moved.LongestGap, after.LongestGap).Seconds()))
	b.state("The two others' open files; their peak memory", files+"; "+memory)
	if err := victim.start(); err != nil {
		return err
	}
	return c.awaitMembers(ctx)
}

// each lists a figure of every member.
func each(members []*member, measure func(*member) (float64, error), format func(float64) string) (string, error) {
	var figures []string
	for _, m := range members {
		value, err := measure(m)
		if err != nil {
			return "", err
		}
		figures = append(figures, format(value))
	}
	return strings.Join(figures, ", "), nil
}

func (m *member) openFiles() (float64, error) {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/fd", m.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return float64(len(names)), err
}

func sightPod(sight, node int) *v1.Pod {
	name := strconv.Itoa(sight)
	return &v1.Pod{Name: "sight-" + name, Node: nodeName(node), Adopt: true, Spec: &v1.PodSpec{Labels: map[string]string{sightLabel: name}}}
}

// timeChanges places single pods, and returns how many seconds each took to reach its agent.
func (f *fleet) timeChanges(ctx context.Context) (delays []float64, _ error) {
	samples, first := min(f.agents, 100), f.placed
	sent := make([]time.Time, samples)
	for i := range sent {
		time.Sleep(f.cluster.bench.roundTime / 100) // or the next entry would tell followers of the commit
		sent[i] = time.Now()
		if _, err := f.cluster.place(ctx, []*v1.Pod{sightPod(first+i, i*f.agents/samples)}); err != nil {
			return nil, err
		}
	}
	t, err := f.awaitSights(ctx, samples)
	for i := range sent {
		delays = append(delays, t.Seen[strconv.Itoa(first+i)].Sub(sent[i]).Seconds())
	}
	return delays, err
}

// changeEveryNode returns once each agent has seen a new pod.
func (f *fleet) changeEveryNode(ctx context.Context) (tally, error) {
	if err := f.cluster.placeEach(ctx, f.agents, func(i int) *v1.Pod { return sightPod(f.placed+i, i) }); err != nil {
		return tally{}, err
	}
	return f.awaitSights(ctx, f.agents)
}

// awaitSights waits for the n pods that were placed last.
func (f *fleet) awaitSights(ctx context.Context, n int) (tally, error) {
	next := f.placed
	f.placed += n
	return f.await(ctx, "the agents' watches", time.Time{}, func(t tally) error {
		for ; next < f.placed; next++ {
			if t.Seen[strconv.Itoa(next)].IsZero() {
				return fmt.Errorf("pod sight-%d has not reached its agent", next)
			}
		}
		return nil
	})
}
