// Package cli implements schedctl's commands.
//
// Results go to stdout; warnings, progress and errors go to stderr. The exit
// status is 0 for done, 1 for failed, 2 for bad usage or input, and 3 when the
// request was understood but a pod has no place or breaks a rule.
//
// A command validates all of its input before it sends any, and speaks of a
// bad field in the user's terms: a flag, or a file and line. Control characters
// in the user's or the cluster's text are escaped on the way out.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/suggest"
	"github.com/schedd-project/schedd/internal/version"
)

const defaultNamespace = "default"

// app is one run of schedctl: its streams, its global flags and its connection.
type app struct {
	env    Env
	stdin  io.Reader
	stdout *bufio.Writer // remembers a failed write, so only the last Flush is checked
	stderr io.Writer
	// progressShown is whether the terminal has a line of progress to erase.
	progressShown bool

	servers   []string
	namespace string // empty unless given
	format    format
	timeout   time.Duration
	tls       certs.Files // as given by flags

	dump       []string           // the files of --cluster
	envFiles   []string           // the files of --env-file
	instances  manifest.Instances // of --instances
	stdinTaken bool               // some flag has read "-"

	client           *client.Client // nil until a command needs it
	somethingListens atomic.Bool    // some address has accepted a connection
}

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
	a := &app{env: env, stdin: env.Stdin, stderr: env.Stderr, format: formatTable}
	a.stdout = bufio.NewWriter(results{a, env.Stdout})
	defer a.disconnect()

	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetOut(a.stdout)
	root.SetErr(env.Stderr)

	err := root.ExecuteContext(ctx)
	if flushErr := a.stdout.Flush(); flushErr != nil {
		err = fmt.Errorf("print the result: %w", flushErr)
	}
	return a.report(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := commandGroup("schedctl", "Ask a schedd cluster where things should go")
	root.Long = `schedctl asks a schedd cluster where things should go.

A pod is anything that needs a place: a container, a VM, a build, a shard. A
node is somewhere it can go. schedd decides and remembers; you start the work.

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
	root.SetFlagErrorFunc(flagError)
	root.Flags().Bool("version", false, "print the version and exit") // cobra's own would take -v
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if a.format != formatTable && cmd.Annotations[noResult] != "" {
			return usagef("%s has no result to print as %s; leave --output out", cmd.CommandPath(), a.format)
		}
		if a.timeout <= 0 {
			return usagef("--timeout must be more than zero, such as 30s")
		}
		return nil
	}

	flags := root.PersistentFlags()
	flags.StringArrayVarP(&a.servers, "servers", "s", nil,
		"`addresses` of any members, comma-separated (default $"+serversVariable+", or "+defaultServer+")")
	flags.StringVarP(&a.namespace, "namespace", "n", "", "the `namespace` of pods and groups that name none (default \""+defaultNamespace+"\")")
	flags.VarP(&a.format, "output", "o", "print results as table, json or yaml")
	flags.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to keep trying each request, elections included")
	refuseBlank(flags, "servers", "namespace")
	a.addTLSFlags(flags)
	completeFlag(root, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, c := range commands {
			c.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Change things:", a.applyCommand(), a.placeCommand(), a.runCommand(), a.releaseCommand(), a.scaleCommand(),
		a.deleteCommand(), a.nodeCommand())
	section("Look at things:", a.getCommand(), a.explainCommand(), a.topologyCommand(), a.watchCommand(), a.uiCommand())
	section("Plan ahead:", a.simulateCommand(), a.auditCommand(), a.rebalanceCommand())
	section("Run the cluster:", a.clusterCommand(), a.snapshotCommand(), a.tlsCommand())
	section("Without a daemon:", a.convertCommand(), a.completionCommand(), a.versionCommand())
	root.SetHelpCommand(helpCommand())
	root.SetHelpCommandGroupID("Without a daemon:")
	return root
}

// commandGroup returns a command that only holds others. Left to itself, cobra
// answers a misspelt subcommand with help and status 0.
func commandGroup(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return unknownCommand(cmd, args[0])
		},
	}
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:         "help [COMMAND]",
		Short:       "Show the help of a command",
		Example:     "  schedctl help node label",
		Annotations: withoutResult(),
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			switch {
			case err != nil:
				return usagef("%v", err)
			case len(rest) > 0 && topic.HasSubCommands():
				return unknownCommand(topic, rest[0])
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func unknownCommand(parent *cobra.Command, name string) error {
	var names []string
	for _, c := range parent.Commands() {
		if c.IsAvailableCommand() {
			names = append(names, c.Name())
		}
	}
	hint := suggest.DidYouMean(name, names)
	// kubectl has drain and cordon at the top level.
	for _, c := range parent.Commands() {
		if slices.ContainsFunc(c.Commands(), func(sub *cobra.Command) bool { return sub.Name() == name }) {
			hint = fmt.Sprintf(" (did you mean %q?)", c.Name()+" "+name)
		}
	}
	return usagef("unknown command %q%s", name, hint).withHelp(parent)
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if cmd.Flags().Lookup("filename") != nil {
		return usagef("unexpected argument %q; put -f before each file", args[0]).withHelp(cmd)
	}
	return usagef("unexpected argument %q", args[0]).withHelp(cmd)
}

func (a *app) currentNamespace() string { return cmp.Or(a.namespace, defaultNamespace) }
