package main

import (
	"maps"
	"slices"

	"github.com/moby/swarmkit/v2/api"
)

// fullDomainTag marks a service with a preference under which some domain has less room
// than an equal share.
const fullDomainTag = "spread.full domain"

// A domain is the nodes with the same values for the first few preferences, or one node.
// It gets Least or Most tasks, as ties fall.
type domain struct {
	Nodes []string `json:"nodes"`
	Least int      `json:"least"`
	Most  int      `json:"most"`
}

func within(domains []domain, hosts []string) bool {
	return !slices.ContainsFunc(domains, func(d domain) bool {
		count := 0
		for _, host := range hosts {
			if slices.Contains(d.Nodes, host) {
				count++
			}
		}
		return count < d.Least || count > d.Most
	})
}

// divide returns the domains inside a parent, at every level, that may get a task.
func (q question) divide(parent domain, nodes []*api.Node, levels []label) ([]domain, error) {
	valueOf, members := map[string]string{}, map[string][]*api.Node{}
	for _, n := range nodes {
		value := n.ID
		if len(levels) > 0 {
			value = levels[0].on(n)[levels[0].key]
		}
		valueOf[n.ID], members[value] = value, append(members[value], n)
	}
	least, most, err := q.rounds(parent, nodes, valueOf)
	if err != nil {
		return nil, err
	}
	var domains []domain
	for _, value := range slices.Sorted(maps.Keys(members)) {
		d := domain{Least: least[value], Most: most[value]}
		if len(levels) > 0 && d.Most*len(members) < parent.Most {
			q.tag(fullDomainTag)
		}
		if d.Most == 0 {
			continue
		}
		for _, n := range members[value] {
			d.Nodes = append(d.Nodes, n.Description.Hostname)
		}
		if domains = append(domains, d); len(levels) == 0 {
			continue
		}
		if len(members) > 1 {
			q.tagDomain(d, value, len(q.levels)-len(levels))
		}
		inner, err := q.divide(d, members[value], levels[1:])
		if err != nil {
			return nil, err
		}
		domains = append(domains, inner...)
	}
	return domains, nil
}

func (q question) tagDomain(d domain, value string, depth int) {
	level := []string{"spread.first", "spread.second", "spread.third"}[depth]
	q.tag(level)
	if value == "" {
		q.tag(level + ".unlabelled")
	}
	if d.Least == d.Most {
		q.tag(level + ".exact")
	} else {
		q.tag(level + ".tied")
	}
}

// rounds has the scheduler place tasks one by one on the parent's nodes. It goes round the
// values, and only the order within a round is a matter of ties. So a value has at least
// what it had at the end of the last round before the parent's Least is passed, and at most
// what it has at the end of the round in which the parent's Most is reached.
func (q question) rounds(parent domain, nodes []*api.Node, valueOf map[string]string) (least, most map[string]int, err error) {
	c := q.cluster
	c.nodes = nodes
	sw, counts, round := c.open(q.Service), map[string]int{}, 0
	for placed := 0; ; placed++ {
		t := sw.schedule(q.Service, "")[0]
		full := !assigned(t)
		if full || counts[valueOf[t.NodeID]] == round {
			if placed <= parent.Least {
				least = maps.Clone(counts)
			}
			if full || placed >= parent.Most {
				return least, counts, sw.close()
			}
			round++
		}
		counts[valueOf[t.NodeID]]++
	}
}
