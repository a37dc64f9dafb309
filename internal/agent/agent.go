// Package agent runs the pods of one node. It is an ordinary client of the cluster.
//
// It registers the node and sends its heartbeats (node.go), and watches what is placed there
// (table.go). One goroutine for each task asks for leave, starts the work through a work.Runner,
// and reports how it does (task.go).
//
// Two rules make it safe. Work starts only on the cluster's answer "go". And it is stopped only on
// the answer "stop": never for silence, for what a watch seems to lack, or because the agent exits.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/agent/output"
	"github.com/schedd-project/schedd/internal/agent/systemd"
	"github.com/schedd-project/schedd/internal/agent/work"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// callTimeout is how long a call may take before it is made again with what is true by then.
	callTimeout = 5 * time.Second
	// retryPause follows a failure that came at once.
	retryPause = 500 * time.Millisecond
	pruneEvery = time.Minute
)

// An agent is what the goroutines of one node share.
type agent struct {
	config   Config
	log      *slog.Logger
	cluster  *client.Client
	runners  []work.Runner
	node     *node
	reporter *reporter
	backoffs *backoffs
}

// Run runs the node's pods until ctx ends, and then returns nil and leaves them running.
func Run(ctx context.Context, config Config) (err error) {
	a := &agent{config: config, log: config.Logger, backoffs: newBackoffs()}
	if a.cluster, err = config.connect(); err != nil {
		return err
	}
	defer a.cluster.Close()
	dir, err := openDataDir(config.DataDir)
	if err != nil {
		return err
	}
	defer dir.close()
	declared, err := config.node(dir.id)
	if err != nil {
		return err
	}
	kept := output.Store{Dir: dir.file(outputDir)}
	commands, err := config.commandRunner(dir, declared.GetAddress(), kept)
	if err != nil {
		return err
	}
	a.runners = []work.Runner{commands}
	defer func() {
		for _, r := range a.runners {
			err = errors.Join(err, r.Close())
		}
	}()
	if config.Systemd {
		units, err := systemd.Open(dir.file(systemdDir), a.log)
		if err != nil {
			return fmt.Errorf("--systemd: %w", err)
		}
		a.runners = append(a.runners, units)
	}
	var pruning sync.WaitGroup
	defer pruning.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	pruning.Go(func() { a.prune(running, kept) })
	return a.serve(ctx, declared, commands.Renew)
}

// RunWith is Run with the caller's runner, which renewed tells of each lease. It keeps no files, so
// one process can be thousands of agents that treat a cluster as real ones do.
func RunWith(ctx context.Context, config Config, runner work.Runner, renewed func(work.Lease), options ...client.Option) error {
	declared, err := config.node(config.Name)
	if err != nil {
		return err
	}
	a := &agent{config: config, log: config.Logger, backoffs: newBackoffs(), runners: []work.Runner{runner}}
	if a.cluster, err = config.connect(options...); err != nil {
		return err
	}
	defer a.cluster.Close()
	return a.serve(ctx, declared, renewed)
}

func (a *agent) serve(ctx context.Context, declared *v1.Node, renewed func(work.Lease)) error {
	a.node = newNode(a.cluster, declared, renewed, a.log)
	a.reporter = newReporter(a.cluster, a.node, a.log)
	tasks := newTable(a)
	for _, r := range a.runners {
		adopted, err := r.Adopt(ctx)
		if err != nil {
			return fmt.Errorf("find the work of the last agent: %w", err)
		}
		// Under another name, every report would be answered "stop".
		if at := slices.IndexFunc(adopted, func(w work.Work) bool { return w.Task().GetNode() != a.config.Name }); at >= 0 {
			return fmt.Errorf("%s has tasks of node %q, and --name is %q; keep that name, or drain the node before you rename it",
				a.config.DataDir, adopted[at].Task().GetNode(), a.config.Name)
		}
		tasks.adopt(r, adopted)
	}
	a.log.Info("agent started", "node", a.config.Name, "address", a.node.declared.GetAddress(), "namespaces", a.config.Namespaces, "adopted", len(tasks.byKey))

	serving, stop := context.WithCancel(ctx)
	var parts sync.WaitGroup
	parts.Go(func() {
		// Until then the node may be another agent's.
		if _, live := a.node.awaitLease(serving); !live {
			return
		}
		parts.Go(func() { a.reporter.run(serving) })
		parts.Go(func() { a.serveLogs(serving) })
		tasks.run(serving)
	})
	err := a.node.keep(serving)
	stop()
	parts.Wait()
	if errors.Is(err, errTaken) {
		tasks.stopAll(ctx) // or the pods would run under both
	}
	return err
}

func (a *agent) serveLogs(ctx context.Context) {
	read := func(ctx context.Context, request *v1.LogsRequest, w io.Writer) (err error) {
		for _, r := range a.runners {
			if err = r.Output(ctx, request, w); !errors.Is(err, output.ErrNone) {
				break
			}
		}
		return err
	}
	for trouble := (trouble{log: a.log, what: "serve logs"}); ctx.Err() == nil; wait.Sleep(ctx, callTimeout) {
		trouble.note(ctx, a.cluster.ServeLogs(ctx, a.config.Name, read))
	}
}

func (a *agent) prune(ctx context.Context, kept output.Store) {
	for trouble := (trouble{log: a.log, what: "remove old output"}); ctx.Err() == nil; wait.Sleep(ctx, pruneEvery) {
		trouble.note(ctx, kept.Prune())
		a.backoffs.prune()
	}
}

// runnerFor returns the way to run a pod, or nil.
func (a *agent) runnerFor(pod *v1.Pod) work.Runner {
	for _, r := range a.runners {
		if r.Digest(pod.GetSpec()) != "" {
			return r
		}
	}
	return nil
}
