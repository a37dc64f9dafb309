// Package bulk turns a command's input into requests.
//
// Input of any size is cut into pieces, one for each request, so that nothing is sent before
// what it depends on. Every piece is validated before the first is sent, so a typo applies
// nothing. If a later one fails, the error says what was done, and a repeat is safe.
package bulk

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Input reads the manifests that a command's flags name.
type Input struct {
	// Files are those of -f.
	Files []string

	cmd        *cobra.Command
	conn       *session.Session
	recursive  bool
	envFiles   []string
	instances  manifest.Instances
	stdinTaken bool // some flag has read "-"
}

// AddFileFlags gives cmd -f, and the flags that say how to read its files.
func AddFileFlags(cmd *cobra.Command, conn *session.Session) *Input {
	in := &Input{cmd: cmd, conn: conn}
	cmd.Flags().StringArrayVarP(&in.Files, "filename", "f", nil, "a manifest `file`, a directory of them, or - for stdin; can be repeated")
	flags.Complete(cmd, "filename", flags.FileNames)
	cmd.Flags().BoolVarP(&in.recursive, "recursive", "R", false, "also read the directories inside a directory")
	cmd.Flags().StringArrayVar(&in.envFiles, "env-file", nil, "a `file` of variables for Compose files, in place of .env; can be repeated")
	flags.RefuseBlank(cmd.Flags(), "filename", "env-file")
	flags.Complete(cmd, "env-file", flags.FileNames)
	cmd.Flags().Var(&in.instances, "instances", "the instances to make of fleet templates: a `count`, names as in a,b, or web=3 for web@.service alone; can be repeated")
	return in
}

// Load reads the manifests given with -f and prints their warnings and notes.
func (in *Input) Load(o manifest.Options) (*manifest.Bundle, error) {
	if len(in.Files) == 0 {
		return nil, exit.Usagef("give a manifest with -f FILE, or -f - for stdin").WithHelp(in.cmd)
	}
	o.Instances = in.instances
	return in.Read(in.Files, o)
}

// LoadOver is Load for input that is to change the cluster. Which group an imported workload
// is, and which pods it has, can depend on the groups that are stored.
func (in *Input) LoadOver(ctx context.Context, stored *Stored, o manifest.Options) (*manifest.Bundle, error) {
	var failed error
	o.Stored = func(outlines []*v1.Group) []*v1.Group {
		failed = stored.Read(ctx, outlines)
		found := make([]*v1.Group, len(outlines))
		for i, g := range outlines {
			if old := stored.Of(g); !old.GetStatus().GetDeleting() && !ofOtherKind(old, g) {
				found[i] = old
			}
		}
		return found
	}
	b, err := in.Load(o)
	if err == nil && failed != nil {
		// A fault in the input comes first: it needs no daemon, and may be the cause.
		return nil, cmp.Or(Validate(b), failed)
	}
	return b, err
}

// Read reads the files of one flag and prints their warnings and notes.
func (in *Input) Read(files []string, o manifest.Options) (*manifest.Bundle, error) {
	if slices.Contains(files, "-") {
		if in.stdinTaken {
			return nil, exit.Usagef("two flags are given -, and only one can read stdin; put the other input in a file")
		}
		in.stdinTaken = true
	}
	o.Namespace, o.Stdin = in.conn.Scope.Namespace, in.cmd.InOrStdin()
	o.LookupEnv, o.EnvFiles, o.Recursive = in.conn.LookupEnv, in.envFiles, in.recursive
	o.Progress = func(file string, objects int) {
		in.conn.Out.Progress("reading " + file + ": " + output.Count(objects, "object") + " so far")
	}
	bundle, err := manifest.Load(files, o)
	in.conn.Out.Progress("")
	if empty, ok := errors.AsType[*manifest.NoObjectsError](err); ok {
		in.remark(empty.Remarks)
	}
	if err != nil {
		return nil, exit.BadInput(err)
	}
	in.remark(bundle.Remarks)
	return bundle, nil
}

func (in *Input) remark(remarks []manifest.Remark) {
	for _, r := range remarks {
		in.conn.Out.Notef("%s", r)
	}
}

// AcceptDump gives cmd the flag --cluster, with which its calls are answered from
// files instead of by a daemon. It must follow the setting of cmd.RunE.
func AcceptDump(cmd *cobra.Command, conn *session.Session) {
	(&Input{cmd: cmd, conn: conn}).AcceptDump()
}

// AcceptDump is the function of that name for a command that has -f too.
func (in *Input) AcceptDump() {
	var dump []string
	cmd := in.cmd
	cmd.Flags().StringArrayVar(&dump, "cluster", nil, "ask about the cluster in this `dump`, with no daemon: a file, a directory or -; can be repeated")
	flags.RefuseBlank(cmd.Flags(), "cluster")
	flags.Complete(cmd, "cluster", flags.FileNames)

	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(dump) == 0 {
			return run(cmd, args)
		}
		if cmd.Flags().Changed("servers") {
			return exit.Usagef("give --cluster or --servers, not both: a dump is read with no daemon")
		}
		in.conn.ExtendTimeout(math.MaxInt64) // there is no lost answer to give up on
		local, err := in.loadDump(cmd.Context(), dump)
		if err != nil {
			return err
		}
		in.conn.UseLocal(session.LocalConn{Local: local})
		return run(cmd, args)
	}
}

func (in *Input) loadDump(ctx context.Context, dump []string) (*engine.Local, error) {
	b, err := in.Read(dump, manifest.Options{InferGroups: true, KeepStatus: true})
	if err != nil {
		return nil, err
	}
	if len(b.Nodes) == 0 && slices.ContainsFunc(b.Pods, func(p *v1.Pod) bool { return p.GetAdopt() || p.GetStatus().GetNode() != "" }) {
		return nil, exit.Usagef("--cluster: the dump has placed pods but no nodes").Advise(dumpAdvice)
	}
	if len(b.Groups) > 0 && len(b.Pods) == 0 {
		in.conn.Out.Notef("warning: --cluster: the dump has groups but no pods, and only a simulation or a drain makes them")
	}
	local := engine.NewLocal()
	for _, p := range ApplyPieces(b) {
		if err := local.Load(ctx, ApplyRequest(b, p)); err != nil {
			return nil, exit.From(p.Locator(b.Locate).BadInput(err)).Advise(dumpAdvice)
		}
	}
	return local, nil
}

const dumpAdvice = "A dump must hold the nodes, groups, profiles and namespaces that its pods refer to. See 'schedctl simulate --help'."
