//go:build linux || darwin

package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/agent"
	"github.com/schedd-project/schedd/internal/agent/command"
	"github.com/schedd-project/schedd/internal/agent/supervisor"
	"github.com/schedd-project/schedd/internal/duration"
	"github.com/schedd-project/schedd/internal/keyvalue"
	"github.com/schedd-project/schedd/server"
)

const agentUsage = `schedd agent runs the pods of one node: those with a spec.run, and with --systemd fleet's units.
The work goes on when the agent stops, and the next agent takes it over. The agent keeps the
labels, taints, cordon and resources that others gave its node, and withdraws only its own.

  schedd agent --name n1 --servers a:7070,b:7070,c:7070 --data-dir DIR --label rack=r1 --tls-cert n1.crt
`

type agentOptions struct {
	config agent.Config
	log    logOptions
	help   bool
}

func (o *agentOptions) flags() *pflag.FlagSet {
	f, c := newFlagSet(), &o.config
	f.StringVar(&c.Name, "name", "", "the node's `name`, which cannot change while tasks run (default: that of its certificate, or else the host name)")
	f.StringSliceVar(&c.Servers, "servers", []string{server.DefaultListen}, "the members, as `host:port,...`")
	f.StringVar(&c.DataDir, "data-dir", "", "the `directory` for the tasks' files and output")
	f.Var((*pairs)(&c.Labels), "label", "a label for the node, as `key=value`; repeat it, or separate with commas")
	f.Var((*pairs)(&c.Capacity), "capacity", "a resource of the node, as `name=quantity`, likewise (default: the machine's cpu and memory)")
	f.StringVar(&c.Address, "address", "", "the `host` at which tasks are reached and checked (default: the one that reaches the members)")
	c.TTL = agent.DefaultTTL
	duration.AddFlag(f, &c.TTL, "ttl", "how long the node may be silent before it is lost; three heartbeats are sent in that time")
	f.StringSliceVar(&c.Namespaces, "namespaces", []string{"default"}, "run only the pods of these `namespaces`")
	f.StringVar(&c.User, "user", "", "the `user` that tasks run as; required of root, and it must not be able to write --data-dir")
	c.Ports = command.DefaultPorts
	f.Var(&c.Ports, "ports", "where tasks get free ports from")
	f.StringVar(&c.Cgroup, "cgroup", "", "the `directory` of the cgroup to make the tasks' in, or none (default: the top for root, otherwise the agent's own)")
	f.BoolVar(&c.Systemd, "systemd", false, "also run imported fleet units, which do as they are written, as root too")
	f.StringVar(&c.TLS.Cert, "tls-cert", "", "this node's certificate `file`")
	f.StringVar(&c.TLS.Key, "tls-key", "", "its key `file` (default: the .key beside it)")
	f.StringVar(&c.TLS.CA, "tls-ca", "", "the `file` of authorities to trust (default: the ca.crt beside it)")
	f.BoolVar(&c.Insecure, "insecure", false, "do without TLS, so that anyone who can reach the cluster can run commands here")
	o.log.addTo(f)
	f.BoolVarP(&o.help, "help", "h", false, "print this help and exit")
	return f
}

func parseAgentOptions(args []string, getenv func(string) string) (*agentOptions, error) {
	o := &agentOptions{}
	f := o.flags()
	switch err := f.Parse(args); {
	case err != nil:
		return nil, withSuggestion(err, f)
	case o.help:
		return o, nil
	case f.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: the agent takes only flags", strings.Join(f.Args(), " "))
	}
	if err := readEnvironment(f, getenv); err != nil {
		return nil, err
	}
	if err := o.log.check(); err != nil {
		return nil, err
	}
	if o.config.Name == "" {
		o.config.Name = o.config.DefaultName()
	}
	return o, o.config.Validate()
}

// runAgent is run for `schedd agent`.
func runAgent(ctx context.Context, args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	o, err := parseAgentOptions(args, getenv)
	switch {
	case err != nil:
		fmt.Fprintf(stderr, "schedd agent: %v\nRun 'schedd agent --help' for usage.\n", err)
		return exitBadUsage
	case o.help:
		fmt.Fprint(stdout, agentUsage, "\nFlags:\n", new(agentOptions).flags().FlagUsagesWrapped(110),
			"\nEach flag but --help is also a variable, such as SCHEDD_DATA_DIR. The flag wins.\n")
		return 0
	}
	log := o.log.logger(stderr)
	ctx, release := handleHangups(ctx, false, log)
	defer release()
	o.config.Logger = log
	if err := agent.Run(ctx, o.config); err != nil {
		o.log.fatal(stderr, err)
		return exitFailed
	}
	log.Info("stopped; any tasks run on")
	return 0
}

// devAgentVariables are those of an agent that make sense beside a throw-away member.
var devAgentVariables = []string{"SCHEDD_LABEL", "SCHEDD_CAPACITY", "SCHEDD_NAMESPACES", "SCHEDD_PORTS"}

// runDevAgent runs an agent beside a throw-away member, in that one's directory.
func runDevAgent(ctx context.Context, member server.Config, address string, log *slog.Logger) error {
	o := &agentOptions{}
	err := readEnvironment(o.flags(), func(variable string) string {
		if slices.Contains(devAgentVariables, variable) {
			return os.Getenv(variable)
		}
		return ""
	})
	if err != nil {
		return err
	}
	c := o.config
	c.Name, c.Servers, c.DataDir = "dev", []string{address}, filepath.Join(member.DataDir, "agent")
	c.TLS = client.TLSFiles{Cert: member.TLS.Cert, Key: member.TLS.Key, CA: member.TLS.CA}
	c.Transient, c.Logger = true, log
	log.Warn("--dev --agent implies --insecure and --user: whoever can use this member can run commands as this user. Tasks stop on exit",
		"listen", address, "uid", os.Geteuid())
	return agent.Run(ctx, c)
}

// superviseIfAsked becomes the supervisor of a task if an agent started this process as one.
func superviseIfAsked() {
	if os.Args[0] != supervisor.Name {
		return
	}
	if err := supervisor.Main(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitFailed)
	}
	os.Exit(0)
}

// pairs is a flag that gathers key=value.
type pairs map[string]string

func (p *pairs) String() string { return "" }
func (p *pairs) Type() string   { return "pairs" }

func (p *pairs) Set(list string) error {
	if *p == nil {
		*p = pairs{}
	}
	for pair := range strings.SplitSeq(list, ",") {
		if err := keyvalue.Add(*p, strings.TrimSpace(pair)); err != nil {
			return err
		}
	}
	return nil
}
