package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/machine"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/backup"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/grpcapi"
	"github.com/schedd-project/schedd/server/internal/health"
	"github.com/schedd-project/schedd/server/internal/history"
	"github.com/schedd-project/schedd/server/internal/httpapi"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/logs"
	"github.com/schedd-project/schedd/server/internal/membership"
	"github.com/schedd-project/schedd/server/internal/monitor"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/repair"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/server/internal/sequencer"
	"github.com/schedd-project/schedd/server/internal/services"
	"github.com/schedd-project/schedd/server/internal/trust"
	"github.com/schedd-project/schedd/server/internal/watch"
)

// tuning has the settings that only tests change. Zero stands for each part's default.
type tuning struct {
	limits           admission.Limits
	spareBytes       int64
	snapshotBytes    int64
	queueLimit       sequencer.Load
	renewalInterval  time.Duration
	watchLimits      watch.Limits
	progressInterval time.Duration
	featureLevel     uint32
	joinPatience     time.Duration
	holding          func(sequencer.Request)
}

// open takes the port, opens the files and starts Raft, or does none of them.
func (s *Server) open(ctx context.Context, t tuning) (err error) {
	cfg, host := &s.cfg, machine.From(ctx)
	s.sockets = cfg.socketsWithin(host.OpenFiles)
	// The port comes before the files, so that failing to get it leaves none behind.
	s.port, err = listener.Listen(listener.Options{
		Address: cfg.Listen, APIAddress: cfg.APIListen, HTTPAddress: cfg.HTTPListen, HTTPTLS: cfg.HTTPTLS,
		Handshakes: s.sockets.handshakes, Machine: host, TLS: s.tls, Metrics: s.metrics, Warnings: s.warnings,
	})
	if err != nil {
		return err
	}
	cfg.Advertise = cmp.Or(cfg.Advertise, s.Addr())

	files := datadir.Options{
		Path: cfg.DataDir, Name: cfg.Name, Advertise: cfg.Advertise, Founders: cfg.Peers, FeatureLevel: t.featureLevel,
		SpareBytes: t.spareBytes, Disk: host.Disk, Log: cfg.Logger, RaftLog: s.raftLog,
	}
	if len(cfg.Join) > 0 {
		newcomer := membership.Newcomer{
			Name: cfg.Name, Advertise: cfg.Advertise, FeatureLevel: t.featureLevel, Through: cfg.Join, Patience: t.joinPatience,
			Dial: host.Dial, TLS: s.tls, Log: cfg.Logger,
		}
		files.Join = func() (*storagev1.Identity, error) { return newcomer.Join(ctx) }
	}
	if s.dir, err = datadir.Open(files); err != nil {
		return errors.Join(err, s.port.Close())
	}
	if s.tls != nil {
		s.tls.Denies = s.dir.FSM.Denies
	}
	t.watchLimits.Watchers = cmp.Or(t.watchLimits.Watchers, cfg.MaxWatches)
	s.cache = watch.NewCache(t.watchLimits, s.metrics)
	s.dir.FSM.Observe(s.cache)
	s.history = history.Open(history.Options{
		Path: s.dir.Path(datadir.HistoryDir), MaxAge: cfg.HistoryAge, MaxBytes: cfg.HistoryBytes,
		LowOnSpace: func() bool { return s.dir.CheckSpace() != nil }, Log: cfg.Logger, Metrics: s.metrics,
	})
	s.dir.FSM.Record(s.history)
	s.dir.ResumeSuspicion()

	if err := s.startRaft(host, t); err != nil {
		s.history.Close()
		return errors.Join(err, s.dir.Close(), s.port.Close())
	}
	return nil
}

func (s *Server) startRaft(host machine.Machine, t tuning) (err error) {
	cfg := s.cfg
	s.node, err = consensus.Start(consensus.Options{
		Dir: s.dir, Listener: s.port.Raft(), Advertise: cfg.Advertise, Dial: host.Dial, TLS: s.tls, ElectionTimeout: cfg.ElectionTimeout,
		Compaction: consensus.Compaction{SnapshotEntries: cfg.SnapshotEntries, TrailingEntries: cfg.TrailingEntries, Bytes: t.snapshotBytes},
		Log:        cfg.Logger, RaftLog: s.raftLog, Metrics: s.metrics,
	})
	if err != nil {
		return err
	}
	if err = cfg.checkMembership(s.dir.Roster, s.node.Members()); err == nil {
		err = s.node.LeadIfAlone()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("data directory %s: %w", cfg.DataDir, err), s.node.Stop())
	}
	return nil
}

// assemble makes the parts that cannot fail to start, each from those before it.
func (s *Server) assemble(host machine.Machine, t tuning) {
	cfg, name, log, roster := s.cfg, s.cfg.Name, s.cfg.Logger, s.dir.Roster
	s.sequencer = sequencer.New(sequencer.Options{
		Member: name, Log: s.node, FSM: s.dir.FSM, Deciding: host.Decide, Holding: t.holding, CallerOf: admission.CallerOf,
		QueueLimit: t.queueLimit, RenewalInterval: t.renewalInterval, Logger: log, Metrics: s.metrics,
	})
	s.health = health.Checker{Dir: s.dir, Node: s.node, Sequencer: s.sequencer, TLS: s.tls}
	s.pool = peers.NewPool(roster.Cluster, host.Dial, s.tls)
	view := &peers.View{
		Self: roster.Self, FeatureLevel: t.featureLevel, Node: s.node, FSM: s.dir.FSM, Health: s.health, Pool: s.pool, Running: s.running,
	}
	routes := router.New(router.Options{
		Member: name, Dir: s.dir, Node: s.node, Sequencer: s.sequencer, Pool: s.pool, Running: s.running, Log: log,
	})
	watches := &watch.Service{
		Member: name, Cache: s.cache, Dir: s.dir, Node: s.node, Router: routes, Sequencer: s.sequencer, Health: s.health,
		ProgressInterval: cmp.Or(t.progressInterval, watch.DefaultProgressInterval),
	}
	keeper := &trust.Keeper{Member: name, FSM: s.dir.FSM, Node: s.node, Peers: view, Router: routes}
	repairer := repair.New(repair.Options{Dir: s.dir, Peers: view, Trusted: s.sequencer.Wake, Log: log, Metrics: s.metrics})
	s.services = services.Parts{
		Router: routes, Watch: watches, Repairer: repairer, Trust: keeper, History: history.NewService(name, s.history, watches.CatchUp),
		Logs: &logs.Relay{Self: roster.Self, Node: s.node, Router: routes, Pool: s.pool},
		Backup: backup.New(backup.Options{
			Member: name, Dir: s.dir, Router: routes, Pool: s.pool, CatchUp: watches.CatchUp, CheckUnused: keeper.CheckUnused,
			Restored: s.sequencer.Wake, Log: log,
		}),
		Membership: &membership.Manager{
			Member: name, Advertise: cfg.Advertise, Seeds: slices.Concat(cfg.Join, slices.Collect(maps.Values(cfg.Peers))),
			CheckAddress: cfg.checkReachable, Dir: s.dir, Node: s.node, Writer: s.sequencer, Peers: view, Router: routes, Log: log, RaftLog: s.raftLog,
		},
		Monitor: &monitor.Monitor{
			Member: name, Advertise: cfg.Advertise, Dir: s.dir, Node: s.node, Sequencer: s.sequencer, TLS: s.tls, Health: s.health,
			Peers: view, Repairer: repairer, CatchUp: watches.CatchUp, Log: log, Metrics: s.metrics,
		},
	}
	all, each := cfg.callerLimits(s.sockets)
	s.admission = admission.New(admission.Options{
		Member: name, Cluster: roster.Cluster.String(), Denies: s.dir.FSM.Denies, Limits: cmp.Or(t.limits, all), CallerLimits: each,
		Log: log, Metrics: s.metrics, Warnings: s.warnings,
	})
	s.grpc = grpcapi.New(s.admission, s.services)
	s.json = httpapi.New(s.admission, s.services.Public(), cfg.apiHosts())
}
