package cli

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// acceptDump gives cmd the flag --cluster, with which its calls are answered from
// files instead of by a daemon. It must follow the setting of cmd.RunE.
func (a *app) acceptDump(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&a.dump, "cluster", nil, "ask about the cluster in this `dump`, with no daemon: a file, a directory or -; can be repeated")
	refuseBlank(cmd.Flags(), "cluster")
	completeFlag(cmd, "cluster", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))

	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(a.dump) == 0 {
			return run(cmd, args)
		}
		if cmd.Flags().Changed("servers") {
			return usagef("give --cluster or --servers, not both: a dump is read with no daemon")
		}
		if !cmd.Flags().Changed("timeout") {
			a.timeout = math.MaxInt64 // there is no lost answer to give up on
		}
		local, err := a.loadDump(cmd.Context())
		if err != nil {
			return err
		}
		a.client = &client.Client{SchedulerServiceClient: v1.NewSchedulerServiceClient(localConn{local})}
		defer func() { a.client = nil }() // it has no connections to close
		return run(cmd, args)
	}
}

func (a *app) loadDump(ctx context.Context) (*engine.Local, error) {
	b, err := a.read(a.dump, manifest.Options{InferGroups: true, KeepStatus: true})
	if err != nil {
		return nil, err
	}
	if len(b.Nodes) == 0 && slices.ContainsFunc(b.Pods, func(p *v1.Pod) bool { return p.GetAdopt() || p.GetStatus().GetNode() != "" }) {
		return nil, usagef("--cluster: the dump has placed pods but no nodes").advise(dumpAdvice)
	}
	if len(b.Groups) > 0 && len(b.Pods) == 0 {
		a.notef("warning: --cluster: the dump has groups but no pods, and only a simulation or a drain makes them")
	}
	local := engine.NewLocal()
	for _, p := range applyPieces(b) {
		if err := local.Load(ctx, applyRequest(b, p)); err != nil {
			f := &failure{status: exitUsage, problems: p.locator(b.Locate).problems(err)}
			return nil, f.advise(dumpAdvice)
		}
	}
	return local, nil
}

const dumpAdvice = "A dump must hold the nodes, groups, profiles and namespaces that its pods refer to. See 'schedctl simulate --help'."

// A localConn answers the unary calls of SchedulerService in this process.
type localConn struct{ local *engine.Local }

func (c localConn) Invoke(ctx context.Context, _ string, request, reply any, _ ...grpc.CallOption) error {
	response, err := c.local.Do(ctx, request.(proto.Message))
	if e, ok := errors.AsType[*apierror.Error](err); ok {
		refusal := &client.Error{Code: e.Code, Reason: e.Reason, Message: e.Message}
		for _, v := range e.Violations {
			refusal.Violations = append(refusal.Violations, client.Violation{Field: v.Field, Description: v.Description})
		}
		return refusal
	}
	if err == nil {
		proto.Merge(reply.(proto.Message), response)
	}
	return err
}

func (localConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.New("a dump has no changes to watch")
}
