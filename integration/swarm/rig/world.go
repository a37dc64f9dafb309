package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/moby/swarmkit/v2/api"
)

// A world is one line of a recording; README.md describes it.
type world struct {
	ID      string       `json:"id"`
	Nodes   []nativeNode `json:"nodes"`
	Running string       `json:"running"`
	Pods    []nativePod  `json:"pods"`
	Stack   string       `json:"stack"`
	Answers []answer     `json:"answers"`
}

// A nativePod is a running task in schedd's own format.
type nativePod struct {
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Group string `json:"group"`
	Node  string `json:"node"`
	Adopt bool   `json:"adopt"`
}

func newWorld(seed uint64, number int) (*world, error) {
	d := dice{rand.New(rand.NewPCG(seed, uint64(number)))}
	w, c := &world{ID: fmt.Sprintf("world-%03d", number), Pods: []nativePod{}}, cluster{nodes: d.nodes()}
	for _, n := range c.nodes {
		if d.chance(4) {
			n.Spec.Availability = api.NodeAvailabilityDrain
		} else if d.chance(4) {
			n.Status.State = api.NodeStatus_DOWN
		}
	}
	if err := w.addRunning(d, &c); err != nil {
		return nil, err
	}
	for _, n := range c.nodes {
		// A node keeps its tasks when it is paused.
		if n.Spec.Availability == api.NodeAvailabilityActive && d.chance(5) {
			n.Spec.Availability = api.NodeAvailabilityPause
		}
		w.Nodes = append(w.Nodes, describe(n))
	}

	stack := make([]*service, d.between(2, 4))
	for i := range stack {
		s := d.service(fmt.Sprint("s", i), c.nodes)
		if d.chance(15) {
			s.addIngressPort(uint32(9000 + i))
		}
		a, err := c.ask(s)
		if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, composeFile([]*service{s}))
		}
		stack[i], w.Answers = s, append(w.Answers, a)
	}
	w.Stack = composeFile(stack)
	return w, nil
}

// addRunning starts another stack, which holds resources and ports. The dice choose each
// task's node, since the scheduler's choice would differ from run to run.
func (w *world) addRunning(d dice, c *cluster) error {
	stack := make([]*service, d.between(1, 3))
	for i := range stack {
		s := newService(fmt.Sprint("r", i))
		d.addResources(s)
		if d.chance(60) {
			d.addPorts(s)
		}
		sw, replicas := c.open(s.Service), 0
		for range d.between(1, len(c.nodes)) {
			n := pick(d, c.nodes...)
			if t := sw.schedule(s.Service, n.ID)[0]; assigned(t) {
				w.Pods = append(w.Pods, nativePod{"Pod", fmt.Sprint(s.ID, "-", replicas), s.ID, n.Description.Hostname, true})
				replicas++
				t.Slot, t.Status.State = uint64(replicas), api.TaskStateRunning
				c.tasks = append(c.tasks, t)
			}
		}
		if err := sw.close(); err != nil {
			return err
		}
		s.replicate(replicas)
		stack[i], c.services = s, append(c.services, s.Service)
	}
	w.Running = composeFile(stack)
	return nil
}
