// Package plan has the commands that go over a whole cluster, to say what would happen or
// what should move. Each also works on a dump, with no daemon. Only rebalance --apply writes.
package plan

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Commands returns this section of the help.
func Commands(conn *session.Session) []*cobra.Command {
	return []*cobra.Command{newSimulate(conn), newAudit(conn), newRebalance(conn)}
}

type auditCommand struct {
	conn *session.Session
	out  *output.Printer

	request       v1.AuditRequest
	allNamespaces bool
}

func newAudit(conn *session.Session) *cobra.Command {
	c := &auditCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List the placed pods whose rules no longer hold",
		Long: `List the placed pods whose rules no longer hold.

A pod holds if its node would admit it again. Relabelling, adoption, releases
and --force can each end that; a cordon or a NoSchedule taint does not count.
It covers every namespace unless -n names one. The exit status is 3 if a pod
does not hold, and 1 if -l matches no pod.`,
		Example: `  schedctl audit

  # Does a Kubernetes cluster still keep its own rules?
  kubectl get nodes,pods,pv,pvc -A -o json | schedctl audit --cluster -`,
		Args: flags.NoArguments,
		RunE: c.run,
	}
	flags.AddSelector(cmd, &c.request.Selector, "only the pods that match this `selector`")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "audit every namespace, even with -n")
	flags.AddStale(cmd, &c.request.Stale)
	bulk.AcceptDump(cmd, conn)
	return cmd
}

func (c *auditCommand) run(cmd *cobra.Command, _ []string) error {
	c.request.Namespace = c.conn.Scope.Filter(c.allNamespaces)
	c.conn.ExtendTimeout(session.PlanningTimeout)
	ctx := cmd.Context()
	r, err := session.Call(ctx, c.conn, (*client.Client).Audit, &c.request, locate.None)
	if err != nil {
		return err
	}
	if len(r.Violations) == 0 {
		if err := lookup.CheckPodsMatch(ctx, c.conn, c.request.Namespace, c.request.Selector, c.request.Stale); err != nil {
			return err
		}
	}
	return cmp.Or(c.out.Print(r, func() { render.Violations(c.out, r) }), exit.UnplacedIf(len(r.Violations) > 0))
}
