package main

import (
	"context"

	"github.com/moby/swarmkit/v2/api"
	"github.com/moby/swarmkit/v2/manager/orchestrator"
	"github.com/moby/swarmkit/v2/manager/orchestrator/global"
	"github.com/moby/swarmkit/v2/manager/orchestrator/replicated"
	"github.com/moby/swarmkit/v2/manager/scheduler"
	"github.com/moby/swarmkit/v2/manager/state/store"
)

// A cluster is the state that a question starts from.
type cluster struct {
	nodes    []*api.Node
	services []*api.Service
	tasks    []*api.Task
}

// A swarm is SwarmKit's store, on which the parts of a manager run in turns. It keeps
// the first error for close to return.
type swarm struct {
	store *store.MemoryStore
	err   error
}

// open stores the cluster and one more service, which has no task yet.
func (c cluster) open(service *api.Service) *swarm {
	s := &swarm{store: store.NewMemoryStore(nil)}
	s.update(func(tx store.Tx) error {
		for _, n := range c.nodes {
			s.note(store.CreateNode(tx, n.Copy()))
		}
		for _, other := range c.services {
			s.note(store.CreateService(tx, other.Copy()))
		}
		for _, t := range c.tasks {
			s.note(store.CreateTask(tx, t.Copy()))
		}
		return store.CreateService(tx, service.Copy())
	})
	return s
}

func (s *swarm) note(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *swarm) close() error {
	s.note(s.store.Close())
	return s.err
}

func (s *swarm) update(change func(store.Tx) error) { s.note(s.store.Update(change)) }

// A part of a manager deals with all that is in the store before it looks whether it
// has been stopped. So to start and stop one is to run one pass, with no timers.
type part interface {
	Run(context.Context) error
	Stop()
}

func (s *swarm) pass(p part) {
	done := make(chan error, 1)
	go func() { done <- p.Run(context.Background()) }()
	p.Stop()
	s.note(<-done)
}

// deploy does what a manager does with a new service, and returns its tasks.
func (s *swarm) deploy(service *api.Service) []*api.Task {
	s.pass(replicated.NewReplicatedOrchestrator(s.store))
	s.pass(global.NewGlobalOrchestrator(s.store))
	for _, t := range s.tasksOf(service) {
		s.update(func(tx store.Tx) error { return store.UpdateTask(tx, allocate(t)) })
	}
	s.pass(scheduler.New(s.store))
	return s.tasksOf(service)
}

func (s *swarm) tasksOf(service *api.Service) (tasks []*api.Task) {
	s.store.View(func(tx store.ReadTx) {
		var err error
		tasks, err = store.FindTasks(tx, store.ByServiceID(service.ID))
		s.note(err)
	})
	return tasks
}

// allocate stands in for the allocator, which gives a new task its service's ports and makes
// it pending. The real one leaves the ports out in its first pass.
func allocate(t *api.Task) *api.Task {
	t.Endpoint.Ports, t.Status.State = t.Endpoint.Spec.Ports, api.TaskStatePending
	return t
}

// schedule adds a task of the service for each of the nodes, where "" is any node, and
// returns them as the scheduler leaves them.
func (s *swarm) schedule(service *api.Service, nodeIDs ...string) []*api.Task {
	tasks := make([]*api.Task, len(nodeIDs))
	s.update(func(tx store.Tx) error {
		for i, node := range nodeIDs {
			tasks[i] = allocate(orchestrator.NewTask(nil, service, 0, node))
			s.note(store.CreateTask(tx, tasks[i]))
		}
		return nil
	})
	s.pass(scheduler.New(s.store))
	s.store.View(func(tx store.ReadTx) {
		for i, t := range tasks {
			tasks[i] = store.GetTask(tx, t.ID)
		}
	})
	return tasks
}

func assigned(t *api.Task) bool { return t != nil && t.Status.State == api.TaskStateAssigned }
