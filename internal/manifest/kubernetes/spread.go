package kubernetes

import (
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type spreadConstraint struct {
	source
	TopologyKey        string        `k8s:"topologyKey"`
	MaxSkew            int32         `k8s:"maxSkew"`
	MinDomains         *int32        `k8s:"minDomains"`
	WhenUnsatisfiable  string        `k8s:"whenUnsatisfiable"`
	LabelSelector      labelSelector `k8s:"labelSelector"`
	MatchLabelKeys     []string      `k8s:"matchLabelKeys"`
	NodeAffinityPolicy string        `k8s:"nodeAffinityPolicy"`
	NodeTaintsPolicy   string        `k8s:"nodeTaintsPolicy"`
}

func (t template) addSpreads() {
	for _, in := range t.in.Spreads {
		// Unlike in an affinity, the selector {} counts no pod.
		var pods selector.Selector
		if in.LabelSelector.present() {
			if terms := t.withOwnValues(in.LabelSelector.terms(ownLabels), selector.In, in.MatchLabelKeys); len(terms) > 0 {
				pods = selector.Selector{terms}
			}
		}
		out := in.translate()
		out.Pods = pods.String()
		appendMarked(&t.out.Spreads, out, t.origin, "spec.spreads", in.source)
	}
}

// translate returns the spread without its pods.
func (c spreadConstraint) translate() *v1.Spread {
	if c.MaxSkew < 1 {
		c.errorf("maxSkew", "give a number of 1 or more")
	}
	c.oneOf("whenUnsatisfiable", c.WhenUnsatisfiable, "DoNotSchedule", "ScheduleAnyway")
	soft := c.WhenUnsatisfiable == "ScheduleAnyway"
	if soft && c.MinDomains != nil {
		c.errorf("minDomains", "only allowed with whenUnsatisfiable: DoNotSchedule")
	}
	c.oneOfOrEmpty("nodeAffinityPolicy", c.NodeAffinityPolicy, "Honor", "Ignore")
	c.oneOfOrEmpty("nodeTaintsPolicy", c.NodeTaintsPolicy, "Honor", "Ignore")
	return &v1.Spread{
		Per:           domain(c.source, c.TopologyKey),
		MaxSkew:       new(c.MaxSkew),
		MinDomains:    c.MinDomains,
		Soft:          soft,
		IgnoreNodes:   c.NodeAffinityPolicy == "Ignore",
		IgnoreProfile: true, // the spread plugin knows nothing of addedAffinity
		IgnoreTaints:  c.NodeTaintsPolicy != "Honor",
	}
}
