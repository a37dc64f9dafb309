package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
)

// A demand is what a claim asks of a volume. The claims of one template share theirs.
type demand struct{ class, size, labels, accessModes, volumeMode string }

// An offer is where a claim that has no volume could get one.
type offer struct {
	nodes selector.Selector
	// known says that the input can tell.
	known    bool
	unwieldy bool
}

// offerTo looks for a free volume that suits a claim, or a new one of its class.
func (s storage) offerTo(c *knownClaim) *offer {
	if c.offer == nil {
		c.offer = s.findOffer(c.read())
	}
	return c.offer
}

func (s storage) findOffer(c *claim) *offer {
	d := demand{
		class: s.classOf(c), size: c.Spec.Resources.Requests.node.TextOf("storage"), labels: c.Spec.Selector.terms(ownLabels).String(),
		accessModes: strings.Join(c.Spec.AccessModes, ","), volumeMode: cmp.Or(c.Spec.VolumeMode, "Filesystem"),
	}
	if o := s.offered[d]; o != nil {
		return o
	}
	class, wanted := s.classes[d.class], c.Spec.wanted()
	var offers []selector.Selector
	for _, v := range s.ofClass[d.class] {
		if !v.claimed && !s.named[v.name] && wanted(v) {
			offers = append(offers, v.nodes)
		}
	}
	if class != nil && class.provisions() {
		offers = append(offers, class.nodes())
	}
	o := &offer{nodes: selector.Everything()}
	if len(offers) > 0 || class != nil && len(s.ofClass[d.class]) > 0 {
		o.nodes, o.known = unite(offers...), true
	}
	o.unwieldy, s.offered[d] = unwieldy(o.nodes), o
	return o
}

func (s storage) classOf(c *claim) string {
	switch name := c.Metadata.Annotations.TextOf(classAnnotation); {
	case name != "":
		return name
	case c.Spec.Class != nil:
		return *c.Spec.Class
	case s.defaultClass != nil:
		return s.defaultClass.Metadata.Name
	}
	return ""
}

// wanted returns the test of whether a free volume suits the claim.
func (c claimSpec) wanted() func(*volume) bool {
	size, labels := parseAmounts(c.Resources.Requests)["storage"], c.Selector.terms(ownLabels)
	return func(v *volume) bool {
		lacks := func(mode string) bool { return !slices.Contains(v.accessModes, mode) }
		return size.Cmp(v.size["storage"]) <= 0 && labels.Matches(v.labels) && !slices.ContainsFunc(c.AccessModes, lacks) &&
			cmp.Or(c.VolumeMode, "Filesystem") == cmp.Or(v.volumeMode, "Filesystem")
	}
}
