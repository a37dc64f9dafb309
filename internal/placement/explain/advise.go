package explain

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// AdvisePod returns what is legal but probably a mistake in a pod's spec. Fields
// are relative to the spec.
func AdvisePod(s *placement.State, p *placement.Pod) []*v1.Warning {
	warnings := append(adviseLabels(s, p.Spec.Nodes, p.Spec.Rules), adviseResources(s, p.Spec)...)
	rules := s.Scheduler.RulesOf(p)
	for i := range rules {
		r := &rules[i]
		if r.Owner != v1.Cause_OWNER_POD {
			continue
		}
		switch self := s.Pods.Matches(r.Pods, p); {
		case r.Kind == v1.Cause_KIND_SPREAD && !self:
			warnings = append(warnings, &v1.Warning{Field: r.Field, Message: "the spread does not select its own pod, " +
				"so placing such pods never evens it out; give the pod the labels that the spread selects"})
		case r.Kind == v1.Cause_KIND_LIMIT && !r.Soft && r.Bound < 1 && self:
			warnings = append(warnings, &v1.Warning{Field: r.Field, Message: "the limit of 0 counts the pod itself, " +
				"so no domain can take it; to keep other pods away, use a conflict"})
		case r.Kind == v1.Cause_KIND_AFFINITY && !r.Soft && r.Bound > 1 && self:
			warnings = append(warnings, &v1.Warning{Field: r.Field + ".min", Message: "the affinity selects the pod itself, " +
				"so with a min above 1 the second such pod can never be placed"})
		case r.IsCap():
			if meant := misspelling(s, r.Pods, p); meant != "" {
				warnings = append(warnings, &v1.Warning{Field: r.Field + ".pods", Message: fmt.Sprintf(
					"%s selects no pod, not even this one (did you mean %q?)", r.Pods.WithoutNamespace(p.Namespace), meant)})
			}
		}
	}
	return warnings
}

// misspelling returns the label of the pod that a selector which selects nothing
// almost names, or "".
func misspelling(s *placement.State, pods selector.Selector, p *placement.Pod) string {
	if s.Pods.Matches(pods, p) {
		return ""
	}
	for range s.Pods.Select(pods, placement.AnyPhase) {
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
			return key + "=" + selector.Quote(written)
		}
		// Neither b for a nor shard2 for shard1 is likely to be a slip.
		if _, near := suggest.Closest(written, []string{value}); has && near && len(written) > 2 && !suggest.Siblings(written, value) {
			return term.Key + "=" + selector.Quote(value)
		}
	}
	return ""
}

func adviseResources(s *placement.State, spec *model.Spec) (warnings []*v1.Warning) {
	for _, r := range spec.Requests {
		// Docker's 512m is 512Mi. Kubernetes does print large amounts in thousandths.
		if text := spec.Object.GetRequests()["memory"]; r.Name.Value() == "memory" && strings.HasSuffix(text, "m") && r.Amount < 1000*quantity.One {
			warnings = append(warnings, &v1.Warning{Field: `requests["memory"]`, Message: fmt.Sprintf(
				"%s is in thousandths of a byte (did you mean %q?)", text, strings.TrimSuffix(text, "m")+"Mi")})
		}
		warnings = append(warnings, adviseResource(s, "requests", r)...)
	}
	return warnings
}

// AdviseNamespace notices a quota of something that no node has, which would limit nothing.
func AdviseNamespace(s *placement.State, n *v1.Namespace) (warnings []*v1.Warning) {
	quota, _ := model.CompileResources(n.GetQuota()) // it has been validated
	for _, r := range quota {
		warnings = append(warnings, adviseResource(s, "quota", r)...)
	}
	return warnings
}

func adviseResource(s *placement.State, field string, r model.Resource) []*v1.Warning {
	if r.Name == model.PodsResource || s.Nodes.HasResource(r.Name) || s.Nodes.Len() == 0 {
		return nil
	}
	var names []string
	for name := range s.Nodes.Resources() {
		// A gpu is no misspelt cpu.
		if wanted := r.Name.Value(); len(wanted) > 3 || wanted[0] == name.Value()[0] {
			names = append(names, name.Value())
		}
	}
	return []*v1.Warning{{
		Field:   fmt.Sprintf("%s[%q]", field, r.Name.Value()),
		Message: fmt.Sprintf("no node has the resource %q%s", r.Name.Value(), suggest.DidYouMean(r.Name.Value(), names)),
	}}
}

// AdviseGroup is AdvisePod for a group's pods, and also notices more replicas
// than the rules can hold. Fields are relative to the group.
func AdviseGroup(s *placement.State, g *placement.Group) []*v1.Warning {
	p := s.NewPod(g, g.FirstName())
	warnings := AdvisePod(s, &p)
	warnings = append(warnings, adviseOnBudgets(s, g, &p)...)
	for _, w := range warnings {
		w.Field = "spec." + w.GetField()
	}
	if g.Spec.Object.GetTtl() != nil {
		warnings = append(warnings, &v1.Warning{Field: "spec.ttl", Message: "a pod that nobody renews is released, " +
			"and the group makes it again at once; to notice a dead host, give the nodes a ttl instead"})
	}
	for i, key := range g.Object.GetEach().GetPer() {
		warnings = append(warnings, adviseKey(s, fmt.Sprintf("each.per[%d]", i), key)...)
	}
	for i, nodes := range g.Overrides {
		warnings = append(warnings, adviseSelector(s, fmt.Sprintf("each.overrides[%d].nodes", i), nodes)...)
	}
	if rule, room := s.Scheduler.RuleTooTight(&p, g.Object.GetReplicas()); rule != nil {
		warnings = append(warnings, &v1.Warning{Field: "replicas", Message: fmt.Sprintf(
			"the %s leaves room for %d of the %d replicas on the present nodes", ruleText(&p, rule), room, g.Object.GetReplicas())})
	}
	return warnings
}

// AdviseProfile returns what is legal but probably a mistake in a profile.
// Fields are relative to the profile.
func AdviseProfile(s *placement.State, p *placement.Profile) []*v1.Warning {
	return adviseLabels(s, p.Rules.Nodes, slices.Concat(p.Rules.Rules, p.Rules.DefaultSpreads))
}

// adviseLabels looks for misspelt node labels.
func adviseLabels(s *placement.State, nodes selector.Selector, rules []*model.Rule) []*v1.Warning {
	warnings := adviseSelector(s, "nodes", nodes)
	for _, r := range rules {
		for i, key := range r.Per {
			if lacksKey(s, key) {
				warnings = append(warnings, adviseKey(s, r.Field+".per["+strconv.Itoa(i)+"]", key)...)
			}
		}
	}
	return warnings
}

func adviseSelector(s *placement.State, field string, nodes selector.Selector) (warnings []*v1.Warning) {
	var required []string
	for _, term := range slices.Concat(nodes...) {
		// Ruling out a label that nobody has yet is ordinary.
		if !term.Matches(&selector.Labels{}) {
			required = append(required, term.Key)
		}
	}
	slices.Sort(required)
	for _, key := range slices.Compact(required) {
		warnings = append(warnings, adviseKey(s, field, key)...)
	}
	return warnings
}

func lacksKey(s *placement.State, key string) bool {
	return s.Nodes.Len() > 0 && key != selector.Name && !s.Nodes.HasLabel(key)
}

func adviseKey(s *placement.State, field, key string) []*v1.Warning {
	if !lacksKey(s, key) {
		return nil
	}
	return []*v1.Warning{{
		Field: field, Message: fmt.Sprintf("no node has the label %q%s", key, suggest.DidYouMean(key, s.Nodes.LabelKeys())),
	}}
}

// adviseOnBudgets warns of a budget that would keep every ready pod of a group from being updated.
func adviseOnBudgets(s *placement.State, g *placement.Group, p *placement.Pod) (warnings []*v1.Warning) {
	if g.MaxSurge.Set() && !g.MaxSurge.None() || g.Object.Completions != nil {
		return nil
	}
	for _, b := range s.Scheduler.BudgetsOf(p) {
		if !s.Pods.Matches(b.Pods, p) {
			continue
		}
		if pods := s.Tasks.Standing(b.PodsKey, b.Pods).Pods; pods > 0 && (b.MaxUnavailable.None() || b.MinAvailable.Up(pods) >= pods) {
			budget := b.Field
			if b.OfProfile {
				budget += ofProfile(p)
			}
			warnings = append(warnings, &v1.Warning{Field: "budgets", Message: fmt.Sprintf(
				"%s lets no pod stop, of the %d that it selects, so no ready pod can be updated; loosen it, or set rollout.maxSurge", budget, pods)})
		}
	}
	return warnings
}
