//go:build linux

package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/integration/workload"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	"github.com/schedd-project/schedd/server"
)

var (
	faultCount = flag.Int("faults", 1800, "inflict at least this many faults")
	onlyKinds  = flag.String("kinds", "", "the kinds of fault to inflict, with commas between; by default all")
	seed       = flag.Uint64("seed", 1, "chooses the faults and the calls, but cannot fix the order in which goroutines run")
)

const (
	// faultsPerRun is how many one cluster goes through. Each run has its own few kinds
	// of fault, so that a combination that is rare overall is common in some.
	faultsPerRun = 50
	reducedRuns  = 2
)

func TestMain(m *testing.M) {
	testrun.CollectLess()
	testrun.OneThreadIfRace()
	m.Run()
}

func TestFaults(t *testing.T) {
	runs := testrun.Size((*faultCount+faultsPerRun-1)/faultsPerRun, reducedRuns)
	var (
		total   = totals{faults: map[string]int{}, load: workload.Tally{}}
		next    atomic.Int64
		workers sync.WaitGroup
		began   = time.Now()
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for run := next.Add(1); run <= int64(runs) && !t.Failed(); run = next.Add(1) {
				t.Run(fmt.Sprint("run-", run), func(t *testing.T) { runFaults(t, uint64(run), &total) })
			}
		})
	}
	workers.Wait()
	if t.Failed() {
		t.Fatalf("a run has failed, after %d faults in %v", total.count(), time.Since(began).Round(time.Second))
	}
	t.Logf("seed %d: %d faults in %d runs, %v of simulated time in %v", *seed, total.count(), total.runs, total.simulated.Round(time.Minute), time.Since(began).Round(time.Second))
	t.Logf("faults: %s", total.byKind())
	t.Logf("load: %v", total.load)
	t.Logf("%d leaders elected, %d snapshots sent, %d states rebuilt, %d logs in doubt; the slowest recovery took %v",
		total.elections, total.snapshots, total.rebuilds, total.doubts, total.slowestRecovery.Round(100*time.Millisecond))
	if total.runs <= len(allKinds)/2 || *onlyKinds != "" {
		return
	}
	if missing := total.load.Missing(); len(missing) > 0 || len(total.faults) < len(allKinds)+len(backgroundFaults) || min(total.snapshots, total.rebuilds, total.doubts) == 0 {
		t.Error("a count is 0, so the runs did not test what they should")
	}
}

// A run is one cluster under load, and the faults that it has had.
type run struct {
	*cluster
	load            *workload.Workload
	kinds           []fault
	inflicted       map[string]int
	slowestRecovery time.Duration
	// damaged says that a journal has been damaged since the last recovery. Two could
	// be both copies of an entry, which no cluster survives.
	damaged bool
	// backgroundCalls are the calls that faults make, and wait for only at the next recovery.
	backgroundCalls, removal sync.WaitGroup
	operating                atomic.Bool
	// changingMembers says that one has joined since the last recovery, or is leaving.
	changingMembers bool
	leaving         *member
}

func runFaults(t *testing.T, number uint64, total *totals) {
	var load *workload.Workload
	var dir string
	defer func() { keepHistory(t, load, dir) }()
	rng := newRNG(*seed, number)
	// Frequent snapshots test their own code, and rescue a member whose log is stuck.
	simulate(t, rng, pick[uint64](rng, 16, 64, server.DefaultSnapshotEntries), func(c *cluster) {
		dir, load = c.dir, workload.New(c.t, workload.Options{Seed: c.rng.Uint64(), ThinkTime: 400 * time.Millisecond})
		r := &run{cluster: c, load: load, kinds: chooseKinds(c.rng, int(number)), inflicted: map[string]int{}}
		defer func() { total.add(r) }()
		r.noteMembers()
		c.startAll()
		c.must(load.Prepare(r.deadline()))
		stop := load.Start()
		c.t.Cleanup(r.backgroundCalls.Wait)
		c.t.Cleanup(r.removal.Wait)
		defer stop()

		for sum(r.inflicted) < faultsPerRun && !c.failed() {
			r.episode()
			r.recover()
		}
		stop()
		// In memory first, since a restart could hide a difference there.
		c.must(load.ReadEverything(r.deadline()))
		r.awaitAgreement()
		for _, m := range c.members {
			m.cutPower()
		}
		c.startAll()
		c.must(load.ReadEverything(r.deadline()))
		r.checkFilesAgree()
	})
	// Outside the bubble, where the checker's timeout can pass.
	if err := load.Check(time.Minute); err != nil {
		t.Error(err)
	}
}

func keepHistory(t *testing.T, load *workload.Workload, dir string) {
	if t.Failed() {
		file, err := os.Create(filepath.Join(dir, "history"))
		if err := errors.Join(err, load.WriteHistory(file), file.Close()); err != nil {
			t.Error(err)
		}
	}
}

// deadline is for what waits out faults.
func (r *run) deadline() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*patience)
	r.t.Cleanup(cancel)
	return ctx
}

// noteMembers spreads the callers over the present members.
func (r *run) noteMembers() {
	var plain []grpc.ClientConnInterface
	for _, m := range r.members {
		plain = append(plain, m.conn)
	}
	old := r.reconnect()
	r.load.SetMembers(r.client, plain)
	_ = old.Close()
}

// recover checks that the cluster recovers once no fault stands.
func (r *run) recover() {
	r.log.printf("no fault stands")
	began := time.Now()
	r.settleMembers()
	r.awaitRecovery()
	r.slowestRecovery = max(r.slowestRecovery, time.Since(began))
	r.backgroundCalls.Wait()
	if r.changingMembers {
		r.noteMembers()
	}
	goal := r.load.Changes() + 1
	r.eventually("callers to make progress", func() error {
		if r.load.Changes() < goal {
			return errors.New("nothing has changed")
		}
		return nil
	})
	r.damaged, r.changingMembers = false, false
}

// awaitAgreement waits until each member has found that all have its digest.
func (r *run) awaitAgreement() {
	r.awaitRecovery()
	since := time.Now()
	for _, m := range r.members {
		r.eventually("member "+m.name+" to agree with all", func() error {
			view, err := m.status()
			if a := view.GetAgreement(); err == nil && (len(a.GetMembers()) < len(r.members) || a.GetTime().AsTime().Before(since)) {
				return fmt.Errorf("its last agreement is %v", a)
			}
			return err
		})
	}
}

func (r *run) checkFilesAgree() {
	r.awaitAgreement()
	leader := r.awaitLeader(r.members...)
	var paths []string
	for _, m := range append(r.others(leader), leader) {
		m.stop()
		paths = append(paths, filepath.Join(m.config.DataDir, stateFile))
	}
	r.must(workload.CompareStateFiles(paths...))
}

// totals are the figures of all runs.
type totals struct {
	mu                                           sync.Mutex
	faults                                       map[string]int
	load                                         workload.Tally
	runs, elections, snapshots, rebuilds, doubts int
	simulated, slowestRecovery                   time.Duration
}

func (t *totals) add(r *run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for kind, n := range r.inflicted {
		t.faults[kind] += n
	}
	for kind, n := range r.load.Tally() {
		t.load[kind] += n
	}
	t.runs++
	t.elections += r.log.count("raft: election won")
	t.snapshots += r.log.count("raft: Installed remote snapshot")
	t.rebuilds += r.log.count("the state can be trusted again") + r.log.count("rebuilding the state file from snapshot and log")
	t.doubts += r.log.count("the log is no longer in doubt")
	t.simulated += time.Since(r.log.began)
	t.slowestRecovery = max(t.slowestRecovery, r.slowestRecovery)
}

func (t *totals) count() int { return sum(t.faults) }

func (t *totals) byKind() string {
	var kinds []string
	for _, name := range slices.Sorted(maps.Keys(t.faults)) {
		kinds = append(kinds, fmt.Sprint(name, " ", t.faults[name]))
	}
	return strings.Join(kinds, ", ")
}

func sum(counts map[string]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
