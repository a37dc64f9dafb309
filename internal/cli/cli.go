// Package cli puts schedctl's commands together, and runs one.
//
// Results go to stdout; warnings, progress and errors go to stderr. The exit status is 0 for
// done, 1 for failed, 2 for bad usage or input, and 3 when the request was understood but a
// pod has no place or breaks a rule. A command validates all of its input before it sends
// any, and speaks of a bad field in the user's terms: a flag, or a file and line.
//
// The commands are in workload, inspect, plan and admin, one for each section of the help.
// They use these packages, each of which imports only those after it:
//
//	bulk     manifests into requests
//	await    wait for room, for a group, or for tasks
//	hint     what a missing name may have meant
//	lookup   read objects, and say what it means that none matches
//	session  connect and call
//	child    the process that run starts
//	render   responses as text, with no connection
//	flags    shared flags, and usage errors
//	output   streams, formats and tables
//	locate   where the user wrote a field
//	exit     errors with an exit status and a reason
//	object   kinds, names and their order
package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/admin"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/inspect"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/plan"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/cli/workload"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/version"
)

// An Env is what schedctl takes from its process, so that tests can run it in theirs.
// Files are always the real ones, and the child of "schedctl run" has the real streams.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	LookupEnv      func(name string) (string, bool)
	Dial           func(ctx context.Context, address string) (net.Conn, error)
}

// ProcessEnv returns the streams, variables and network of this process.
func ProcessEnv() Env {
	return Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, LookupEnv: os.LookupEnv, Dial: machine.Real().Dial}
}

// Run runs schedctl with args, which exclude the program's name, and returns
// its exit status.
func Run(ctx context.Context, args []string, env Env) int {
	out := output.New(env.Stdout, env.Stderr)
	conn := session.New(out, env.LookupEnv, env.Dial)
	defer conn.Close()

	root := newRoot(out, conn)
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetIn(env.Stdin)
	root.SetOut(out)
	root.SetErr(env.Stderr)

	err := root.ExecuteContext(ctx)
	if flushErr := out.Flush(); flushErr != nil {
		err = fmt.Errorf("print the result: %w", flushErr)
	}
	if err == nil {
		return exit.Done
	}
	findFormat(root, args, &out.Format)
	return report(out, err)
}

func newRoot(out *output.Printer, conn *session.Session) *cobra.Command {
	root := flags.CommandGroup("schedctl", "Ask a schedd cluster where things should go")
	root.Long = `schedctl asks a schedd cluster where things should go.

A pod is anything that needs a place: a container, a VM, a build, a shard. A
node is somewhere it can go. schedd decides, and its agent or you run the work.

Exit status: 0 done, 1 failed, 2 bad usage or input, 3 unplaced or violated.`
	root.Example = `  # With "schedd --dev" running: register two nodes, then place two pods apart
  schedctl node add n1 n2 --capacity cpu=8
  schedctl place db --count 2 --label app=db --conflict app=db

  # See where they went, and why
  schedctl get pods
  schedctl explain db-1`
	root.Version = version.Current().String()
	root.SetVersionTemplate("schedctl {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flags.Error)
	root.Flags().Bool("version", false, "print the version and exit") // cobra's own would take -v
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if out.Format != output.Text && !flags.HasResult(cmd) {
			return exit.Usagef("%s has no result to print as %s; leave --output out", cmd.CommandPath(), out.Format)
		}
		if conn.Timeout <= 0 {
			return exit.Usagef("--timeout must be more than zero, such as 30s")
		}
		return nil
	}

	global := root.PersistentFlags()
	global.AddFlagSet(conn.Flags)
	global.StringVarP(&conn.Scope.Namespace, "namespace", "n", "", "the `namespace` of pods and groups that name none (default \""+object.DefaultNamespace+"\")")
	global.VarP(&out.Format, "output", "o", "print results as table, json or yaml; with the last two, an error is a line of JSON")
	flags.RefuseBlank(global, "namespace")
	flags.Complete(root, "output", cobra.FixedCompletions(output.Formats, cobra.ShellCompDirectiveNoFileComp))
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, c := range commands {
			c.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Change things:", workload.Commands(conn)...)
	section("Look at things:", inspect.Commands(conn)...)
	section("Plan ahead:", plan.Commands(conn)...)
	section("Run the cluster:", admin.Commands(conn)...)
	section("Without a daemon:", workload.Convert(conn), newCompletion(out), newVersion(out))
	root.SetHelpCommand(newHelp())
	root.SetHelpCommandGroupID("Without a daemon:")
	return root
}

func newHelp() *cobra.Command {
	return &cobra.Command{
		Use:         "help [COMMAND]",
		Short:       "Show the help of a command",
		Example:     "  schedctl help node label",
		Annotations: flags.WithoutResult(),
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			switch {
			case err != nil:
				return exit.Usagef("%v", err)
			case len(rest) > 0 && topic.HasSubCommands():
				return flags.UnknownCommand(topic, rest[0])
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func newCompletion(out *output.Printer) *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Long: `Print a completion script for bash, zsh, fish or powershell.

It completes commands and flags, and asks the cluster for the names of pods,
groups, nodes, profiles and namespaces. Bash needs the bash-completion package.`,
		Example: `  # In ~/.bashrc, or with "zsh" in ~/.zshrc
  source <(schedctl completion bash)

  schedctl completion fish > ~/.config/fish/completions/schedctl.fish`,
		Annotations: flags.WithoutResult(),
		ValidArgs:   shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return exit.Usagef("give one shell: %s", strings.Join(shells, ", ")).WithHelp(cmd)
		},
	}
}

func newVersion(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of schedctl",
		Long:    "Print the version, commit and Go version of schedctl. For the members' versions, see 'schedctl cluster status'.",
		Example: "  schedctl version",
		Args:    flags.NoArguments,
		RunE: func(*cobra.Command, []string) error {
			build := version.Current()
			return out.PrintValue(build, func() { out.Linef("schedctl %s", build) })
		},
	}
}
