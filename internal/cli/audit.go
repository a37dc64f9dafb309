package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) auditCommand() *cobra.Command {
	var (
		request       v1.AuditRequest
		allNamespaces bool
	)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List the placed pods whose rules no longer hold",
		Long: `List the placed pods whose rules no longer hold.

A pod holds if its node would admit it again. Relabelling, adoption, releases
and --force can each end that; a cordon or a NoSchedule taint does not count.
It covers every namespace unless -n names one. The exit status is 3 if a pod
does not hold.`,
		Example: `  schedctl audit

  # Does a Kubernetes cluster still keep its own rules?
  kubectl get nodes,pods,pv,pvc -A -o json | schedctl audit --cluster -`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !allNamespaces {
				request.Namespace = a.namespace
			}
			a.allowForPlanning(cmd)
			return a.audit(cmd.Context(), &request)
		},
	}
	addSelectorFlag(cmd, &request.Selector, "only the pods that match this `selector`")
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "audit every namespace, even with -n")
	addStaleFlag(cmd, &request.Stale)
	a.acceptDump(cmd)
	return cmd
}

func (a *app) audit(ctx context.Context, request *v1.AuditRequest) error {
	r, err := call(ctx, a, (*client.Client).Audit, request, unlocated)
	if err != nil {
		return err
	}
	if len(r.Violations) == 0 && (request.Selector != "" || request.Namespace != "") {
		a.warnIfNoPods(ctx, request)
	}
	if err := a.print(r, func() { a.printViolations(r) }); err != nil || len(r.Violations) == 0 {
		return err
	}
	return errUnplaced
}

// warnIfNoPods keeps a misspelt -l or -n from passing for a clean audit.
func (a *app) warnIfNoPods(ctx context.Context, audit *v1.AuditRequest) {
	r, err := send(ctx, a, (*client.Client).ListPods, &v1.ListPodsRequest{
		Namespace: audit.Namespace, AllNamespaces: audit.Namespace == "", Selector: audit.Selector, Stale: audit.Stale, PageSize: 1,
	}, unlocated)
	if err == nil && len(r.Pods) == 0 && r.NextPageToken == "" {
		a.notef("warning: no pod matches, so nothing was audited")
	}
}

func (a *app) printViolations(r *v1.AuditResponse) {
	if len(r.Violations) == 0 {
		a.notef("No violations found.")
		return
	}
	t := newTable("POD", "NODE", "REASON")
	for _, v := range byNamespaceAndName(r.Violations) {
		t.add(a.podName(v.Namespace, v.Name), v.Node, v.Reason)
	}
	a.printTable(t)
	if int(r.Total) > len(r.Violations) {
		a.notef("These are the first %d of %d. Narrow the audit with -n or -l.", len(r.Violations), r.Total)
	}
	a.notef("To plan moves that mend this: schedctl rebalance")
}
