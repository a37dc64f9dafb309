//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/schedd-project/schedd/internal/agent/supervisor"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An idleCost is what it takes to keep tasks that do nothing, without the tasks themselves.
type idleCost struct{ Agent, Supervisors footprint }

// A footprint is the private memory of some processes, and the cores that they use.
type footprint struct{ Bytes, Cores float64 }

func (t trial) watchIdle(ctx context.Context) (cost idleCost, err error) {
	c, err := t.startAgentCluster(ctx, 1)
	if err != nil {
		return cost, err
	}
	run := &v1.Run{Command: []string{"sleep", "1000000"}}
	if t.Checked {
		run = &v1.Run{
			Command: []string{c.build.program("web")}, Ports: map[string]int32{"http": 0},
			Ready: &v1.Check{Http: &v1.Check_Http{Port: "http"}},
		}
	}
	if err := c.applyRun(ctx, "idle", t.Tasks, run); err != nil {
		return cost, err
	}
	var ready uint64
	err = awaitPaced(ctx, "the tasks to be ready", c.processes(), groupPause, func() (err error) {
		ready, err = c.expectReady(ctx, t.Tasks)
		return err
	})
	if err != nil {
		return cost, err
	}
	agent, supervisors := []int{c.agent.cmd.Process.Pid}, findSupervisors()
	if len(supervisors) != t.Tasks {
		return cost, fmt.Errorf("%d tasks have %d supervisors", t.Tasks, len(supervisors))
	}

	agentBefore, errAgent := sum(agent, exactCPUSeconds)
	supervisorsBefore, errSupervisors := sum(supervisors, exactCPUSeconds)
	if err := errors.Join(errAgent, errSupervisors); err != nil {
		return cost, err
	}
	start := time.Now()
	time.Sleep(t.IdleTime)
	if cost.Agent, err = footprintSince(start, agentBefore, agent); err != nil {
		return cost, err
	}
	if cost.Supervisors, err = footprintSince(start, supervisorsBefore, supervisors); err != nil {
		return cost, err
	}
	after, err := c.expectReady(ctx, t.Tasks)
	if err == nil && after != ready {
		err = fmt.Errorf("the cluster was not idle: it went from revision %d to %d", ready, after)
	}
	return cost, err
}

// expectReady returns the revision at which that many tasks are ready.
func (c *agentCluster) expectReady(ctx context.Context, tasks int) (revision uint64, err error) {
	list, err := c.AllTasks(ctx, &v1.ListTasksRequest{PageSize: 10_000})
	if err != nil {
		return 0, err
	}
	if i := slices.IndexFunc(list.Tasks, func(t *v1.Task) bool { return t.State != v1.Task_STATE_READY }); i >= 0 {
		return 0, fmt.Errorf("a task is not ready: %v", list.Tasks[i])
	}
	if len(list.Tasks) != tasks {
		return 0, fmt.Errorf("there are %d of %d tasks", len(list.Tasks), tasks)
	}
	return list.Revision, nil
}

// findSupervisors returns the ids of all that this process can see, which are the trial's own.
func findSupervisors() (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is well formed
	for _, file := range files {
		if arguments, _ := os.ReadFile(file); bytes.HasPrefix(arguments, []byte(supervisor.Name+"\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func footprintSince(start time.Time, cpuThen float64, pids []int) (f footprint, err error) {
	cpu, err := sum(pids, exactCPUSeconds)
	if err != nil {
		return f, err
	}
	f.Cores = (cpu - cpuThen) / time.Since(start).Seconds()
	f.Bytes, err = sum(pids, privateBytes)
	return f, err
}

func sum(pids []int, measure func(pid int) (float64, error)) (total float64, err error) {
	for _, pid := range pids {
		value, err := measure(pid)
		if err != nil {
			return 0, fmt.Errorf("measure process %d: %w", pid, err)
		}
		total += value
	}
	return total, nil
}

// exactCPUSeconds reads a process's own clock. /proc counts in steps of 10 ms, which would hide
// seconds among hundreds of processes.
func exactCPUSeconds(pid int) (float64, error) {
	const scheduledTime = 2 // the clock's id is made as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduledTime), &used)
	return time.Duration(used.Nano()).Seconds(), err
}

func privateBytes(pid int) (float64, error) {
	file := fmt.Sprintf("/proc/%d/smaps_rollup", pid)
	clean, errClean := procBytes(file, "Private_Clean")
	dirty, errDirty := procBytes(file, "Private_Dirty")
	return clean + dirty, errors.Join(errClean, errDirty)
}
