package monitor

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// These bound the number of series.
	maxNamespaces = 1000
	maxResources  = 16

	// namespacesPerTurn are read under one hold of the state's lock, with a rest between turns.
	namespacesPerTurn = 100
	restBetweenTurns  = countInterval / 20
)

func namespaceGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("schedd_namespace_"+name, help, append([]string{"namespace"}, labels...), nil)
}

var (
	usedGauge    = namespaceGauge("used", "What the namespace's quota counts.", "resource")
	quotaGauge   = namespaceGauge("quota", "The most that the namespace may use.", "resource")
	shareGauge   = namespaceGauge("share", "The largest fraction that the namespace uses of any resource.")
	weightGauge  = namespaceGauge("weight", "The namespace's weight, if it has one.")
	pendingGauge = namespaceGauge("pending_pods", "The namespace's pods that wait for a node.")
)

// namespaceGauges serves the last complete reading, so that a scrape needs no lock.
type namespaceGauges struct {
	last atomic.Pointer[[]*v1.Namespace]
}

func (*namespaceGauges) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{usedGauge, quotaGauge, shareGauge, weightGauge, pendingGauge} {
		to <- gauge
	}
}

func (g *namespaceGauges) Collect(to chan<- prometheus.Metric) {
	for _, n := range *g.last.Load() {
		set := func(gauge *prometheus.Desc, value float64, labels ...string) {
			to <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, append([]string{n.Name}, labels...)...)
		}
		set(shareGauge, n.GetStatus().GetShare())
		set(pendingGauge, float64(n.GetStatus().GetPending()))
		if n.Weight != nil {
			set(weightGauge, float64(n.GetWeight()))
		}
		for _, resource := range shownResources(n) {
			set(usedGauge, inUnits(n.GetStatus().GetUsed()[resource]), resource)
			if quota, bounded := n.Quota[resource]; bounded {
				set(quotaGauge, inUnits(quota), resource)
			}
		}
	}
}

// shownResources puts those with a quota first, so that no request can crowd them out.
func shownResources(n *v1.Namespace) []string {
	names := slices.Sorted(maps.Keys(n.Quota))
	for _, name := range slices.Sorted(maps.Keys(n.GetStatus().GetUsed())) {
		if _, bounded := n.Quota[name]; !bounded {
			names = append(names, name)
		}
	}
	return names[:min(len(names), maxResources)]
}

// inUnits reads a quantity that the engine has printed, or "" for none.
func inUnits(text string) float64 {
	amount, err := quantity.Parse(text)
	if err != nil && text != "" {
		amount = quantity.Max // only a sum can be out of range
	}
	return float64(amount) / float64(quantity.One)
}

// countNamespaces keeps up the gauges of each namespace.
func (m *Monitor) countNamespaces(ctx context.Context) {
	gauges := &namespaceGauges{}
	gauges.last.Store(new([]*v1.Namespace))
	m.Metrics.Registry.MustRegister(gauges)
	for again := true; again; again = wait.Sleep(ctx, countInterval) {
		if namespaces, err := m.sharingNamespaces(ctx); err == nil { // a fault of the state is logged there
			gauges.last.Store(&namespaces)
		}
	}
}

// sharingNamespaces returns the first of those that have a quota, a weight or a maxPriority. The
// HTTP port asks for no certificate, so it names no namespace unless an admin has set one of these.
func (m *Monitor) sharingNamespaces(ctx context.Context) (found []*v1.Namespace, _ error) {
	for token := ""; ; {
		page, err := m.readNamespaces(ctx, token)
		if err != nil {
			return nil, err
		}
		for _, n := range page.GetNamespaces() {
			if len(found) < maxNamespaces && (len(n.Quota) > 0 || n.Weight != nil || n.MaxPriority != nil) {
				found = append(found, n)
			}
		}
		if token = page.GetNextPageToken(); token == "" || len(found) == maxNamespaces || !wait.Sleep(ctx, restBetweenTurns) {
			return found, ctx.Err()
		}
	}
}

func (m *Monitor) readNamespaces(ctx context.Context, token string) (*v1.ListNamespacesResponse, error) {
	op, err := engine.Prepare(&v1.ListNamespacesRequest{PageSize: namespacesPerTurn, PageToken: token})
	if err != nil {
		return nil, err
	}
	response, err := engine.InTurns(ctx, op, func(op *engine.Op) (response proto.Message, err error) {
		if fault := m.Dir.FSM.With(func(state *placement.State) { response, err = engine.Read(state, op) }); fault != nil {
			return nil, fault
		}
		return response, err
	})
	page, _ := response.(*v1.ListNamespacesResponse)
	return page, err
}
