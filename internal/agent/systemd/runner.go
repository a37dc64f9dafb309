// Package systemd runs imported fleet units under the machine's systemd.
//
// A unit is a file in systemd's runtime directory, so none outlives a reboot. systemd starts,
// restarts and stops its processes, and the agent need not be there for that.
//
// One goroutine, the loop, talks to systemd. Whenever something happens it compares each unit's
// record with what systemd says now, and takes the next step. It never relies on having seen an
// event, so a new agent, a lost connection and an ordinary change all take the same path.
package systemd

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/agent/work"
	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Runner is the work.Runner for fleet units.
type Runner struct {
	dir     string
	runs    runs
	log     *slog.Logger
	adopted []work.Work

	wake    wait.Signal
	closing chan struct{}
	closed  chan struct{}
	cancel  context.CancelFunc

	mu    sync.Mutex
	units []*unit // that have not ended, oldest first
}

// Open connects to systemd: as root to the system's, and otherwise to the user's.
// The runner keeps its records in dir, which no other may use.
func Open(dir string, log *slog.Logger) (*Runner, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("systemd runs only on Linux, so this agent cannot run fleet units; leave out --systemd")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		dir: filepath.Join(dir, "units"), runs: runs{filepath.Join(dir, "runs")}, log: log,
		wake: wait.NewSignal(), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	if err := errors.Join(os.MkdirAll(r.dir, 0o700), os.MkdirAll(r.runs.dir, 0o700)); err != nil {
		return nil, err
	}
	if err := r.load(); err != nil {
		return nil, fmt.Errorf("read the records of units: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &loop{Runner: r, host: findHost(), keeper: "schedd-units-" + hash(dir)[:12] + ".target"}
	if l.manager, err = connect(ctx, l.host); err != nil {
		cancel()
		return nil, fmt.Errorf("%w; %s, or leave out --systemd", err, l.host.advice)
	}
	r.cancel = cancel
	go l.run(ctx)
	return r, nil
}

// Holder implements work.Runner.
func (*Runner) Holder() string { return "agent/systemd" }

// Digest implements work.Runner.
func (*Runner) Digest(spec *v1.PodSpec) string {
	if spec.GetRun() != nil || spec.GetAnnotations()[annotation.Format] != "fleet" {
		return ""
	}
	return hash(spec.GetAnnotations()[annotation.Source])
}

// Adopt implements work.Runner.
func (r *Runner) Adopt(context.Context) ([]work.Work, error) { return r.adopted, nil }

// Start implements work.Runner. What only systemd can find wrong comes as a status.
func (r *Runner) Start(_ context.Context, order work.Order) (work.Work, error) {
	spec := order.Pod.GetSpec()
	text := spec.GetAnnotations()[annotation.Source]
	if err := checkName(order.Pod.GetGroup()); err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("the annotation %s has no unit's text; apply the unit's file again", annotation.Source)
	}
	task := order.Task
	u := r.newUnit(rand.Text(), record{
		Namespace: task.GetNamespace(), Pod: task.GetName(), UID: task.GetUid(), Generation: task.GetGeneration(), Node: task.GetNode(),
		Name: order.Pod.GetGroup(), Text: text, MachineOf: machineOf(spec), Job: order.Job, Failures: order.Failures,
	})
	u.arrived = now()
	u.report(work.Status{Phase: work.Starting})
	r.mu.Lock()
	r.units = append(r.units, u)
	r.mu.Unlock()
	r.wake.Raise()
	return u, nil
}

// Close implements work.Runner. It first passes on to systemd the stops that were asked for.
func (r *Runner) Close() error {
	close(r.closing)
	defer time.AfterFunc(connectTimeout, r.cancel).Stop()
	<-r.closed
	r.cancel()
	return nil
}

func (r *Runner) live() []*unit {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.units)
}

func (r *Runner) drop(u *unit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.units = slices.DeleteFunc(r.units, func(other *unit) bool { return other == u })
}

func hash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
