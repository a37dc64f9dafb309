package placement

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// AdvisePod returns what is legal but probably a mistake in a pod's spec. Fields
// are relative to the spec.
func (s *State) AdvisePod(p *Pod) []*v1.Warning {
	warnings := append(s.adviseLabels(p.Spec.nodes, p.Spec.rules), s.adviseResources(p.Spec)...)
	rules := s.bindingOf(s.templateOf(p)).rules
	for i := range rules {
		r := &rules[i]
		if r.owner != v1.Cause_OWNER_POD {
			continue
		}
		switch self := r.self(s.labelsOf(p)); {
		case r.kind == v1.Cause_KIND_SPREAD && self == 0:
			warnings = append(warnings, &v1.Warning{Field: r.field, Message: "the spread does not select its own pod, " +
				"so placing such pods never evens it out; give the pod the labels that the spread selects"})
		case r.kind == v1.Cause_KIND_LIMIT && !r.soft && r.bound < self:
			warnings = append(warnings, &v1.Warning{Field: r.field, Message: "the limit of 0 counts the pod itself, " +
				"so no domain can take it; to keep other pods away, use a conflict"})
		case r.kind == v1.Cause_KIND_AFFINITY && !r.soft && r.bound > 1 && self == 1:
			warnings = append(warnings, &v1.Warning{Field: r.field + ".min", Message: "the affinity selects the pod itself, " +
				"so with a min above 1 the second such pod can never be placed"})
		case r.caps():
			if meant := s.misspelling(r.pods, p); meant != "" {
				warnings = append(warnings, &v1.Warning{Field: r.field + ".pods", Message: fmt.Sprintf(
					"%s selects no pod, not even this one (did you mean %q?)", r.pods.WithoutNamespace(p.Namespace), meant)})
			}
		}
	}
	return warnings
}

// misspelling returns the label of the pod that a selector which selects nothing
// almost names, or "".
func (s *State) misspelling(pods selector.Selector, p *Pod) string {
	if s.Matches(pods, p) {
		return ""
	}
	for range s.SelectPods(pods, AnyPhase) {
		return ""
	}
	own := p.Spec.Object.GetLabels()
	for _, term := range slices.Concat(pods...) {
		if term.Op != selector.In || len(term.Values) != 1 {
			continue
		}
		written := term.Values[0]
		value, has := own[term.Key]
		if key, near := suggest.Closest(term.Key, slices.Collect(maps.Keys(own))); !has && near && own[key] == written {
			return domainTerm(key, written)
		}
		// Neither b for a nor shard2 for shard1 is likely to be a slip.
		if _, near := suggest.Closest(written, []string{value}); has && near && len(written) > 2 && !suggest.Siblings(written, value) {
			return domainTerm(term.Key, value)
		}
	}
	return ""
}

func (s *State) adviseResources(spec *Spec) (warnings []*v1.Warning) {
	for _, r := range spec.requests {
		// Docker's 512m is 512Mi. Kubernetes does print large amounts in thousandths.
		if text := spec.Object.GetRequests()["memory"]; r.name.Value() == "memory" && strings.HasSuffix(text, "m") && r.amount < 1000*quantity.One {
			warnings = append(warnings, &v1.Warning{Field: `requests["memory"]`, Message: fmt.Sprintf(
				"%s is in thousandths of a byte (did you mean %q?)", text, strings.TrimSuffix(text, "m")+"Mi")})
		}
		if r.name == podsResource || s.declared[r.name] > 0 || s.NodeCount() == 0 {
			continue
		}
		var names []string
		for name := range s.declared {
			// A gpu is no misspelt cpu.
			if wanted := r.name.Value(); len(wanted) > 3 || wanted[0] == name.Value()[0] {
				names = append(names, name.Value())
			}
		}
		warnings = append(warnings, &v1.Warning{
			Field:   fmt.Sprintf("requests[%q]", r.name.Value()),
			Message: fmt.Sprintf("no node has the resource %q%s", r.name.Value(), suggest.DidYouMean(r.name.Value(), names)),
		})
	}
	return warnings
}

// AdviseGroup is AdvisePod for a group's pods, and also notices more replicas
// than the rules can hold. Fields are relative to the group.
func (s *State) AdviseGroup(g *Group) []*v1.Warning {
	p := s.NewPod(g, g.FirstName())
	warnings := s.AdvisePod(&p)
	for _, w := range warnings {
		w.Field = "spec." + w.GetField()
	}
	if g.Spec.Object.GetTtl() != nil {
		warnings = append(warnings, &v1.Warning{Field: "spec.ttl", Message: "a pod that nobody renews is released, " +
			"and the group makes it again at once; to notice a dead host, give the nodes a ttl instead"})
	}
	for i, key := range g.Object.GetEach().GetPer() {
		warnings = append(warnings, s.adviseKey(fmt.Sprintf("each.per[%d]", i), key)...)
	}
	for i, nodes := range g.overrides {
		warnings = append(warnings, s.adviseSelector(fmt.Sprintf("each.overrides[%d].nodes", i), nodes)...)
	}
	d := s.decide(&p, hardRules)
	selected := s.selectedBy(d.binding)
	for _, c := range d.checks {
		if c.boundRule == nil || c.kind != c.rule.kind || !c.caps() || !c.pods.Matches(&d.labels) || selected.Empty() {
			continue
		}
		topology, domains := c.counter.topology, 0
		s.visits += len(topology.domains)
		for _, domain := range topology.domains {
			if selected.Intersects(domain.nodes) {
				domains++
			}
		}
		each := int64(c.bound) + 1 - int64(c.self)
		unbounded := c.allowUnlabeled && !without(selected, topology.labeled).Empty()
		if most := int64(domains) * each; !unbounded && most < int64(g.Object.GetReplicas()) {
			return append(warnings, &v1.Warning{Field: "replicas", Message: fmt.Sprintf(
				"the %s leaves room for %d of the %d replicas on the present nodes", d.ruleText(&c.term), most, g.Object.GetReplicas())})
		}
	}
	return warnings
}

// AdviseProfile returns what is legal but probably a mistake in a profile.
// Fields are relative to the profile.
func (s *State) AdviseProfile(p *Profile) []*v1.Warning {
	return s.adviseLabels(p.nodes, slices.Concat(p.rules, p.defaultSpreads))
}

// adviseLabels looks for misspelt node labels.
func (s *State) adviseLabels(nodes selector.Selector, rules []*rule) []*v1.Warning {
	warnings := s.adviseSelector("nodes", nodes)
	for _, r := range rules {
		for i, key := range r.per {
			if s.lacksKey(key) {
				warnings = append(warnings, s.adviseKey(r.field+".per["+strconv.Itoa(i)+"]", key)...)
			}
		}
	}
	return warnings
}

func (s *State) adviseSelector(field string, nodes selector.Selector) (warnings []*v1.Warning) {
	var required []string
	for _, term := range slices.Concat(nodes...) {
		// Ruling out a label that nobody has yet is ordinary.
		if !term.Matches(&selector.Labels{}) {
			required = append(required, term.Key)
		}
	}
	for _, key := range distinct(required) {
		warnings = append(warnings, s.adviseKey(field, key)...)
	}
	return warnings
}

func (s *State) lacksKey(key string) bool {
	return s.NodeCount() > 0 && key != selector.Name && !s.nodeLabels.HasKey(key)
}

func (s *State) adviseKey(field, key string) []*v1.Warning {
	if !s.lacksKey(key) {
		return nil
	}
	return []*v1.Warning{{
		Field: field, Message: fmt.Sprintf("no node has the label %q%s", key, suggest.DidYouMean(key, s.nodeLabels.Keys())),
	}}
}
