package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A reason stays a line long however large the cluster or the rule.
const (
	maxExamples       = 3
	maxCausesInReason = 6
	maxSelectorText   = 160
)

// A verb agrees with a number of nodes.
type verb struct{ one, many string }

var (
	is        = verb{"is", "are"}
	has       = verb{"has", "have"}
	lacks     = verb{"lacks", "lack"}
	doesNot   = verb{"does not", "do not"}
	conflicts = verb{"conflicts", "conflict"}
	would     = verb{"would", "would"}
)

// reason sums refusals up in a sentence, for a pod that fits nowhere.
func (d *decision) reason(refusals []*refusal, total int) string {
	if d.pod.Spec.gated() {
		return "it waits for its " + d.gatesText()
	}
	pin, forOneNode := strings.CutPrefix(d.pod.Domain, selector.Name+"=")
	if !forOneNode || d.s.host(pin) == nil {
		pin = d.pod.Pin
	}
	if pin != "" {
		return d.pinnedReason(pin)
	}
	if d.s.NodeCount() == 0 {
		return "0/0 nodes: no node is registered"
	} else if total == 0 {
		return "0/0 nodes: there is no other node"
	}
	refusals = slices.DeleteFunc(slices.Clone(refusals), func(r *refusal) bool { return r.FirstNodes == 0 })
	slices.SortStableFunc(refusals, func(a, b *refusal) int { return cmp.Compare(b.FirstNodes, a.FirstNodes) })
	var parts []string
	rest := total
	for _, r := range refusals[:min(len(refusals), maxCausesInReason)] {
		verb := r.verb.many
		if r.FirstNodes == 1 {
			verb = r.verb.one
		}
		parts = append(parts, fmt.Sprintf("%d %s %s", r.FirstNodes, verb, r.phrase))
		rest -= int(r.FirstNodes)
	}
	if rest > 0 {
		parts = append(parts, fmt.Sprintf("%d more for other causes", rest))
	}
	return fmt.Sprintf("0/%d nodes: %s", total, strings.Join(parts, ", "))
}

// preemptionNote ends the reason of a waiting pod that may evict.
func (s *State) preemptionNote(p *Pod) string {
	switch {
	case !p.Spec.Object.GetPreempt() || p.Spec.gated() || p.class == nil || !s.AnyBelow(p.Spec.Priority()):
		return ""
	case s.MovesHeld():
		return "; it evicts nobody while moves are paused"
	case p.Spec.victims == nil && s.anyStickyBelow(p):
		return "; evicting pods of lower priority would not help, and it spares sticky ones unless victims selects them"
	default:
		return "; it has found no pods of lower priority that it may evict and whose eviction would help"
	}
}

func (d *decision) gatesText() string {
	gates := d.pod.Spec.Object.GetGates()
	if len(gates) == 1 {
		return "gate " + gates[0]
	}
	return "gates " + listExamples(gates)
}

func (d *decision) pinnedReason(pin string) string {
	h := d.s.host(pin)
	if h == nil {
		return fmt.Sprintf("pinned to %s, which is not registered", pin)
	}
	return fmt.Sprintf("pinned to %s, which %s", pin, d.complaint(h.alone()))
}

// complaint completes "the node ..." with everything it holds against the pod.
func (d *decision) complaint(node bitset.Set) string {
	refusals, _ := d.judge(node)
	var parts []string
	for _, r := range refusals[:min(len(refusals), maxCausesInReason)] {
		parts = append(parts, r.verb.one+" "+r.phrase)
	}
	return strings.Join(parts, " and ")
}

func (d *decision) describe(f finding) *refusal {
	c := f.checks[0]
	r := &refusal{Cause: &v1.Cause{Kind: c.kind, Owner: c.owner}, nodes: f.nodes}
	profile := "profile " + d.binding.profile.Object.GetName()
	switch c.kind {
	case v1.Cause_KIND_GATE:
		r.Field, r.Rule = "gates", d.gatesText()
		r.verb, r.phrase = is, "behind its "+r.Rule
	case v1.Cause_KIND_PINNED:
		r.Field, r.Rule = "node", "pin to "+d.pod.Pin
		if c.domain != "" {
			r.Field, r.Rule = "", "domain "+c.domain
			r.verb, r.phrase = is, "outside its "+r.Rule
		}
	case v1.Cause_KIND_LOST:
		r.Rule, r.verb, r.phrase = "loss of the node", is, "lost"
	case v1.Cause_KIND_NODE_SELECTOR:
		r.Field, r.Rule = "nodes", "node selector "+shorten(c.filter.key)
		r.verb, r.phrase = doesNot, "match "+shorten(c.filter.key)
		if c.filter == d.binding.ownNodes {
			r.Field, r.phrase = "own.nodes", "match its own "+shorten(c.filter.key)
		} else if c.owner == v1.Cause_OWNER_PROFILE {
			r.verb, r.phrase = is, fmt.Sprintf("outside %s (%s)", profile, shorten(c.filter.key))
			r.Rule += " of " + profile
		}
	case v1.Cause_KIND_CORDON:
		r.Rule, r.verb, r.phrase = "cordon", is, "cordoned"
	case v1.Cause_KIND_TAINT:
		r.Rule = "taint " + c.taint.String()
		if len(f.checks) > 1 {
			r.Rule = fmt.Sprintf("taint %s:%s (%d values)", c.taint.key, c.taint.effect, len(f.checks))
		}
		if r.verb, r.phrase = has, "the "+r.Rule; c.taint.toleratedBy(d.pod.Spec.Object.GetTolerations(), false) {
			r.Detail = "its toleration has run out"
			r.phrase += parenthesis(r.Detail)
		}
	default:
		if c.guard != nil {
			d.describeGuards(f.checks, r)
		} else {
			d.describeRule(c, r)
		}
	}
	return r
}

func (d *decision) describeRule(c *check, r *refusal) {
	r.Field, r.Rule = c.field, d.ruleText(&c.term)
	switch c.kind {
	case v1.Cause_KIND_UNLABELED:
		label := "label " + strings.Join(d.missingKeys(c.per, r.nodes), " or ")
		r.verb, r.phrase = lacks, fmt.Sprintf("the %s for the %s", label, r.Rule)
		r.Rule = fmt.Sprintf("missing %s for the %s", label, r.Rule)
	case v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT:
		r.verb, r.phrase = is, "at the "+r.Rule
		if c.kind == v1.Cause_KIND_CONFLICT {
			r.verb, r.phrase = conflicts, strings.TrimPrefix(r.Rule, "conflict ")
		}
		r.phrase += parenthesis(d.nameExamples(r, d.matchingPods(&c.term, r.nodes)))
	case v1.Cause_KIND_AFFINITY:
		if len(c.counter.counts) == 0 {
			r.Detail = "no such pod is placed"
		}
		r.verb, r.phrase = doesNot, "meet the "+r.Rule+parenthesis(r.Detail)
	case v1.Cause_KIND_SPREAD:
		r.Detail = emptiestDomains(&c.term)
		r.verb, r.phrase = would, "break the "+r.Rule+parenthesis(r.Detail)
	}
}

func (d *decision) describeGuards(checks []*check, r *refusal) {
	var carriers []*Pod
	rule := fmt.Sprintf("%d conflicts or limits", len(checks))
	for _, c := range checks[:min(len(checks), maxExamples+1)] {
		carriers = append(carriers, d.carriers(c, r.nodes)...)
	}
	seen := slices.IndexFunc(carriers, func(p *Pod) bool { return d.s.audience.Sees(p.Namespace) })
	if seen < 0 {
		r.Rule = "rule of " + Stranger
		r.verb, r.phrase = is, "closed by a "+r.Rule
		return
	}
	if len(checks) == 1 {
		rule = d.countingText(d.s.ruleBehind(checks[0], carriers[seen]))
	}
	slices.SortFunc(carriers, ComparePods)
	if carriers = slices.Compact(carriers); len(carriers) == 1 {
		r.Rule = fmt.Sprintf("%s that placed pod %s has", rule, d.nameExamples(r, carriers))
	} else {
		r.Rule = fmt.Sprintf("%s that placed pods have (%s)", rule, d.nameExamples(r, carriers))
	}
	r.verb, r.phrase = is, "closed by the "+r.Rule
}

func (d *decision) describeShortage(request resourceAmount, short bitset.Set) *refusal {
	name := request.name.Value()
	r := &refusal{
		Cause: &v1.Cause{
			Kind: v1.Cause_KIND_RESOURCE, Owner: v1.Cause_OWNER_POD,
			Field: "requests." + name, Rule: fmt.Sprintf("request for %s %s", request.amount, name),
		},
		nodes: short, verb: lacks,
	}
	if request.name == podsResource {
		r.Owner, r.Field, r.Rule, r.phrase = v1.Cause_OWNER_NODE, "", "capacity in pods", "room for another pod"
		return r
	}
	mostFree, declared := quantity.Amount(0), false
	for slot := range short.All() {
		if item := d.s.hosts.items[slot].stock.find(request.name); item != nil && item.declared {
			mostFree, declared = max(mostFree, item.capacity-item.used), true
		}
	}
	switch {
	case mostFree > 0:
		r.Detail = fmt.Sprintf("at most %s free", mostFree)
	case declared:
		r.Detail = "none free"
	default:
		r.Detail = "none declared"
	}
	r.phrase = fmt.Sprintf("%s (needs %s, %s)", name, request.amount, r.Detail)
	return r
}

func (d *decision) weightText(w *weight) string {
	switch {
	case w.taint != nil:
		return "taint " + w.taint.String()
	case w.preference == nil:
		return d.ruleText(&w.term)
	case w.preference.ofProfile:
		return fmt.Sprintf("preference for %s of profile %s", shorten(w.preference.nodes.key), d.binding.profile.Object.GetName())
	default:
		return "preference for " + shorten(w.preference.nodes.key)
	}
}

// ruleText names one of the pod's rules, and the profile if it is the profile's.
func (d *decision) ruleText(t *term) string {
	text := d.countingText(t.boundRule)
	if t.kind == v1.Cause_KIND_SPREAD && len(t.spread.GetShares()) > 0 {
		text += " by shares"
	}
	if t.owner == v1.Cause_OWNER_PROFILE {
		text += " of profile " + d.binding.profile.Object.GetName()
	}
	return text
}

func (d *decision) countingText(r *boundRule) string {
	kind, bound, pods := r.kind, r.bound, shorten(r.pods.WithoutNamespace(d.pod.Namespace).String())
	per := " per " + r.counter.topology.per
	if r.counter.topology.per == selector.Name {
		per = " per node"
	}
	switch {
	case kind == v1.Cause_KIND_CONFLICT && per == " per node":
		return "conflict with " + pods
	case kind == v1.Cause_KIND_CONFLICT:
		return "conflict with " + pods + per
	case kind == v1.Cause_KIND_LIMIT:
		return fmt.Sprintf("limit of %d %s%s", bound, pods, per)
	case kind == v1.Cause_KIND_AFFINITY && bound == 1:
		return "affinity to " + pods + per
	case kind == v1.Cause_KIND_AFFINITY:
		return fmt.Sprintf("affinity to %d %s%s", bound, pods, per)
	default:
		return fmt.Sprintf("spread of %s%s with skew %d", pods, per, bound)
	}
}

// missingKeys returns those of the keys that some of the nodes lack.
func (d *decision) missingKeys(keys []string, nodes bitset.Set) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		for slot := range nodes.All() {
			if _, ok := d.s.hosts.items[slot].labels.Get(key); !ok {
				return false
			}
		}
		return true
	})
}

// emptiestDomains says what holds a spread back.
func emptiestDomains(t *term) string {
	c := t.counter
	if domains, want := c.domainCount(), int(t.spread.GetMinDomains()); domains < want {
		return fmt.Sprintf("it needs %d domains and has %d", want, domains)
	}
	floor := c.floor(0)
	var names []string
	for _, domain := range c.topology.domains {
		if c.counts[domain] == floor && c.eligible.nodes.Intersects(domain.nodes) {
			names = keepFirst(names, strings.TrimPrefix(domain.name, selector.Name+"="), strings.Compare)
		}
	}
	return fmt.Sprintf("the fewest is %d, in %s", floor, listExamples(names))
}

// matchingPods returns the first pods that a rule counts in the nodes' domains.
func (d *decision) matchingPods(t *term, nodes bitset.Set) []*Pod {
	var pods []*Pod
	c, candidates, visits := t.counter, d.s.SelectPods(t.pods, Placed), 0
	oneNode := c.key.topology.per == selector.Name && nodes.Len() == 1
	if oneNode {
		for slot := range nodes.All() {
			candidates = slices.Values(d.s.hosts.items[slot].pods)
		}
	}
	for p := range candidates {
		if visits++; inDomains(p, c.topology, nodes) && (!oneNode || d.s.Matches(t.pods, p)) {
			pods = keepFirst(pods, p, ComparePods)
		}
	}
	d.s.effort += visits / visitsPerStep
	return pods
}

// carriers returns the first pods that carry a guard in the nodes' domains.
func (d *decision) carriers(c *check, nodes bitset.Set) (pods []*Pod) {
	g := c.guard
	for t := range g.templates {
		d.s.effort += len(t.placed) / visitsPerStep
		for _, p := range t.placed {
			if inDomains(p, g.counter.topology, nodes) && d.s.ruleBehind(c, p) != nil {
				pods = keepFirst(pods, p, ComparePods)
			}
		}
	}
	return pods
}

func inDomains(p *Pod, t *topology, nodes bitset.Set) bool {
	if p.host == nil {
		return false
	}
	domain := t.domainOf[p.host.slot]
	return domain != nil && nodes.Intersects(domain.nodes)
}

// keepFirst keeps a sorted list of the first items seen: one more than are
// shown, to tell whether there are more.
func keepFirst[T any](first []T, item T, compare func(a, b T) int) []T {
	if len(first) > maxExamples && compare(item, first[maxExamples]) > 0 {
		return first
	}
	at, _ := slices.BinarySearchFunc(first, item, compare)
	first = slices.Insert(first, at, item)
	return first[:min(len(first), maxExamples+1)]
}

// nameExamples puts pods in a cause, and returns them as text.
func (d *decision) nameExamples(r *refusal, pods []*Pod) string {
	var names []string
	for _, p := range pods {
		if d.s.audience.Sees(p.Namespace) {
			name := p.Namespace + "/" + p.Name
			if len(names) < maxExamples {
				r.Pods = append(r.Pods, name)
			}
			names = append(names, strings.TrimPrefix(name, d.pod.Namespace+"/"))
		}
	}
	if len(names) < len(pods) {
		names = append(names, Stranger)
	}
	return listExamples(names)
}

func listExamples(names []string) string {
	if len(names) > maxExamples {
		return strings.Join(names[:maxExamples], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}

func parenthesis(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func shorten(text string) string {
	if len(text) <= maxSelectorText {
		return text
	}
	return strings.ToValidUTF8(text[:maxSelectorText], "") + "..."
}
