package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A cause is a refusal in words.
type cause struct {
	*v1.Cause
	// verb and phrase complete "3 nodes ...".
	verb   verb
	phrase string
}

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

func describe(p *placement.Pod, r *placement.Refusal, audience Audience) cause {
	c := cause{Cause: &v1.Cause{Kind: r.Kind, Owner: r.Owner, RefusedNodes: r.Nodes, FirstNodes: r.First, SoleNodes: r.Sole}}
	switch r.Kind {
	case v1.Cause_KIND_GATE:
		c.Field, c.Rule = "gates", gatesText(p)
		c.verb, c.phrase = is, "behind its "+c.Rule
	case v1.Cause_KIND_PINNED:
		c.Field, c.Rule = "node", "pin to "+p.Pin
		if r.Domain != "" {
			c.Field, c.Rule = "", "domain "+r.Domain
			c.verb, c.phrase = is, "outside its "+c.Rule
		}
	case v1.Cause_KIND_LOST:
		c.Rule, c.verb, c.phrase = "loss of the node", is, "lost"
	case v1.Cause_KIND_NODE_SELECTOR:
		nodes := shorten(r.Selector)
		c.Field, c.Rule, c.verb, c.phrase = "nodes", "node selector "+nodes, doesNot, "match "+nodes
		if r.Own {
			c.Field, c.phrase = "own.nodes", "match its own "+nodes
		} else if r.Owner == v1.Cause_OWNER_PROFILE {
			c.verb, c.phrase = is, fmt.Sprintf("outside profile %s (%s)", p.Spec.Profile(), nodes)
			c.Rule += ofProfile(p)
		}
	case v1.Cause_KIND_CORDON:
		c.Rule, c.verb, c.phrase = "cordon", is, "cordoned"
	case v1.Cause_KIND_TAINT:
		if c.Rule = "taint " + r.Taint.String(); r.Joined > 1 {
			c.Rule = fmt.Sprintf("taint %s:%s (%d values)", r.Taint.Key, r.Taint.Effect, r.Joined)
		}
		if r.Taint.ToleratedBy(p.Spec.Object.GetTolerations(), false) {
			c.Detail = "its toleration has run out"
		}
		c.verb, c.phrase = has, "the "+c.Rule+parenthesis(c.Detail)
	case v1.Cause_KIND_QUOTA:
		c.Rule, c.Detail = quotaText(r.Overrun, p.Namespace)
		c.verb, c.phrase = would, "pass the "+c.Rule+parenthesis(c.Detail)
	case v1.Cause_KIND_HELD:
		if c.Rule = "hold for " + c.nameExamples(p, []*placement.Pod{r.Holder}, audience); r.Hold.Object.GetStart() != 0 {
			c.Detail = "open to pods that end by " + time.Unix(int64(r.Hold.Object.GetStart()), 0).UTC().Format(time.RFC3339)
		}
		c.verb, c.phrase = is, "held"+strings.TrimPrefix(c.Rule, "hold")+parenthesis(c.Detail)
	case v1.Cause_KIND_RESOURCE:
		c.describeShortage(r)
	default:
		if r.Owner == v1.Cause_OWNER_PLACED_POD {
			c.describeGuards(p, r, audience)
		} else {
			c.describeRule(p, r, audience)
		}
	}
	if r.Outgoing != nil {
		note := OutgoingText(r.Outgoing, p.Namespace, audience)
		if c.phrase += " while " + note + " has yet to stop"; c.Detail != "" {
			c.Detail += "; "
		}
		c.Detail += note + " has yet to stop"
	}
	return c
}

func (c *cause) describeRule(p *placement.Pod, r *placement.Refusal, audience Audience) {
	c.Field, c.Rule = r.Rule.Field, ruleText(p, r.Rule)
	switch r.Kind {
	case v1.Cause_KIND_UNLABELED:
		label := "label " + strings.Join(r.MissingKeys, " or ")
		c.verb, c.phrase = lacks, fmt.Sprintf("the %s for the %s", label, c.Rule)
		c.Rule = fmt.Sprintf("missing %s for the %s", label, c.Rule)
	case v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT:
		c.verb, c.phrase = is, "at the "+c.Rule
		if r.Rule.Port != 0 {
			c.verb, c.phrase = has, fmt.Sprintf("port %d taken", r.Rule.Port)
		} else if r.Kind == v1.Cause_KIND_CONFLICT {
			c.verb, c.phrase = conflicts, strings.TrimPrefix(c.Rule, "conflict ")
		}
		c.phrase += parenthesis(c.nameExamples(p, r.Counted, audience))
	case v1.Cause_KIND_AFFINITY:
		if r.NonePlaced {
			c.Detail = "no such pod is placed"
		}
		c.verb, c.phrase = doesNot, "meet the "+c.Rule+parenthesis(c.Detail)
	case v1.Cause_KIND_SPREAD:
		c.Detail = fmt.Sprintf("the fewest is %d, in %s", r.Fewest, listExamples(r.Emptiest))
		if want := int(r.Rule.Spread.GetMinDomains()); r.Domains < want {
			c.Detail = fmt.Sprintf("it needs %d domains and has %d", want, r.Domains)
		}
		c.verb, c.phrase = would, "break the "+c.Rule+parenthesis(c.Detail)
	}
}

// describeGuards is for the rules of placed pods, which their audience alone may read.
func (c *cause) describeGuards(p *placement.Pod, r *placement.Refusal, audience Audience) {
	seen := slices.IndexFunc(r.Carriers, func(other placement.Carrier) bool { return audience.Sees(other.Pod.Namespace) })
	if seen < 0 {
		c.Rule = "rule of " + HiddenPod
		c.verb, c.phrase = is, "closed by a "+c.Rule
		return
	}
	rule := fmt.Sprintf("%d conflicts or limits", r.Joined)
	if r.Joined == 1 {
		rule = countingText(p, r.Carriers[seen].Rule)
	}
	var pods []*placement.Pod
	for _, carrier := range r.Carriers {
		pods = append(pods, carrier.Pod)
	}
	slices.SortFunc(pods, placement.ComparePods)
	if pods = slices.Compact(pods); len(pods) == 1 {
		c.Rule = fmt.Sprintf("%s that placed pod %s has", rule, c.nameExamples(p, pods, audience))
	} else {
		c.Rule = fmt.Sprintf("%s that placed pods have (%s)", rule, c.nameExamples(p, pods, audience))
	}
	c.verb, c.phrase = is, "closed by the "+c.Rule
}

func (c *cause) describeShortage(r *placement.Refusal) {
	if c.verb = lacks; r.Request.Name == model.PodsResource {
		c.Rule, c.phrase = "capacity in pods", "room for another pod"
		return
	}
	switch {
	case r.MostFree > 0:
		c.Detail = fmt.Sprintf("at most %s free", r.MostFree)
	case r.Declared:
		c.Detail = "none free"
	default:
		c.Detail = "none declared"
	}
	name := r.Request.Name.Value()
	c.Field, c.Rule = "requests."+name, fmt.Sprintf("request for %s %s", r.Request.Amount, name)
	c.phrase = fmt.Sprintf("%s (needs %s, %s)", name, r.Request.Amount, c.Detail)
}

// nameExamples lists in the cause some pods that are in p's way, and returns them as text.
func (c *cause) nameExamples(p *placement.Pod, others []*placement.Pod, audience Audience) string {
	var names []string
	for _, other := range others {
		if audience.Sees(other.Namespace) {
			name := other.Namespace + "/" + other.Name
			if len(names) < placement.MaxExamples {
				c.Pods = append(c.Pods, name)
			}
			names = append(names, strings.TrimPrefix(name, p.Namespace+"/"))
		}
	}
	if len(names) < len(others) {
		names = append(names, HiddenPod)
	}
	return listExamples(names)
}
