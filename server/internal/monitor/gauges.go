package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/version"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const countInterval = time.Second

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// addGauges adds those that describe the member as a whole.
func (m *Monitor) addGauges() {
	m.Metrics.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	telemetry.Gauge(m.Metrics, "info", "Always 1.", func() int { return 1 }, "member", m.Member, "version", version.String())

	telemetry.Gauge(m.Metrics, "has_leader", "1 if this member knows a leader.", func() int { return oneIf(m.Node.Leader().Name != "") })
	telemetry.Gauge(m.Metrics, "is_leader", "1 if this member leads.", func() int { return oneIf(m.Node.Leader().Name == m.Member) })
	telemetry.Gauge(m.Metrics, "term", "The Raft term.", m.Node.Term)
	telemetry.Gauge(m.Metrics, "revision", "The last revision applied.", func() uint64 { return m.Dir.FSM.Position().Revision })
	telemetry.Gauge(m.Metrics, "agreement_timestamp_seconds", "When this member's state last matched a majority's.", func() int64 { return m.Repairer.Agreement().GetTime().GetSeconds() })
	telemetry.Gauge(m.Metrics, "paused", "1 if the cluster is paused.", func() int { return oneIf(m.Dir.FSM.Control().GetPaused()) })

	if _, _, err := m.Dir.Space(); err == nil {
		telemetry.Gauge(m.Metrics, "disk_free_bytes", "Free space for the data directory.", func() int64 { free, _, _ := m.Dir.Space(); return free })
		telemetry.Gauge(m.Metrics, "disk_size_bytes", "The size of its file system.", func() int64 { _, size, _ := m.Dir.Space(); return size })
	}
	for _, file := range []string{datadir.LogFile, datadir.StateFile} {
		telemetry.Gauge(m.Metrics, "file_bytes", "The size of a file of the data directory.", func() int64 { return m.Dir.FileBytes(file) }, "file", file)
	}
	if source := m.TLS; source != nil {
		telemetry.Gauge(m.Metrics, "certificate_expiry_timestamp_seconds", "When this member's certificate or its authority's expires.",
			func() int64 { _, until := source.Validity(); return until.Unix() })
	}
	for number := range v1.Alarm_Kind_name {
		if kind := v1.Alarm_Kind(number); kind != v1.Alarm_KIND_UNSPECIFIED {
			telemetry.Gauge(m.Metrics, "alarm", "1 while an alarm is raised.",
				func() int { return oneIf(slices.ContainsFunc(m.allAlarms(), ofKind(kind))) }, "kind", alarmName(kind))
		}
	}
}

// countObjects keeps up the gauges that need the state lock.
func (m *Monitor) countObjects(ctx context.Context) {
	count := func(name, help string) prometheus.Gauge {
		return m.Metrics.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	pods, pending := count("pods", "Pods, placed or not."), count("pending_pods", "Pods that wait for a node.")
	nodes, lost := count("nodes", "Nodes, lost or not."), count("lost_nodes", "Nodes that have missed their heartbeats.")
	tasks := m.Metrics.NewGaugeVec(prometheus.GaugeOpts{Name: "tasks", Help: "Tasks that have not ended, by state. One that is told to stop or is on a lost node is not ready."}, []string{"state"})
	waiting, outgoing := count("waiting_tasks", "Tasks that were told to wait."), count("outgoing_tasks", "Tasks that hold room after their pods have moved on.")
	overdue, stalled := count("overdue_tasks", "Tasks that were told to stop long ago."), count("stalled_groups", "Groups whose rollout has passed its deadline.")
	holds := count("holds", "Waiting pods and sets that hold room.")
	for again := true; again; again = wait.Sleep(ctx, countInterval) {
		_ = m.Dir.FSM.With(func(state *placement.State) { // a fault is logged there
			pods.Set(float64(state.Pods.Len()))
			pending.Set(float64(state.Pods.PendingCount()))
			nodes.Set(float64(state.Nodes.Len()))
			lost.Set(float64(state.Nodes.LostCount()))
			totals := state.Tasks.Totals()
			tasks.WithLabelValues("starting").Set(float64(totals.Starting))
			tasks.WithLabelValues("ready").Set(float64(totals.Ready))
			tasks.WithLabelValues("unready").Set(float64(totals.Unready))
			waiting.Set(float64(totals.Waiting))
			outgoing.Set(float64(totals.Outgoing))
			overdue.Set(float64(totals.Overdue))
			holds.Set(float64(state.Holds.Len()))
			stalled.Set(float64(state.StalledGroups()))
		})
	}
}
