//go:build linux

package main

import (
	"errors"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A placement is a pod and the node that it was given.
type placement struct {
	reason               string // why it has no node
	namespace, pod, node string
	spec                 *v1.PodSpec
}

// A checker judges placements by counting. It shares no code with the scheduler
// and knows only the hard rules that the workloads use, so it fails on any other.
// The pods that have rules must be of one namespace.
type checker struct {
	nodes map[string]*v1.Node
	// domains has the number of values of each node label.
	domains map[string]int
}

func newChecker(nodes []*v1.Node) *checker {
	c := &checker{nodes: map[string]*v1.Node{}, domains: map[string]int{"": len(nodes)}}
	seen := map[label]bool{}
	for _, node := range nodes {
		c.nodes[node.Name] = node
		for key, value := range node.Labels {
			if l := (label{key, value}); !seen[l] {
				seen[l] = true
				c.domains[key]++
			}
		}
	}
	return c
}

type label struct{ key, value string }

// A selection is a selector of the form key=value or key=value,!without.
type selection struct {
	label
	without string
}

var selectionSyntax = regexp.MustCompile(`^([a-z]+)=([a-z0-9-]+)(?:,!([a-z0-9-]+))?$`)

func parseSelection(selector string) (s selection, known bool) {
	parts := selectionSyntax.FindStringSubmatch(selector)
	if parts == nil {
		return s, false
	}
	return selection{label{parts[1], parts[2]}, parts[3]}, true
}

func (s selection) matches(labels map[string]string) bool {
	_, excluded := labels[s.without]
	return labels[s.key] == s.value && !excluded
}

// A rule is a hard conflict, limit or spread.
type rule struct {
	pods selection
	// per is the node label that makes a domain, or empty for each node.
	per string
	// A limit has most and a spread has maxSkew. A conflict has neither.
	most, maxSkew int
}

// check takes a spread to hold at the end, which is so unless an app is released in part.
func (c *checker) check(placed []placement) error {
	for _, p := range placed {
		if c.nodes[p.node] == nil {
			return fmt.Errorf("pod %s is on %q, which is no node", p.pod, p.node)
		}
		if err := checkNodeSelector(p.spec.Nodes, c.nodes[p.node]); err != nil {
			return fmt.Errorf("pod %s on %s: %w", p.pod, p.node, err)
		}
	}
	return errors.Join(c.checkCapacity(placed), c.checkRules(placed))
}

func checkNodeSelector(selector string, node *v1.Node) error {
	if selector == "" {
		return nil
	}
	want, known := parseSelection(selector)
	if !known {
		return errUnknownRule
	}
	if !want.matches(node.Labels) {
		return fmt.Errorf("the node does not match %s", selector)
	}
	return nil
}

func (c *checker) checkCapacity(placed []placement) error {
	type stock struct{ node, resource string }
	used, amounts := map[stock]int64{}, map[string]int64{"": 0}
	thousandths := func(text string) int64 {
		if _, ok := amounts[text]; !ok {
			quantity := resource.MustParse(text) // the cluster has accepted it
			amounts[text] = quantity.MilliValue()
		}
		return amounts[text]
	}
	for _, p := range placed {
		used[stock{p.node, "pods"}] += 1000
		for name, amount := range p.spec.Requests {
			used[stock{p.node, name}] += thousandths(amount)
		}
	}
	for s, amount := range used {
		if capacity := c.nodes[s.node].Capacity[s.resource]; amount > thousandths(capacity) {
			return fmt.Errorf("node %s is over its capacity of %q %s", s.node, capacity, s.resource)
		}
	}
	return nil
}

func (c *checker) checkRules(placed []placement) error {
	rulesOf, selecting, counts := map[*v1.PodSpec][]rule{}, map[label][]rule{}, map[rule]map[string]int{}
	for _, p := range placed {
		if _, ok := rulesOf[p.spec]; ok {
			continue
		}
		rules, err := hardRules(p.spec)
		if err != nil {
			return fmt.Errorf("pod %s: %w", p.pod, err)
		}
		rulesOf[p.spec] = rules
		for _, r := range rules {
			if counts[r] == nil {
				counts[r], selecting[r.pods.label] = map[string]int{}, append(selecting[r.pods.label], r)
			}
		}
	}
	for _, p := range placed {
		for key, value := range p.spec.Labels {
			for _, r := range selecting[label{key, value}] {
				if r.pods.matches(p.spec.Labels) {
					counts[r][c.domain(p, r)]++
				}
			}
		}
	}
	for _, p := range placed {
		for _, r := range rulesOf[p.spec] {
			if err := c.judge(p, r, counts[r]); err != nil {
				return fmt.Errorf("pod %s on %s breaks its rule about %s=%s: %w", p.pod, p.node, r.pods.key, r.pods.value, err)
			}
		}
	}
	return nil
}

func (c *checker) judge(p placement, r rule, counts map[string]int) error {
	domain := c.domain(p, r)
	here := counts[domain]
	if domain == "" {
		return fmt.Errorf("the node has no label %s", r.per)
	}
	if r.most > 0 {
		if here > r.most {
			return fmt.Errorf("%s has %d pods, over the limit of %d", domain, here, r.most)
		}
		return nil
	}
	if r.maxSkew == 0 {
		if r.pods.matches(p.spec.Labels) {
			here--
		}
		if here > 0 {
			return fmt.Errorf("it conflicts with %d pods in %s", here, domain)
		}
		return nil
	}
	fewest := 0
	if len(counts) == c.domains[r.per] {
		fewest = here
		for _, n := range counts {
			fewest = min(fewest, n)
		}
	}
	if here-fewest > r.maxSkew {
		return fmt.Errorf("the spread has %d pods in %s and %d in another domain", here, domain, fewest)
	}
	return nil
}

func (c *checker) domain(p placement, r rule) string {
	if r.per == "" {
		return p.node
	}
	return c.nodes[p.node].Labels[r.per]
}

var errUnknownRule = errors.New("it has a rule that the checker does not know")

func hardRules(spec *v1.PodSpec) (rules []rule, err error) {
	if len(spec.Affinities) > 0 {
		return nil, errUnknownRule
	}
	add := func(r rule, pods string, per []string) {
		var known bool
		if r.pods, known = parseSelection(pods); !known || len(per) > 1 {
			err = errUnknownRule
		} else if len(per) == 1 {
			r.per = per[0]
		}
		rules = append(rules, r)
	}
	for _, conflict := range spec.Conflicts {
		if conflict.Weight == nil {
			add(rule{}, conflict.Pods, conflict.Per)
		}
	}
	for _, limit := range spec.Limits {
		if limit.GetMax() == 0 {
			return nil, errUnknownRule
		}
		if limit.Weight == nil {
			add(rule{most: int(limit.GetMax())}, limit.Pods, limit.Per)
		}
	}
	for _, spread := range spec.Spreads {
		if spread.MinDomains != nil {
			return nil, errUnknownRule
		}
		if !spread.Soft {
			add(rule{maxSkew: max(1, int(spread.GetMaxSkew()))}, spread.Pods, spread.Per)
		}
	}
	return rules, err
}
