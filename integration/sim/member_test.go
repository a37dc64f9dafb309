//go:build linux

package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

// restartPause is how long the supervisor waits after a member has exited.
const restartPause = time.Second

// A member is a machine that runs schedd under a supervisor. Its methods are for the
// test's goroutine.
type member struct {
	cluster       *cluster
	name, address string
	config        server.Config
	drive         *drive
	// decisions are called as the member begins a batch, with a context that ends with it.
	decisions hooks[func(context.Context)]
	conn      *grpc.ClientConn

	process *process // nil unless it has been started
	copies  int
	// powerOn ends a power cut, and is nil if there is none.
	powerOn func()
	// exits counts the times that it has ended by itself.
	exits atomic.Int64
}

// A process is a member from start until it is stopped or killed.
type process struct {
	host *host
	// alive ends when it is killed, and running also when it is asked to stop.
	alive, running context.Context
	kill, stop     context.CancelFunc
	done           chan struct{}
}

// start does nothing to a member that runs, and does not wait.
func (m *member) start() {
	if m.powerOn != nil {
		m.powerOn()
		m.powerOn = nil
	}
	if m.process != nil {
		return
	}
	p := &process{host: &host{network: m.cluster.network, name: m.name}, done: make(chan struct{})}
	p.alive, p.kill = context.WithCancel(context.Background())
	p.running, p.stop = context.WithCancel(p.alive)
	m.process = p
	config := m.config
	config.Logger = m.cluster.log.of(p.alive, m.name)
	m.cluster.processes.Go(func() {
		defer close(p.done)
		m.supervise(p, config)
		if p.alive.Err() != nil {
			_ = os.RemoveAll(config.DataDir) // the member has gone on with a copy
		}
	})
}

func (m *member) supervise(p *process, config server.Config) {
	ctx := machine.With(p.running, machine.Machine{
		Listen: p.host.listen, Dial: p.host.dial, Disk: mount{m.drive, p.alive},
		Decide: func() {
			for _, decide := range m.decisions.all() {
				decide(p.alive)
			}
		},
	})
	for {
		s, err := server.Start(ctx, config)
		if err == nil {
			select {
			case <-s.Done():
			case <-ctx.Done():
			}
			err = s.Close()
		}
		if p.alive.Err() != nil || errors.Is(err, server.ErrNotMember) {
			return
		}
		if ctx.Err() == nil {
			m.exits.Add(1)
			config.Logger.Log(ctx, slog.LevelWarn, "exited", "error", err)
		}
		if err != nil && !excused(err) && !errors.Is(err, context.Canceled) {
			m.cluster.fail(fmt.Errorf("member %s exited: %w", m.name, err))
		}
		if !wait.Sleep(ctx, restartPause) {
			return
		}
	}
}

// excused reports whether a member may exit with an error: one of the drive's making,
// or that it found no cluster to join.
func excused(err error) bool {
	return errors.Is(err, disk.ErrSync) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC) ||
		strings.Contains(err.Error(), "no leader answered")
}

// stop is SIGTERM, and then SIGKILL if the member does not go in time.
func (m *member) stop() {
	if m.process == nil {
		return
	}
	m.process.stop()
	select {
	case <-m.process.done:
		m.process = nil
	case <-time.After(30 * time.Second):
		m.kill()
	}
}

// kill is SIGKILL. Goroutines cannot be killed, so they are cut off from the network
// and the drive and left to end, while the member goes on with a copy of its files.
func (m *member) kill() {
	p := m.process
	if p == nil {
		return
	}
	synctest.Wait()
	m.copies++
	old := m.config.DataDir
	m.config.DataDir, m.process = filepath.Join(m.cluster.dir, fmt.Sprint(m.name, "-", m.copies)), nil
	m.cluster.must(copyDir(m.config.DataDir, old))
	p.host.kill()
	p.kill()
}

// cutPower also loses what was not synced, and leaves the others with no answer at all.
func (m *member) cutPower() {
	if m.powerOn == nil {
		m.powerOn = m.cluster.network.cut(link{m.name, anyone}, link{anyone, m.name})
	}
	m.kill()
	m.cluster.must(m.drive.losePower(m.config.DataDir))
}

// pause is as near to SIGSTOP as goroutines allow: the member's timers go on, but
// nothing that it does reaches the network or the drive.
func (m *member) pause() (resume func()) {
	paused, end := context.WithCancel(context.Background())
	mend := m.cluster.network.cut(link{m.name, anyone}, link{anyone, m.name})
	remove := m.drive.faults.add(func(s step) error {
		select {
		case <-paused.Done():
		case <-s.ctx.Done():
		}
		return nil
	})
	return func() {
		remove()
		end()
		mend()
	}
}

// status returns the member's own view.
func (m *member) status() (*v1.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	return v1.NewClusterServiceClient(m.conn).Status(ctx, &v1.StatusRequest{Local: true})
}
