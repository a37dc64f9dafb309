package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/swarmkit/v2/api"
)

// An answer is what SwarmKit does with one service, alone on the cluster.
type answer struct {
	Service string   `json:"service"`
	Allowed []string `json:"allowed"`
	Placed  int      `json:"placed"`
	Domains []domain `json:"domains,omitempty"`
	Tags    []string `json:"tags"`

	// strayed says that the tasks were spread otherwise when they came all at once. That
	// differs from run to run, so it is not recorded.
	strayed bool
}

// A question is about one service.
type question struct {
	*service
	cluster cluster
}

func (c cluster) ask(s *service) (a answer, err error) {
	q := question{service: s, cluster: c}
	a.Service = s.ID
	if a.Allowed, err = q.allowed(); err != nil {
		return a, err
	}
	sw := c.open(s.Service)
	tasks := sw.deploy(s.Service)
	if err := sw.close(); err != nil {
		return a, err
	}
	atOnce := c.hostsOf(tasks)
	a.Placed = len(atOnce)

	if s.Spec.GetGlobal() != nil {
		for _, host := range atOnce {
			a.Domains = append(a.Domains, domain{Nodes: []string{host}, Least: 1, Most: 1})
		}
	} else if err := q.spread(&a, atOnce); err != nil {
		return a, err
	}
	switch {
	case len(tasks) == 0:
		s.tag("placed.no task")
	case a.Placed == 0:
		s.tag("placed.none")
	case a.Placed < len(tasks):
		s.tag("placed.some")
	default:
		s.tag("placed.all")
	}
	a.Tags = slices.Sorted(slices.Values(s.tags))
	return a, nil
}

// refusals has a tag for each of the scheduler's reasons to refuse a node.
var refusals = map[string]string{
	"1 node not available":   "refused.availability",
	"insufficient resources": "refused.resources",
	"scheduling constraints": "refused.constraints",
	"host-mode port":         "refused.port",
}

// allowed offers the scheduler a task for each node, and returns the nodes that it confirms.
func (q question) allowed() ([]string, error) {
	var ids []string
	for _, n := range q.cluster.nodes {
		ids = append(ids, n.ID)
	}
	sw := q.cluster.open(q.Service)
	tasks := sw.schedule(q.Service, ids...)
	if err := sw.close(); err != nil {
		return nil, err
	}
	for _, t := range tasks {
		for reason, tag := range refusals {
			if strings.HasPrefix(t.Status.Err, reason) {
				q.tag(tag)
			}
		}
	}
	return q.cluster.hostsOf(tasks), nil
}

// spread finds the counts of the domains, and checks them against two runs of the whole service.
func (q question) spread(a *answer, atOnce []string) (err error) {
	if a.Domains, err = q.divide(domain{Least: a.Placed, Most: a.Placed}, q.cluster.nodes, q.levels); err != nil {
		return err
	}
	sw := q.cluster.open(q.Service)
	var tasks []*api.Task
	for range q.Spec.GetReplicated().Replicas {
		tasks = append(tasks, sw.schedule(q.Service, "")...)
	}
	if err := sw.close(); err != nil {
		return err
	}
	a.strayed = !within(a.Domains, atOnce)
	switch oneByOne := q.cluster.hostsOf(tasks); {
	case len(oneByOne) != len(atOnce):
		return fmt.Errorf("%d tasks are placed one by one, and %d at once", len(oneByOne), len(atOnce))
	case !within(a.Domains, oneByOne):
		return errors.New("one by one, the tasks do not keep to the counts of the domains")
	case a.strayed && !slices.Contains(q.tags, fullDomainTag):
		return errors.New("at once, the tasks do not keep to the counts, though no domain is full")
	}
	return nil
}

// hostsOf returns the host name of each task that has been assigned, sorted.
func (c cluster) hostsOf(tasks []*api.Task) []string {
	hosts := []string{}
	for _, n := range c.nodes {
		for _, t := range tasks {
			if assigned(t) && t.NodeID == n.ID {
				hosts = append(hosts, n.Description.Hostname)
			}
		}
	}
	slices.Sort(hosts)
	return hosts
}
