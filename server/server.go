// Package server runs one member of a schedd cluster.
//
// A member serves gRPC and Raft on one port, and may serve JSON over HTTP on another. It takes any call, and forwards it
// to the leader unless it leads itself or the call is a stale read, a watch or for
// history. An answer is durable on a majority and linearizable; docs/internals/write-path.md says why.
//
// A failed write says what is known. NO_LEADER and OVERLOADED mean that it was
// not run and never will be. OUTCOME_UNKNOWN means that it may have been.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/grpcapi"
	"github.com/schedd-project/schedd/server/internal/health"
	"github.com/schedd-project/schedd/server/internal/history"
	"github.com/schedd-project/schedd/server/internal/httpapi"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/sequencer"
	"github.com/schedd-project/schedd/server/internal/services"
	"github.com/schedd-project/schedd/server/internal/telemetry"
	"github.com/schedd-project/schedd/server/internal/watch"
)

// drainTimeout is how long a stopping member works on the calls that it has.
const drainTimeout = 3 * time.Second

// ErrNotMember is what Close returns after a member has stopped by itself because
// its cluster no longer takes it. Starting it again will not help.
var ErrNotMember = identity.ErrNotMember

// A Server is a running member.
type Server struct {
	// Each part is a package under server/internal, and wiring.go connects them.

	cfg      Config // with defaults
	metrics  *telemetry.Metrics
	warnings *telemetry.Warnings
	raftLog  *consensus.Logger

	// These are set by open.
	sockets sockets
	tls     *listener.TLS
	port    *listener.Port
	dir     *datadir.Dir
	cache   *watch.Cache
	history *history.Recorder
	node    *consensus.Node

	// These are set by assemble.
	sequencer *sequencer.Sequencer
	health    health.Checker
	pool      *peers.Pool
	services  services.Parts
	admission *admission.Controller
	grpc      *grpcapi.Server
	json      *httpapi.Server

	running   context.Context // ends when the member stops taking work
	beginStop context.CancelFunc
	done      chan struct{}
	err       error // set before done is closed
}

// Start opens the member's files, creating them on a first start, and begins to
// serve. It does not wait for a leader, since calls do that, except to join.
// ctx can cut that wait short, and has no effect on a member that has started.
func Start(ctx context.Context, cfg Config) (*Server, error) { return start(ctx, cfg, tuning{}) }

func start(ctx context.Context, cfg Config, t tuning) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	t.featureLevel = cmp.Or(t.featureLevel, raftfsm.FeatureLevel)
	s := &Server{cfg: cfg.withDefaults(), metrics: telemetry.NewMetrics(), done: make(chan struct{})}
	s.warnings, s.raftLog = &telemetry.Warnings{Log: s.cfg.Logger}, consensus.NewLogger(s.cfg.Logger)
	if cfg.TLS.enabled() {
		host, _, _ := net.SplitHostPort(cmp.Or(s.cfg.Advertise, s.cfg.Listen)) // both are valid
		source, err := certs.OpenMember(cfg.TLS.paths(), cfg.Name, host)       // with no name given, it may have any
		if err != nil {
			return nil, err
		}
		s.tls = &listener.TLS{Source: source}
	}
	if err := s.open(ctx, t); err != nil {
		return nil, err
	}
	s.running, s.beginStop = context.WithCancel(context.Background())
	s.assemble(machine.From(ctx), t)
	s.logStart()
	go s.run()
	return s, nil
}

func (s *Server) logStart() {
	log := s.cfg.Logger
	log.Info("listening", "address", s.Addr(), "name", s.cfg.Name, "members", len(s.node.Members()),
		"cluster", s.dir.ClusterID(), "revision", s.dir.FSM.Position().Revision, "data", s.cfg.DataDir, "tls", s.cfg.TLS.enabled())
	if address := s.APIAddr(); address != "" {
		log.Info("serving JSON over HTTP", "address", address, "tls", s.cfg.TLS.enabled())
	}
	_, listening, _ := net.SplitHostPort(s.Addr())
	if _, advertising, _ := net.SplitHostPort(s.cfg.Advertise); advertising != listening {
		log.Warn("others will connect to another port than this member's; something must forward it", "advertised", s.cfg.Advertise)
	}
	if s.sockets.connections < s.cfg.MaxConnections {
		log.Warn("the limit on open files allows fewer connections than --max-connections; raise it (ulimit -Hn, or LimitNOFILE in systemd) or lower the flag",
			"connections", s.sockets.connections, "files", s.sockets.files, "needed", s.cfg.filesNeeded())
	}
	if s.cfg.Insecure && !s.cfg.TLS.enabled() {
		log.Warn("connections are neither encrypted nor authenticated")
	}
}

// run owns the member's goroutines, and stops them in order.
func (s *Server) run() {
	defer close(s.done)
	var sequencing, background sync.WaitGroup
	deciding, stopDeciding := context.WithCancel(context.Background())
	defer stopDeciding()
	monitoring, stopMonitoring := context.WithCancel(context.Background())
	sequencing.Go(func() { s.sequencer.Run(deciding) })
	// A new leader may have waiting pods to place, with no caller to prompt it.
	background.Go(func() { s.node.TrackLeader(monitoring, s.running, s.sequencer.Wake) })
	background.Go(func() { s.health.Monitor(monitoring, s.cfg.Logger, s.grpc.SetServing) })
	background.Go(func() { s.node.CompactLog(monitoring) })
	background.Go(func() { s.port.Serve(listener.Checks{Raft: s.node.Accept, Caller: s.admit}) })
	if s.port.HTTP != nil {
		background.Go(func() { s.services.Monitor.Serve(monitoring, s.port.HTTP, s.cfg.HTTPTLS) })
	}
	background.Go(func() { s.tls.Monitor(monitoring, s.cfg.Logger, s.warnings) })
	background.Go(func() { s.services.Monitor.LogAlarms(monitoring) })
	background.Go(func() { s.sequencer.LogStuckWork(monitoring) })
	background.Go(func() { s.services.Membership.ProbePeers(monitoring) })
	background.Go(func() { s.services.Membership.Reconcile(monitoring) })
	unrepairable := make(chan error, 1)
	background.Go(func() { unrepairable <- s.services.Repairer.Run(monitoring) })
	background.Go(func() { s.services.Repairer.Scrub(monitoring) })
	background.Go(func() { s.grpc.Serve(s.port.GRPC()) })
	if port := s.port.API(); port != nil {
		background.Go(func() { s.json.Serve(port) })
	}

	var cause error
	select {
	case <-s.running.Done():
	case <-s.dir.FSM.Halted():
	case cause = <-s.dir.Roster.Expelled():
	case cause = <-unrepairable:
	case <-s.dir.Log.Failed():
		stopDeciding() // nothing more will commit here
	}
	s.beginStop()
	s.grpc.StopServing()
	s.sequencer.Drain()
	abort := time.AfterFunc(drainTimeout, stopDeciding)
	sequencing.Wait()
	abort.Stop()
	s.node.HandOver(s.sequencer)
	s.stopCalls()

	stopMonitoring()
	err := errors.Join(s.pool.Close(), s.port.Close(), s.node.Stop())
	background.Wait()
	s.history.Close()
	s.err = errors.Join(cause, s.dir.FSM.Err(), afterFailedSync(s.dir.Log.Err()), err, s.dir.Close())
}

// admit is listener.Checks.Caller.
func (s *Server) admit(conn net.Conn, peer *access.Identity) (net.Conn, error) {
	admitted, err := s.admission.Connect(conn, peer)
	if err != nil {
		return nil, err
	}
	return admitted, nil
}

// stopCalls returns when no handler is running.
func (s *Server) stopCalls() {
	s.admission.EndStreams()
	var stopping sync.WaitGroup
	stopping.Go(s.grpc.Stop)
	stopping.Go(s.json.Stop)
	stopping.Wait()
}

func afterFailedSync(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; the log cannot be trusted until it has been read again, so check the disk and start the member again", err)
}

// Addr returns the HOST:PORT that the member listens on.
func (s *Server) Addr() string { return s.port.Addr() }

// APIAddr returns the HOST:PORT that serves JSON over HTTP, or "" if none does.
func (s *Server) APIAddr() string {
	if s.port.API() == nil {
		return ""
	}
	return s.port.API().Addr().String()
}

// HTTPAddr returns the HOST:PORT of the metrics and health checks, or "" if there are none.
func (s *Server) HTTPAddr() string {
	if s.port.HTTP == nil {
		return ""
	}
	return s.port.HTTP.Addr().String()
}

// Done is closed when the member has stopped: after Close, or on its own after
// a committed entry that it cannot apply, after a failed sync of its log, or once it
// is no longer a member. Close then returns the cause.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops taking calls, answers those it has, hands leadership over, and
// closes the files. It may be called more than once.
func (s *Server) Close() error {
	s.beginStop()
	<-s.done
	return s.err
}
