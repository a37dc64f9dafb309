//go:build linux

// Command bench measures schedd beside kube-scheduler, etcd, Nomad and its own last release on
// this machine, checks every placement, and prints a table of ratios and targets. Run it inside
// the repository. docs/internals/benchmark.md explains the method.
//
// It exits with 1 if a row cannot be measured or a placement breaks a rule. A
// missed target is a result, not a failure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

const module = "github.com/schedd-project/schedd"

// A part measures some rows of the table, on clusters of its own.
type part struct {
	name string
	// shapes name what -match can choose of it.
	shapes []string
	// peers are the programs that it needs.
	peers []string
	// withEarlier says that it measures an earlier build too.
	withEarlier bool
	run         func(*bench, context.Context) error
}

// String tells apart the parts that share a name.
func (p part) String() string {
	if len(p.shapes) == 1 {
		return p.name + " " + p.shapes[0]
	}
	return p.name
}

var parts = slices.Concat([]part{
	{name: "kube", peers: []string{"etcd", "kube-apiserver", "kube-scheduler"}, withEarlier: true, run: (*bench).kube},
	{name: "etcd", peers: []string{"etcd"}, withEarlier: true, run: (*bench).etcd},
	{name: "decisions", run: (*bench).decisions},
	{name: "large", withEarlier: true, run: (*bench).large},
	{name: "pending", run: (*bench).pending},
	{name: "watchers", run: (*bench).watchers},
	{name: "simulate", run: (*bench).simulate},
	{name: "heartbeats", withEarlier: true, run: (*bench).heartbeats},
	{name: "many-agents", run: (*bench).manyAgents},
	{name: "failover", withEarlier: true, run: (*bench).failover},
	{name: "apply", withEarlier: true, run: (*bench).apply},
	{name: "get", withEarlier: true, run: (*bench).get},
	{name: "shapes", run: (*bench).shapes},
	{name: "soak", run: (*bench).soak},
}, sharingParts(), stallParts(), taskParts(), agentParts(), []part{growthPart()})

type options struct {
	parts []part
	// match chooses among the shapes of parts.
	match *regexp.Regexp
	// peerDir holds the peers' programs. It is empty if schedd runs alone.
	peerDir string
	alone   bool
	// earlier is the build that today's is set against. Its dir is empty if there is none.
	earlier build
	// nomad is the absolute path of that program, or empty.
	nomad                        string
	scale                        float64
	rounds                       int
	roundTime                    time.Duration
	kubeTime, soakTime, idleTime time.Duration
}

// A bench is one run of the command.
type bench struct {
	options
	report
	dir string
	log *log.Logger
	// kubeDecision is kube-scheduler's algorithm time with no rules, in seconds, or 0.
	kubeDecision float64
}

func main() {
	runTrialIfAsked()
	runCrowdIfAsked()
	// The callers share the cores with what they measure.
	debug.SetGCPercent(400)
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (o options, err error) {
	var names, shapes []string
	for _, p := range parts {
		names, shapes = append(names, p.name), append(shapes, p.shapes...)
	}
	names = slices.Compact(names)
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	rows := flags.String("rows", strings.Join(names, ","), "which `rows` to measure")
	match := flags.String("match", "", "measure only those of the sharing, stalls, tasks, agent and growth rows whose names match this `regexp`: "+strings.Join(shapes, ", "))
	flags.StringVar(&o.peerDir, "peers", "", "`directory` that holds etcd, kube-apiserver and kube-scheduler")
	flags.StringVar(&o.nomad, "nomad", "", "the nomad `program`, to set the agent's starts against (default: none)")
	flags.BoolVar(&o.alone, "alone", false, "measure schedd without its peers, and without the last release")
	o.earlier.name = "the earlier build"
	flags.StringVar(&o.earlier.dir, "earlier", "", "`directory` that holds a schedd and a schedctl to measure in place of the last release, even with -alone")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the numbers of nodes and pods on real processes")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to repeat a measurement; the median counts")
	flags.DurationVar(&o.roundTime, "round-time", 2*time.Second, "length of one round of steady load")
	flags.DurationVar(&o.kubeTime, "kube-time", 0, "stop kube-scheduler after this long on each workload, which flatters it (default: never)")
	flags.DurationVar(&o.soakTime, "soak-time", 10*time.Minute, "length of the soak")
	flags.DurationVar(&o.idleTime, "idle-time", 5*time.Minute, "how long to watch an agent's idle tasks; Go collects garbage every two minutes")
	_ = flags.Parse(args) // exits on an error
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; choose rows with -rows", flags.Arg(0))
	case !(o.scale > 0 && o.scale <= 10):
		return o, errors.New("-scale must be above 0 and at most 10")
	case o.rounds < 1 || o.roundTime <= 0 || o.soakTime <= 0 || o.idleTime <= 0 || o.kubeTime < 0:
		return o, errors.New("-rounds and the times must be positive")
	case o.alone && o.peerDir != "":
		return o, errors.New("give -peers or -alone, not both")
	case o.alone && o.nomad != "":
		return o, errors.New("give -nomad or -alone, not both")
	}
	chosen := strings.Split(*rows, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("-rows: there is no %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	o.parts = slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !slices.Contains(chosen, p.name) })
	if o.match, err = regexp.Compile(*match); err != nil {
		return o, fmt.Errorf("-match: %w", err)
	}
	if *match != "" {
		o.parts = slices.DeleteFunc(o.parts, func(p part) bool { return !slices.ContainsFunc(p.shapes, o.match.MatchString) })
	}
	if len(o.parts) == 0 {
		return o, fmt.Errorf("-match: %q matches none of the chosen rows; sharing, stalls, tasks, agent and growth have %s", *match, strings.Join(shapes, ", "))
	}
	if o.alone {
		return o, nil
	}
	return o, errors.Join(o.findPeers(), o.findNomad())
}

func (o *options) findNomad() (err error) {
	if o.nomad == "" {
		return nil
	}
	if o.nomad, err = exec.LookPath(o.nomad); err != nil {
		return fmt.Errorf("-nomad: %w. To get it:\n\n  micromamba create -y -p ~/schedd-nomad -c conda-forge nomad=1.11.3", err)
	}
	o.nomad, err = filepath.Abs(o.nomad)
	return err
}

func (o *options) findPeers() error {
	for _, p := range o.parts {
		for _, program := range p.peers {
			if _, err := exec.LookPath(o.peerDir + "/" + program); o.peerDir == "" || err != nil {
				return fmt.Errorf(`the %s rows need %s in the directory that -peers names. To get the peers:

  micromamba create -y -p ~/schedd-peers -c conda-forge kubernetes-server=1.34.3 etcd
  go run ./integration/bench -peers ~/schedd-peers/bin

To measure schedd without them, add -alone`, p.name, program)
			}
		}
	}
	return nil
}

// run goes on after a part fails, so that one fault does not cost the whole table.
func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	dir, err := os.MkdirTemp("", "schedd-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	b := &bench{options: o, dir: dir, log: log.New(stderr, "", log.Ltime)}
	b.log.Print("building")
	if err := b.build(ctx, "cmd/schedd", "cmd/schedctl", "integration/kube/rig"); err != nil {
		return err
	}
	if err := b.buildRelease(); err != nil {
		return err
	}
	b.notef("Measured on %s.", machine())
	if o.scale != 1 {
		b.notef("Sizes on real processes are %g times those that the targets are set for.", o.scale)
	}
	var failures []error
	for _, p := range o.parts {
		start, rows := time.Now(), len(b.rows)
		b.log.Printf("%s: started", p)
		if err := p.run(b, ctx); err != nil {
			// What it measured may rest on a wrong placement.
			b.rows = append(b.rows[:rows], row{measure: p.String(), verdict: "**failed**"})
			failures = append(failures, fmt.Errorf("%s: %w", p, err))
			b.log.Printf("%s: %v", p, err)
		}
		for _, r := range b.rows[rows:] {
			b.log.Print(r)
		}
		b.log.Printf("%s: took %v", p, time.Since(start).Round(time.Second))
		if ctx.Err() != nil {
			break
		}
	}
	b.print(stdout)
	return errors.Join(failures...)
}

// build puts programs in b.dir. Unlike "go build", "go run" keeps what it links in the
// build cache, and with -exec it hands that to cp.
func (b *bench) build(ctx context.Context, packages ...string) error {
	for _, pkg := range packages {
		if _, err := output(ctx, "go", "run", "-buildvcs=false", "-exec=cp", module+"/"+pkg, b.program(filepath.Base(pkg))); err != nil {
			return err
		}
	}
	return nil
}

// program returns the path of one that run has built.
func (b *bench) program(name string) string { return filepath.Join(b.dir, name) }

// scaled applies -scale, and keeps at least one app's worth.
func (b *bench) scaled(n int) int { return max(1, int(float64(n)*b.scale)/appSize) * appSize }

// allRounds is the length of a measurement that is not split into rounds.
func (b *bench) allRounds() time.Duration { return time.Duration(b.rounds) * b.roundTime }
