// Package server runs one member of a schedd cluster.
//
// A member serves gRPC and Raft on one port. It takes any call, and forwards it
// to the leader unless it leads itself or the call is a stale read or a watch. An
// answer is durable on a majority and linearizable; docs/write-path.md says why.
//
// A failed write says what is known. NO_LEADER and OVERLOADED mean that it was
// not run and never will be. OUTCOME_UNKNOWN means that it may have been.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/machine"
)

// drainTimeout is how long a stopping member works on the calls that it has.
const drainTimeout = 3 * time.Second

// A Server is a running member.
type Server struct {
	cfg        Config // with defaults
	port       *port
	data       *dataDir
	raft       *raft.Raft
	raftLogger *raftLogger
	transport  *transport
	leader     *leaderTracker
	preparer   engine.Preparer
	sequencer  *sequencer
	repairer   *repairer
	history    *history
	studies    *semaphore.Weighted // see answerHere
	peers      *peers
	grpc       *grpc.Server
	health     *health.Server
	budget     *budget
	metrics    *metrics
	*complaints

	changing chan struct{} // is full while the cluster itself is being changed
	backups  chan struct{} // has a value for each backup being saved or restored

	streaming  context.Context // ends when open streams must
	endStreams context.CancelFunc

	running   context.Context // ends when the member stops taking work
	beginStop context.CancelFunc
	done      chan struct{}
	err       error // set before done is closed
}

// Start opens the member's files, creating them on a first start, and begins to
// serve. It does not wait for a leader, since calls do that, except to join.
// ctx can cut that wait short, and has no effect on a member that has started.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg.withDefaults(), leader: newLeaderTracker(), done: make(chan struct{})}
	s.cfg.machine = machine.From(ctx)
	s.running, s.beginStop = context.WithCancel(context.Background())
	s.changing, s.backups = make(chan struct{}, 1), make(chan struct{}, maxBackups)
	s.budget, s.metrics, s.complaints = newBudget(s.cfg.allowance), newMetrics(), &complaints{log: s.cfg.Logger}
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	s.sequencer = newSequencer(s.raft, s.data, s.cfg, s.metrics)
	s.peers = newPeers(s.data.roster.cluster, s.cfg)
	s.repairer = &repairer{
		comparer: comparer{self: s.data.roster.self, peers: s.peers, recognizes: s.recognizes},
		cfg:      s.cfg, data: s.data, members: s.members, survey: s.survey, leader: s.leader,
		trusted: s.sequencer.wake, rebuilds: s.metrics.rebuilds, hopeless: make(chan error, 1),
	}
	s.streaming, s.endStreams = context.WithCancel(context.Background())
	s.studies = semaphore.NewWeighted(1)
	s.setUpGRPC()
	s.logStart()
	go s.run()
	return s, nil
}

func (s *Server) open(ctx context.Context) (err error) {
	if s.cfg.security, err = openSecurity(s.cfg); err != nil {
		return err
	}
	// The port comes before the files, so that failing to get it leaves none behind.
	if s.port, err = listen(s.cfg); err != nil {
		return err
	}
	if s.cfg.Advertise == "" {
		s.cfg.Advertise = s.Addr()
	}
	s.raftLogger = newRaftLogger(s.cfg.Logger)
	if s.data, err = openDataDir(ctx, s.cfg, s.raftLogger); err != nil {
		return errors.Join(err, s.port.close())
	}
	s.history = newHistory(s.cfg.watchLimits)
	s.data.fsm.Observe(s.history)
	s.data.resumeSuspicion()
	if err := s.startRaft(); err != nil {
		return errors.Join(err, s.data.close(), s.port.close())
	}
	return nil
}

func (s *Server) logStart() {
	log := s.cfg.Logger
	log.Info("listening", "address", s.Addr(), "name", s.cfg.Name, "members", len(s.members()),
		"cluster", s.data.clusterID(), "revision", s.data.fsm.Position().Revision, "data", s.cfg.DataDir, "tls", s.cfg.TLS.enabled())
	_, listening, _ := net.SplitHostPort(s.Addr())
	if _, advertising, _ := net.SplitHostPort(s.cfg.Advertise); advertising != listening {
		log.Warn("others will connect to another port than this member's; something must forward it", "advertised", s.cfg.Advertise)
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
	sequencing.Go(func() { s.sequencer.run(deciding) })
	background.Go(func() { s.trackLeader(monitoring) })
	background.Go(func() { s.monitorHealth(monitoring) })
	background.Go(func() { s.compactLog(monitoring) })
	background.Go(s.servePort)
	background.Go(func() { s.serveHTTP(monitoring) })
	background.Go(func() { s.monitorCertificates(monitoring) })
	background.Go(func() { s.logAlarms(monitoring) })
	background.Go(func() { s.keepInTouch(monitoring) })
	background.Go(func() { s.tendMembers(monitoring) })
	background.Go(func() { s.repairer.run(monitoring) })
	background.Go(func() { s.repairer.scrub(monitoring) })
	// A branch fails only by being closed, so Serve has nothing to report.
	background.Go(func() { _ = s.grpc.Serve(s.port.grpc) })

	var cause error
	select {
	case <-s.running.Done():
	case <-s.data.fsm.Halted():
	case cause = <-s.data.roster.expelled:
	case cause = <-s.repairer.hopeless:
	case <-s.data.log.Failed():
		stopDeciding() // nothing more will commit here
	}
	s.beginStop()
	s.health.Shutdown()
	s.sequencer.drain()
	abort := time.AfterFunc(drainTimeout, stopDeciding)
	sequencing.Wait()
	abort.Stop()
	s.handOver()
	s.stopGRPC()

	stopMonitoring()
	err := errors.Join(s.peers.close(), s.port.close(), s.stopRaft())
	background.Wait()
	s.err = errors.Join(cause, s.data.fsm.Err(), afterFailedSync(s.data.log.Err()), err, s.data.close())
}

func afterFailedSync(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; the log cannot be trusted until it has been read again, so check the disk and start the member again", err)
}

func (s *Server) stopping() bool { return s.running.Err() != nil }

// Addr returns the HOST:PORT that the member listens on.
func (s *Server) Addr() string { return s.port.listener.Addr().String() }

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
