package inspect

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/duration"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// historyKinds maps the kinds that have a history to the API's spellings.
var historyKinds = map[object.Kind]string{object.Pod: "Pod", object.Node: "Node", object.Group: "Group"}

var withHistory = []string{object.Pods, object.Nodes, object.Groups}

type historyCommand struct {
	conn *session.Session
	out  *output.Printer

	since                since
	allNamespaces, stale bool
}

func newHistory(conn *session.Session) *cobra.Command {
	c := &historyCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "history [pod|node|group NAME]",
		Short: "Show what has happened, why, and who asked for it",
		Long: `Show what has happened, why, and who asked for it, oldest first.

A pod's history has that of its tasks, a group's that of its pods, and a node's
that of the pods that it had. The object need not exist any more. With no object
it covers every namespace, unless -n names one.

Each member keeps its own history, for 7 days by default. If the one that answers
lacks a stretch, a warning says so.`,
		Example: `  # Why did this pod move?
  schedctl history pod web-0

  # Who drained this node?
  schedctl history node n1

  # All of the last hour, for a program
  schedctl history --since 1h -o json`,
		ValidArgsFunction: lookup.CompleteKindAndNames(conn, withHistory),
		RunE:              c.run,
	}
	cmd.Flags().Var(&c.since, "since", "only the last `duration`, such as 1h or 2d, or from a time such as 2026-01-31T12:00:00Z")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "cover every namespace, even with -n")
	flags.AddStale(cmd, &c.stale)
	flags.RefuseRepeats(cmd.Flags(), "since")
	return cmd
}

func (c *historyCommand) run(cmd *cobra.Command, args []string) error {
	request, err := c.request(cmd, args)
	if err != nil {
		return err
	}
	history, err := fetchHistory(cmd.Context(), c.conn, request)
	if err != nil {
		return err
	}
	err = c.out.Print(history, func() { render.History(c.out, history.Entries) })
	if len(history.Entries) == 0 && c.out.Format == output.Text {
		c.out.Notef("No history found.")
	}
	render.HistoryGaps(c.out, history.Gaps)
	return err
}

func (c *historyCommand) request(cmd *cobra.Command, args []string) (*v1.HistoryRequest, error) {
	request := &v1.HistoryRequest{Namespace: c.conn.Scope.Filter(c.allNamespaces), Since: c.since.time, Stale: c.stale, PageSize: 10_000}
	if len(args) == 0 {
		return request, nil
	}
	kind, names, err := flags.ParseKind(cmd, args, withHistory)
	switch request.Kind = historyKinds[kind]; {
	case err != nil:
		return nil, err
	case len(names) != 1:
		return nil, exit.Usagef("name one %s, as in 'schedctl history %[1]s NAME'", kind)
	case kind.Namespaced() && c.allNamespaces:
		return nil, exit.Usagef("-A does not go with a name; name a %s in another namespace as NAMESPACE/NAME", kind)
	case kind.Namespaced():
		ref := c.conn.Scope.PodRef(names[0])
		request.Namespace, request.Name = ref.Namespace, ref.Name
	default:
		request.Name = names[0]
	}
	return request, nil
}

// fetchHistory makes each page a request of its own, so --timeout does not bound the whole.
func fetchHistory(ctx context.Context, conn *session.Session, request *v1.HistoryRequest) (*v1.HistoryResponse, error) {
	defer conn.Out.Progress("")
	where := locate.Flags(map[string]string{"name": "name", "namespace": "namespace", "since": "--since"})
	for all := new(v1.HistoryResponse); ; {
		page, err := session.Send(ctx, conn, (*client.Client).History, request, where)
		if err != nil {
			return nil, err
		}
		all.Entries, all.Gaps, all.Revision = append(all.Entries, page.Entries...), append(all.Gaps, page.Gaps...), page.Revision
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all, nil
		}
		conn.Out.Progress("found " + output.Count(len(all.Entries), "change"))
	}
}

// since is the value of --since.
type since struct {
	text string
	time *timestamppb.Timestamp
}

func (s *since) Type() string   { return "time" }
func (s *since) String() string { return s.text }

func (s *since) Set(text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		ago, err := duration.Parse(text)
		if err != nil || ago <= 0 {
			return errors.New("want a duration above 0, such as 90s, 1h or 2d, or a time such as 2026-01-31T12:00:00Z")
		}
		at = time.Now().Add(-ago)
	}
	s.text, s.time = text, timestamppb.New(at)
	return nil
}
