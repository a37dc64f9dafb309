// Package telemetry is where a member's parts record metrics, and log what callers do wrong.
//
// Each part registers its own metrics, and docs/monitoring.md lists them all. A gauge is read
// at each scrape, so it must not wait for the state lock: a stuck member is the one to look at.
package telemetry

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are those of one member. Their names get the prefix "schedd_".
type Metrics struct {
	promauto.Factory
	Registry *prometheus.Registry
}

// NewMetrics returns an empty set.
func NewMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	return &Metrics{promauto.With(prometheus.WrapRegistererWithPrefix("schedd_", registry)), registry}
}

// Counter adds a counter with no labels.
func (m *Metrics) Counter(name, help string) prometheus.Counter {
	return m.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

// Histogram adds a histogram with no labels.
func (m *Metrics) Histogram(name, help string, buckets []float64) prometheus.Histogram {
	return m.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
}

// Gauge adds a metric that is read at each scrape. Labels are names and values in turn.
func Gauge[N int | int64 | uint64 | float64](m *Metrics, name, help string, read func() N, labels ...string) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{}}
	for pair := range slices.Chunk(labels, 2) {
		options.ConstLabels[pair[0]] = pair[1]
	}
	m.NewGaugeFunc(options, func() float64 { return float64(read()) })
}
