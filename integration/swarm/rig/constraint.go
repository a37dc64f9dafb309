package main

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/moby/swarmkit/v2/api"
)

func (d dice) addConstraints(s *service, nodes []*api.Node) {
	var items []string
	for range pick(d, 1, 1, 1, 2, 2, 3) {
		key, value := d.comparison(s, pick(d, nodes...))
		if d.chance(25) {
			value = pick(d, strings.ToUpper, strings.ToLower)(value)
		}
		operator, space := pick(d, "==", "!="), pick(d, " ", " ", "")
		s.tag("constraint." + operator)
		text := key + space + operator + space + value
		s.Spec.Task.Placement.Constraints = append(s.Spec.Task.Placement.Constraints, text)
		items = append(items, strconv.Quote(text))
	}
	s.placement = append(s.placement, "constraints: "+list(items))
}

// comparison returns the two sides of a constraint. Most are true of the node.
func (d dice) comparison(s *service, n *api.Node) (key, value string) {
	if d.chance(45) {
		l := pick(d, labels...)
		if l.engine {
			s.tag("constraint.engine.labels")
		} else {
			s.tag("constraint.node.labels")
		}
		return d.spell(l), cmp.Or(l.on(n)[l.key], pick(d, l.values[0], "none", "*"))
	}
	if d.chance(4) {
		s.tag("constraint.unknown")
		return pick(d, "node.name", "zone", "node.label.zone"), "a"
	}
	about := n.Description
	field := pick(d,
		[2]string{"node.id", n.ID},
		[2]string{"node.hostname", about.Hostname},
		[2]string{"node.role", strings.ToLower(n.Role.String())},
		[2]string{"node.platform.os", about.Platform.OS},
		[2]string{"node.platform.arch", pick(d, about.Platform.Architecture, about.Platform.Architecture, "amd64")},
		[2]string{"node.ip", pick(d, n.Status.Addr, n.Status.Addr, "10.0.1.0/24", "10.0.0.0/23", "10.0.2.70/26", "0.0.0.0/0", "10.0.1")},
	)
	key, value = field[0], field[1]
	s.tag("constraint." + key)
	if d.chance(10) {
		key = strings.ToUpper(key)
	}
	return key, value
}

// spell names a label. The case of the prefix does not matter, and that of the key does.
func (d dice) spell(l label) string {
	if d.chance(10) {
		return strings.ToUpper(strings.TrimSuffix(l.descriptor(), l.key)) + l.key
	}
	return l.descriptor()
}
