// Command schedd runs one member of a schedd cluster, or the agent of one node.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/schedd-project/schedd/internal/collector"
	"github.com/schedd-project/schedd/internal/version"
	"github.com/schedd-project/schedd/server"
)

const (
	exitFailed   = 1
	exitBadUsage = 2
	// exitNotMember tells a supervisor that a restart will not help.
	exitNotMember = 3
)

func main() {
	superviseIfAsked()
	if os.Getenv("GOGC") == "" {
		collector.Start()
	}
	// Go would end the process when a log line meets a closed pipe, even if SIGPIPE
	// was ignored at the start, and systemd does not restart after that signal.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal is no longer caught, and so ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Getenv, os.Stdout, os.Stderr))
}

// run serves until ctx ends, and returns the exit status.
func run(ctx context.Context, args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	if len(args) > 0 && args[0] == "agent" {
		return runAgent(ctx, args[1:], getenv, stdout, stderr)
	}
	o, err := parseOptions(args, getenv)
	switch {
	case errors.Is(err, errNothingAsked):
		fmt.Fprintf(stderr, "schedd: %v\n\n%s\nRun 'schedd --help' for the flags.\n", err, examples)
		return exitBadUsage
	case err != nil:
		fmt.Fprintf(stderr, "schedd: %v\nRun 'schedd --help' for usage.\n", err)
		return exitBadUsage
	case o.help:
		fmt.Fprint(stdout, o.usage())
		return 0
	case o.version:
		fmt.Fprintln(stdout, "schedd", version.Current())
		return 0
	}
	o.config.Logger = o.log.logger(stderr)
	if o.recover {
		err = recoverMember(o.config, stdout)
	} else {
		err = serve(ctx, o)
	}
	if err == nil {
		return 0
	}
	o.log.fatal(stderr, err)
	if errors.Is(err, server.ErrNotMember) {
		return exitNotMember
	}
	return exitFailed
}

func serve(ctx context.Context, o *options) (err error) {
	log := o.config.Logger
	for variable, meant := range misspeltVariables(os.Environ()) {
		log.Warn("ignored a variable that looks misspelt", "variable", variable, "meant", meant)
	}
	ctx, release := handleHangups(ctx, o.dev, log)
	defer release()
	if o.dev {
		if o.config.DataDir, err = os.MkdirTemp("", "schedd-dev-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(o.config.DataDir)) }()
	}
	s, err := server.Start(ctx, o.config)
	if errors.Is(err, context.Canceled) {
		log.Info("stopped before joining")
		return nil
	}
	if err != nil {
		return err
	}
	if o.dev {
		log.Info("development mode: all data is deleted on exit")
	}
	serving, stop := context.WithCancel(ctx)
	go func() { <-s.Done(); stop() }()
	if o.agent {
		err = runDevAgent(serving, o.config, s.Addr(), log)
	} else {
		<-serving.Done()
	}
	if ctx.Err() != nil {
		log.Info("stopping")
	}
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
