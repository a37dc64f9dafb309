package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (c *getCommand) checkTaskFlags(cmd *cobra.Command, k object.Kind, names []string) error {
	switch {
	case k != object.Endpoint && c.watch:
		return exit.Usagef("--watch is for endpoints; for %s, see 'schedctl watch'", k.List())
	case k != object.Endpoint && c.port != "":
		return exit.Usagef("--port is for endpoints, not %s", k.List())
	case k == object.Endpoint && len(names) > 0:
		return exit.Usagef("endpoints have no names; select their pods, as with -l app=%s or -l .group=%[1]s", names[0])
	case (k == object.Task || k == object.Endpoint) && c.showLabels:
		return exit.Usagef("%s have no labels of their own; see 'schedctl get pods --show-labels'", k.List())
	case c.watch && (c.query.Stale || cmd.Flags().Changed("cluster")):
		return exit.Usagef("--watch does not go with --stale or --cluster: it follows a running cluster")
	}
	return nil
}

// checkFound fails for the names that have no task, as get does for every kind.
func (c *getCommand) checkFound(tasks []*v1.Task, names []string) error {
	found := map[object.Key]bool{}
	for _, t := range tasks {
		found[object.KeyOf(t)] = true
	}
	f := (&exit.Error{Status: exit.Failed}).Because(exit.NotFound)
	for _, name := range names {
		if ref := c.conn.Scope.PodRef(name); !found[object.KeyOf(ref)] {
			f.Problems = append(f.Problems, fmt.Sprintf("there is no task %q in namespace %q", ref.Name, ref.Namespace))
		}
	}
	if len(f.Problems) == 0 {
		return nil
	}
	return f
}

func (c *getCommand) namedTasks(ctx context.Context, q lookup.Query, names []string) (*v1.ListTasksResponse, error) {
	return lookup.TasksBy(ctx, c.conn, object.Map(object.Distinct(names), c.conn.Scope.PodRef), selector.Name, q.Stale)
}

// addTasks gives a table of pods their tasks. It does without if they cannot all be read, as from
// an older cluster or with a node's certificate.
func (c *getCommand) addTasks(ctx context.Context, t *render.PodTable, q lookup.Query, names []string) {
	if len(names) > 0 {
		if r, err := c.namedTasks(ctx, q, names); err == nil {
			t.AddTasks(r.GetTasks())
		}
		return
	}
	q.Kind = object.Task
	err := lookup.EachPage(ctx, c.conn, q, func(page proto.Message) error {
		t.AddTasks(page.(*v1.ListTasksResponse).Tasks)
		return nil
	})
	if err != nil {
		t.DropTasks()
	}
}

// groupsHaveTasks reports whether a task of some group can be read.
func (c *getCommand) groupsHaveTasks(ctx context.Context, q lookup.Query, names []string) bool {
	request := &v1.ListTasksRequest{Selector: selector.Group, AllNamespaces: q.AllNamespaces, Stale: q.Stale, PageSize: 1}
	if request.Namespace = c.conn.Scope.Filter(q.AllNamespaces); len(names) > 0 {
		request.Namespace = c.conn.Scope.GroupRef(names[0]).Namespace
	}
	r, _ := session.Send(ctx, c.conn, (*client.Client).ListTasks, request, locate.None)
	return len(r.GetTasks()) > 0
}

// An endpointList is the result of get endpoints.
type endpointList struct {
	Endpoints []endpoint `json:"endpoints" yaml:"endpoints"`
	Revision  string     `json:"revision" yaml:"revision"` // a string, as in the API's JSON
}

type endpoint struct {
	Namespace string           `json:"namespace" yaml:"namespace"`
	Name      string           `json:"name" yaml:"name"`
	Node      string           `json:"node" yaml:"node"`
	Address   string           `json:"address" yaml:"address"`
	Ports     map[string]int32 `json:"ports" yaml:"ports"`
}

func (c *getCommand) getEndpoints(ctx context.Context, q lookup.Query) error {
	if c.watch {
		return exit.UntilStopped(ctx, func(ctx context.Context) error { return c.watchEndpoints(ctx, q) })
	}
	r, err := lookup.Tasks(ctx, c.conn, q)
	if err != nil {
		return err
	}
	if q.Node != "" && len(r.Tasks) == 0 {
		hint.WarnIfNoNode(ctx, c.conn, q.Node, q.Stale)
	}
	return c.out.PrintValue(c.showEndpoints(ctx, q, r))
}

func (c *getCommand) watchEndpoints(ctx context.Context, q lookup.Query) error {
	request := &v1.WatchRequest{Selector: q.Selector, Node: q.Node}
	if !q.AllNamespaces {
		request.Namespace = c.conn.Scope.Current()
	}
	where := locate.Flags(map[string]string{"node": "--node"})
	_, err := engine.PrepareWatch(request, nil)
	if err := where.BadInput(err); err != nil {
		return err
	}
	// A watch has no deadline, and an older cluster's would show no endpoints for ever.
	probe := &v1.ListTasksRequest{Namespace: request.Namespace, AllNamespaces: q.AllNamespaces, Node: q.Node, PageSize: 1, Stale: true}
	if _, err := session.Send(ctx, c.conn, (*client.Client).ListTasks, probe, where); err != nil {
		return err
	}
	if q.Node != "" {
		hint.WarnIfNoNode(ctx, c.conn, q.Node, true)
	}
	for r, err := range c.conn.Client().FollowEndpoints(ctx, request) {
		if err != nil {
			return c.conn.Failure(err, where)
		}
		err := c.out.PrintStreamed(c.showEndpoints(ctx, q, r))
		if c.out.Format == output.Text && c.port == "" {
			c.out.Linef("") // so that a reader knows when it has them all
		}
		if err := cmp.Or(err, c.out.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// showEndpoints returns the result for programs, and the function that prints it as text.
func (c *getCommand) showEndpoints(ctx context.Context, q lookup.Query, r *v1.ListTasksResponse) (endpointList, func()) {
	tasks := slices.DeleteFunc(object.ByNamespaceAndName(r.Tasks), func(t *v1.Task) bool { return c.port != "" && t.Ports[c.port] == 0 })
	if len(tasks) == 0 && len(r.Tasks) > 0 {
		c.out.Notef("warning: no endpoint has a port named %q", c.port)
	}
	list := endpointList{Revision: strconv.FormatUint(r.Revision, 10), Endpoints: object.Map(tasks, func(t *v1.Task) endpoint {
		e := endpoint{Namespace: t.Namespace, Name: t.Name, Node: t.Node, Address: t.Address, Ports: t.Ports}
		if e.Ports == nil {
			e.Ports = map[string]int32{}
		}
		return e
	})}
	return list, func() {
		switch {
		case c.port != "":
			if c.out.Linef("%s", render.HostPorts(tasks, c.port)); len(r.Tasks) == 0 {
				lookup.NoteNoMatch(ctx, c.conn, q)
			}
		case len(tasks) == 0:
			lookup.NoteNoMatch(ctx, c.conn, q)
		default:
			c.out.PrintTable(render.Endpoints(c.out, tasks, c.query.AllNamespaces))
		}
	}
}
