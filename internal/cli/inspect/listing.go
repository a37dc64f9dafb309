package inspect

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A listing takes the pages of a list as they come, and prints them if they all did.
type listing interface {
	Add(page proto.Message) error
	Print() error
}

// A tableListing is a listing that cannot fail.
type tableListing struct {
	add   func(page proto.Message)
	print func()
}

func (t tableListing) Add(page proto.Message) error {
	t.add(page)
	return nil
}

func (t tableListing) Print() error {
	t.print()
	return nil
}

func (c *getCommand) newListing(ctx context.Context, q lookup.Query, names []string) listing {
	switch {
	case c.out.Format != output.Text:
		return c.out.NewList()
	case q.Kind == object.Pod:
		t := render.NewPodTable(c.out, q.AllNamespaces, c.showLabels)
		return tableListing{
			add: func(page proto.Message) { t.Add(page.(*v1.ListPodsResponse).Pods) },
			print: func() {
				c.addTasks(ctx, t, q, names)
				t.Print()
			},
		}
	case q.Kind == object.Task:
		t := render.NewTaskTable(c.out, q.AllNamespaces)
		return tableListing{add: func(page proto.Message) { t.Add(page.(*v1.ListTasksResponse).Tasks) }, print: t.Print}
	}
	var all proto.Message // there are far fewer of the other kinds
	return tableListing{
		add: func(page proto.Message) { all = object.Join(all, page) },
		print: func() {
			hasTasks := q.Kind == object.Group && c.groupsHaveTasks(ctx, q, names)
			c.out.PrintTable(render.List(c.out, all, hasTasks, q.AllNamespaces, c.showLabels))
		},
	}
}
