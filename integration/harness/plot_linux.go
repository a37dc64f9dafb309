package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/agent/cgroup"
	"github.com/schedd-project/schedd/internal/agent/supervisor"
	"github.com/schedd-project/schedd/internal/proc"
	"github.com/schedd-project/schedd/internal/testing/testrun"
)

// A plot is a directory and a cgroup, by which all that an agent leaves can be found and removed.
// Tasks are made to outlive whoever started them, so dying with the parent is no help.
type plot struct {
	dir    string
	cgroup cgroup.Group // empty if none can be made
}

// field is the plot that has all others of this process. A second process, the sweeper, clears it
// when this one has ended, in whatever way.
var field struct {
	plot
	once    sync.Once
	err     error
	sweeper *exec.Cmd
	alive   io.Closer // the sweeper's standard input
}

// sweeperName is the first argument with which a test binary is the sweeper.
const sweeperName = "harness-sweeper"

func theField(tb testing.TB) plot {
	tb.Helper()
	testrun.SkipIfShort(tb)
	if field.once.Do(func() { field.err = makeField() }); field.err != nil {
		tb.Fatalf("make a place for agents: %v", field.err)
	}
	return field.plot
}

func makeField() (err error) {
	if binDir == "" {
		return errors.New("call harness.Main from TestMain")
	}
	if field.dir, err = os.MkdirTemp("", "schedd-agents-"); err != nil {
		return err
	}
	// The kernel gives working directories without links.
	if field.dir, err = filepath.EvalSymlinks(field.dir); err != nil {
		return err
	}
	field.cgroup = usableCgroup(filepath.Base(field.dir))
	field.sweeper = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{sweeperName, field.dir, string(field.cgroup)}, Env: environment(),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the terminal's interrupt
	}
	if field.alive, err = field.sweeper.StdinPipe(); err != nil {
		return err
	}
	return errors.Join(field.sweeper.Start(), os.Chmod(field.dir, 0o755))
}

// usableCgroup makes a cgroup in which processes can be started, or returns none.
func usableCgroup(name string) cgroup.Group {
	parent, err := cgroup.Parent()
	group := parent.Child(name)
	if err != nil || group.Make() != nil {
		return ""
	}
	trial := &exec.Cmd{Path: "/bin/sh", Args: []string{"sh", "-c", ":"}, SysProcAttr: &syscall.SysProcAttr{}}
	if entered, err := group.Enter(trial.SysProcAttr); err == nil {
		defer entered()
		if trial.Run() == nil {
			return group
		}
	}
	_ = group.Remove() // it was just made, and is empty
	return ""
}

func sweepIfAsked() {
	if os.Args[0] != sweeperName {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = plot{os.Args[1], cgroup.Group(os.Args[2])}.clear() // nobody is left to tell
	os.Exit(0)
}

func dismissSweeper() {
	if field.alive != nil {
		_, _ = field.alive.Close(), field.sweeper.Wait()
	}
}

// newPlot returns one that is cleared when the test ends. Any user can enter it.
func newPlot(tb testing.TB) plot {
	tb.Helper()
	within := theField(tb)
	dir, err := os.MkdirTemp(within.dir, "")
	if err != nil {
		tb.Fatal(err)
	}
	p := plot{dir, within.cgroup.Child(filepath.Base(dir))}
	tb.Cleanup(func() {
		if err := p.clear(); err != nil {
			tb.Errorf("clean up after an agent: %v", err)
		}
	})
	if err := errors.Join(os.Chmod(dir, 0o755), p.cgroup.Make()); err != nil {
		tb.Fatal(err)
	}
	return p
}

func (p plot) dataDir() string { return filepath.Join(p.dir, "data") }

func (p plot) supervisors() []int {
	return processes(func(dir string) bool {
		if cwd, _ := os.Readlink(dir + "/cwd"); !strings.HasPrefix(cwd, p.dir+"/") {
			return false
		}
		args, _ := os.ReadFile(dir + "/cmdline")
		return strings.HasPrefix(string(args), supervisor.Name+"\x00")
	})
}

// taskProcesses goes by the home that an agent gives each task, which works without cgroups too.
func (p plot) taskProcesses() []int {
	return processes(func(dir string) bool {
		environ, _ := os.ReadFile(dir + "/environ")
		variables := "\x00" + string(environ)
		return strings.Contains(variables, "\x00SCHEDD_TASK=") && strings.Contains(variables, "\x00HOME="+p.dir+"/")
	})
}

// processes returns those whose directory in /proc matches.
func processes(match func(dir string) bool) (ids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if id, err := strconv.Atoi(e.Name()); err == nil && match("/proc/"+e.Name()) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// kill takes the supervisors first, so that none sees its task end.
func (p plot) kill() error {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if proc.Signal(p.supervisors, syscall.SIGKILL) {
			continue
		}
		if p.cgroup.Kill(); !proc.Signal(p.taskProcesses, syscall.SIGKILL) && !p.cgroup.Populated() {
			return nil
		}
	}
	return fmt.Errorf("the processes %v outlive SIGKILL", append(p.supervisors(), p.taskProcesses()...))
}

func (p plot) clear() error {
	err := p.kill()
	disks, _ := filepath.Glob(plot{dir: filepath.Join(p.dir, "*")}.dataDir())
	for _, disk := range append(disks, p.dataDir()) {
		_ = syscall.Unmount(disk, syscall.MNT_DETACH) // few are mounted
	}
	return errors.Join(err, p.cgroup.Remove(), os.RemoveAll(p.dir))
}
