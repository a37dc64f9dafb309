package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/schedd-project/schedd/internal/agent/supervisor"
	"github.com/schedd-project/schedd/internal/agent/work"
	"github.com/schedd-project/schedd/internal/taskenv"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// More of the files in a task's directory.
const (
	// homeDir is the only one that belongs to the task's user.
	homeDir = "home"
	// crashFile has what the supervisor itself printed.
	crashFile = "supervisor.log"
)

func (t *task) makePlan(order work.Order, ports map[string]int32) *supervisor.Plan {
	r, run, home := t.runner, order.Pod.GetSpec().GetRun(), filepath.Join(t.dir, homeDir)
	restart := v1.Run_Always
	if order.Job {
		restart = v1.Run_OnFailure
	}
	fixed := map[string]string{
		taskenv.Node: order.Task.GetNode(), taskenv.Address: r.Address,
		taskenv.Namespace: order.Task.GetNamespace(), taskenv.Pod: order.Task.GetName(), taskenv.UID: order.Task.GetUid(),
		taskenv.Generation: strconv.FormatUint(order.Task.GetGeneration(), 10),
		taskenv.Revision:   strconv.FormatUint(order.Pod.GetStatus().GetRevision(), 10),
		taskenv.Task:       t.id,
	}
	for name, port := range ports {
		fixed[validate.PortVariable(name)] = strconv.Itoa(int(port))
	}
	return &supervisor.Plan{
		Task: order.Task, Run: run, Restart: cmp.Or(run.GetRestart(), restart),
		Ports: ports, Address: r.Address, Dir: cmp.Or(run.GetDir(), home), Fixed: fixed,
		Defaults: map[string]string{"PATH": cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"), "HOME": home, "USER": r.User.Name},
		User:     r.User.credential, Cgroup: r.Cgroup.Child(t.id), Output: r.Config.Output,
		Job: order.Job, Lease: order.Lease, Failures: order.Failures, Transient: r.Transient,
	}
}

// launch makes all that the task needs, starts its supervisor, and returns the connection to that.
func (t *task) launch(ctx context.Context, spec *v1.PodSpec) (_ net.Conn, err error) {
	if err := t.makeFiles(); err != nil {
		return nil, err
	}
	if err := t.plan.Cgroup.Make(); err != nil {
		return nil, err
	}
	if err := t.plan.Cgroup.Limit(spec.GetRequests()); err != nil {
		return nil, err
	}
	// The socket listens before the supervisor exists, so an agent never mistakes one that is
	// starting for one that is dead.
	listener, err := listenIn(t.dir)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	conn, err := dialIn(ctx, t.dir)
	if conn == nil {
		return nil, cmp.Or(err, errors.New("its socket has gone"))
	}
	if err := t.startSupervisor(listener); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("start its supervisor: %w", err)
	}
	return conn, nil
}

func (t *task) makeFiles() error {
	if err := t.runner.User.makePassage(t.dir); err != nil {
		return err
	}
	if err := t.runner.User.makeHome(filepath.Join(t.dir, homeDir)); err != nil {
		return err
	}
	if err := supervisor.Save(t.dir, supervisor.PlanFile, t.plan); err != nil || t.plan.Restart != v1.Run_Never {
		return err
	}
	return supervisor.Sync(t.dir, supervisor.PlanFile)
}

func (t *task) startSupervisor(listener *os.File) error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	crashes, err := os.OpenFile(filepath.Join(t.dir, crashFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer crashes.Close()
	// A session of its own keeps it from the signals of the agent's terminal.
	attributes := &syscall.SysProcAttr{Setsid: true}
	entered, err := t.runner.Cgroup.Child(supervisors).Enter(attributes)
	if err != nil {
		return err
	}
	defer entered()
	t.process = &exec.Cmd{
		Path: program, Args: []string{supervisor.Name, t.plan.Task.GetNamespace() + "/" + t.plan.Task.GetName()},
		Dir: t.dir, Env: t.plan.Environment(), Stderr: crashes, ExtraFiles: []*os.File{listener}, SysProcAttr: attributes,
	}
	return t.process.Start()
}
