package server

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/version"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const censusInterval = time.Second

// latencyBuckets go from 100 µs to 6.5 s.
var latencyBuckets = prometheus.ExponentialBuckets(0.0001, 2, 17)

// metrics are those that are recorded as things happen. docs/monitoring.md lists all.
type metrics struct {
	registry *prometheus.Registry
	make     promauto.Factory

	calls                        *prometheus.CounterVec
	callSeconds                  *prometheus.HistogramVec
	decisionSeconds, batchCalls  prometheus.Histogram
	commitSeconds                prometheus.Histogram
	leaderChanges, refusedOnPort prometheus.Counter
	rebuilds                     prometheus.Counter
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.make = promauto.With(prometheus.WrapRegistererWithPrefix("schedd_", m.registry))
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return m.make.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	m.calls = m.make.NewCounterVec(prometheus.CounterOpts{Name: "calls_total", Help: "Calls that have ended."}, []string{"service", "method", "code"})
	m.callSeconds = m.make.NewHistogramVec(prometheus.HistogramOpts{
		Name: "call_duration_seconds", Help: "Time to answer a unary call.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
	}, []string{"service", "method"})
	m.decisionSeconds = histogram("decision_duration_seconds", "Time to decide a batch, on the leader.", latencyBuckets)
	m.commitSeconds = histogram("commit_duration_seconds", "Time to commit and apply an entry, on the leader.", latencyBuckets)
	m.batchCalls = histogram("batch_calls", "Calls in a batch, on the leader.", prometheus.ExponentialBuckets(1, 4, 7))
	m.leaderChanges = m.make.NewCounter(prometheus.CounterOpts{Name: "leader_changes_total", Help: "Times that this member has learnt of a leader."})
	m.refusedOnPort = m.make.NewCounter(prometheus.CounterOpts{Name: "refused_connections_total", Help: "Connections that were turned away."})
	m.rebuilds = m.make.NewCounter(prometheus.CounterOpts{Name: "state_rebuilds_total", Help: "Times that this member has rebuilt its state while it ran."})
	return m
}

// methodMetrics spares a call that succeeds from looking up its labels.
type methodMetrics struct {
	byCode  *prometheus.CounterVec
	ok      prometheus.Counter
	seconds func() prometheus.Observer
}

func (m *metrics) ofMethod(service, method string) *methodMetrics {
	service = service[strings.LastIndex(service, ".")+1:]
	byCode := m.calls.MustCurryWith(prometheus.Labels{"service": service, "method": method})
	return &methodMetrics{
		byCode: byCode, ok: byCode.WithLabelValues(codes.OK.String()),
		seconds: sync.OnceValue(func() prometheus.Observer { return m.callSeconds.WithLabelValues(service, method) }),
	}
}

func (m *methodMetrics) answered(start time.Time, err *error) {
	m.seconds().Observe(time.Since(start).Seconds())
	m.ended(err)
}

func (m *methodMetrics) ended(err *error) {
	if *err == nil {
		m.ok.Inc()
	} else {
		m.byCode.WithLabelValues(status.Code(*err).String()).Inc()
	}
}

// gauge adds a metric that is read at each scrape. Labels are names and values in turn.
func gauge[N int | int64 | uint64 | float64](m *metrics, name, help string, read func() N, labels ...string) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{}}
	for pair := range slices.Chunk(labels, 2) {
		options.ConstLabels[pair[0]] = pair[1]
	}
	m.make.NewGaugeFunc(options, func() float64 { return float64(read()) })
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// addGauges adds what is read at each scrape. None waits for the state lock, so
// a member that is stuck can still be looked at.
func (s *Server) addGauges() {
	m := s.metrics
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge(m, "info", "Always 1.", func() int { return 1 }, "member", s.cfg.Name, "version", version.String())

	gauge(m, "has_leader", "1 if this member knows a leader.", func() int { return oneIf(s.leader.current().name != "") })
	gauge(m, "is_leader", "1 if this member leads.", func() int { return oneIf(s.leader.current().name == s.cfg.Name) })
	gauge(m, "term", "The Raft term.", s.raft.CurrentTerm)
	gauge(m, "revision", "The last revision applied.", func() uint64 { return s.data.fsm.Position().Revision })
	gauge(m, "agreement_timestamp_seconds", "When this member's state last matched a majority's.", func() int64 { return s.repairer.agreement.Load().GetTime().GetSeconds() })
	gauge(m, "paused", "1 if the cluster is paused.", func() int { return oneIf(s.data.fsm.Control().GetPaused()) })
	gauge(m, "commit_wait_seconds", "How long the entry in flight has waited.", func() float64 { return s.sequencer.stalledFor().Seconds() })

	gauge(m, "queued_calls", "Calls in the leader's queue.", func() int { return s.sequencer.queue.current().calls })
	gauge(m, "queued_bytes", "Bytes of requests in the leader's queue.", func() int { return s.sequencer.queue.current().bytes })
	gauge(m, "watchers", "Open watches.", s.history.watching)
	gauge(m, "connections", "Open gRPC connections.", s.budget.used[connections].Load)
	gauge(m, "open_calls", "Calls that have not ended, watches included.", s.budget.used[openCalls].Load)
	gauge(m, "held_bytes", "Bytes of requests in progress and of answers not yet read.", s.budget.used[heldBytes].Load)

	if _, _, err := diskSpace(s.cfg.DataDir); err == nil {
		gauge(m, "disk_free_bytes", "Free space for the data directory.", func() int64 { free, _, _ := diskSpace(s.cfg.DataDir); return free })
		gauge(m, "disk_size_bytes", "The size of its file system.", func() int64 { _, size, _ := diskSpace(s.cfg.DataDir); return size })
	}
	for _, file := range []string{logFile, stateFile} {
		gauge(m, "file_bytes", "The size of a file of the data directory.", func() int64 { return s.fileBytes(file) }, "file", file)
	}
	if sec := s.cfg.security; sec != nil {
		gauge(m, "certificate_expiry_timestamp_seconds", "When this member's certificate or its authority's expires.",
			func() int64 { _, until := sec.Validity(); return until.Unix() })
	}
	for number := range v1.Alarm_Kind_name {
		if kind := v1.Alarm_Kind(number); kind != v1.Alarm_KIND_UNSPECIFIED {
			gauge(m, "alarm", "1 while an alarm is raised.",
				func() int { return oneIf(slices.ContainsFunc(s.allAlarms(), ofKind(kind))) }, "kind", alarmName(kind))
		}
	}
}

// takeCensus keeps up the gauges that need the state lock.
func (s *Server) takeCensus(ctx context.Context) {
	count := func(name, help string) prometheus.Gauge {
		return s.metrics.make.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	pods, pending := count("pods", "Pods, placed or not."), count("pending_pods", "Pods that wait for a node.")
	nodes, lost := count("nodes", "Nodes, lost or not."), count("lost_nodes", "Nodes that have missed their heartbeats.")
	for again := true; again; again = wait.Sleep(ctx, censusInterval) {
		_ = s.data.fsm.With(func(state *placement.State) { // a fault is logged there
			pods.Set(float64(state.Pods.Len()))
			pending.Set(float64(state.Pods.PendingCount()))
			nodes.Set(float64(state.Nodes.Len()))
			lost.Set(float64(state.Nodes.LostCount()))
		})
	}
}
