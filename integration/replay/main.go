// Command replay plays a log of batch jobs through the scheduling engine on a virtual clock,
// once for each policy, and prints how much of the machine was used and how long jobs waited.
// The log is in the Standard Workload Format, or is made up from a seed. The same arguments
// give the same figures. docs/internals/benchmark.md explains the method.
//
// It exits with 1 if the log cannot be read or a schedule is wrong.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const maxSyntheticJobs = 10_000_000

type options struct {
	// Either log or shape is set.
	log   string
	shape shape
	seed  uint64
	jobs  int
	load  float64

	nodes, machines string
	fraction        float64
	policies        []policy
	large           int
}

func main() {
	// A replay makes much garbage and keeps little.
	debug.SetGCPercent(800)
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(2)
	}
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (o options, err error) {
	var shapeNames, policyNames []string
	for _, s := range shapes {
		shapeNames = append(shapeNames, s.name)
	}
	for _, p := range policies {
		policyNames = append(policyNames, p.name)
	}
	flags := flag.NewFlagSet("replay", flag.ExitOnError)
	flags.StringVar(&o.log, "log", "", "a `file` in the Standard Workload Format, plain or gzipped")
	shape := flags.String("synthetic", "", "make up a log of this `shape`: "+strings.Join(shapeNames, ", "))
	flags.Uint64Var(&o.seed, "seed", 1, "chooses the made-up log")
	flags.IntVar(&o.jobs, "jobs", 10_000, "how many jobs to make up")
	flags.Float64Var(&o.load, "load", 0.8, "the share of the machine's time that made-up jobs ask for")
	flags.StringVar(&o.nodes, "nodes", "", "the machine, as a `list` of NODESxCPUS such as 12x80,29x12 (default: the shape's own)")
	flags.StringVar(&o.machines, "machines", "", "the machine, as a `file` whose lines are id, name, nodes and CPUs a node")
	flags.Float64Var(&o.fraction, "fraction", 1, "multiplies the number of nodes of each kind")
	chosen := flags.String("policies", strings.Join(policyNames, ","), "which `policies` to play; ratios are to the first")
	flags.IntVar(&o.large, "large", 64, "a job with this many `CPUs` or more is large")
	_ = flags.Parse(args) // exits on an error
	switch at := slices.Index(shapeNames, *shape); {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; name a log with -log", flags.Arg(0))
	case (o.log == "") == (*shape == ""):
		return o, errors.New("give either -log or -synthetic")
	case *shape != "" && at < 0:
		return o, fmt.Errorf("-synthetic: there is no %q; choose from %s", *shape, strings.Join(shapeNames, ", "))
	case o.nodes != "" && o.machines != "", o.log != "" && o.nodes+o.machines == "":
		return o, errors.New("give the machine with either -nodes or -machines")
	case !(o.fraction > 0 && o.fraction <= 100) || !(o.load >= 0.01 && o.load <= 100):
		return o, errors.New("-fraction must be above 0 and -load at least 0.01, and neither above 100")
	case o.jobs < 1 || o.jobs > maxSyntheticJobs:
		return o, fmt.Errorf("-jobs must be from 1 to %d", maxSyntheticJobs)
	case at >= 0:
		o.shape = shapes[at]
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		at := slices.Index(policyNames, name)
		if at < 0 {
			return o, fmt.Errorf("-policies: there is no %q; choose from %s", name, strings.Join(policyNames, ", "))
		}
		o.policies = append(o.policies, policies[at])
	}
	return o, nil
}

func (o options) machine() (m machine, err error) {
	if o.machines != "" {
		m, err = readMachine(o.machines, o.fraction)
	} else {
		m, err = parseMachine(cmp.Or(o.nodes, o.shape.nodes), o.fraction)
	}
	if err == nil && len(m) == 0 {
		err = errors.New("the machine has no node; list some, or raise -fraction")
	}
	// Of nodes that are equally loaded, the first is chosen. Small ones go first, or small jobs
	// would break up large nodes while small ones stood empty.
	slices.Sort(m)
	return m, err
}

func run(ctx context.Context, o options, stdout io.Writer) error {
	m, err := o.machine()
	if err != nil {
		return err
	}
	var jobs []job
	var neverRan int
	if o.log == "" {
		jobs = o.shape.generate(m, o.jobs, o.load, o.seed)
	} else if jobs, neverRan, err = readLog(o.log, m); err != nil {
		return err
	}
	ran := len(jobs)
	jobs = slices.DeleteFunc(jobs, func(j job) bool { return !m.fits(j) })
	leftOut := fmt.Sprintf("%d that never ran and %d that cannot fit are left out", neverRan, ran-len(jobs))
	if len(jobs) == 0 {
		return fmt.Errorf("there is no job to replay: %s", leftOut)
	}

	results := make([]figures, len(o.policies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range o.policies {
		group.Go(func() error {
			s, err := replay(ctx, m, jobs, p)
			if err == nil {
				err = s.verify(m, jobs)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			results[i] = s.measure(m, jobs, o.large)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	printTable(stdout, o.policies, results)
	fmt.Fprintf(stdout, "\n%d jobs over %.1f days, on %d nodes with %d CPUs; %s.\nEach ran once, and no node was overfull.\n",
		len(jobs), float64(jobs[len(jobs)-1].submit-jobs[0].submit)/day, len(m), m.cpus(), leftOut)
	return nil
}
