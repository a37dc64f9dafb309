package compose

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// docker stack merges files otherwise than Compose does. This file takes from a
// service's layers what it would drop, so that the group and the definition agree.

// A zeroField is one that docker stack cannot tell from an absent one when it is
// empty or zero. replicas is not among them.
type zeroField struct {
	keys []string
	zero *regexp.Regexp
}

var (
	emptyText  = regexp.MustCompile(`^$`)
	zeroAmount = regexp.MustCompile(`^0+(\.0+)? ?[A-Za-z]*$`)

	zeroFields = []zeroField{
		{[]string{"image"}, emptyText},
		{[]string{"container_name"}, emptyText},
		{[]string{"logging", "driver"}, emptyText},
		{[]string{"deploy", "mode"}, emptyText},
		{[]string{"deploy", "placement", "max_replicas_per_node"}, zeroAmount},
		{[]string{"deploy", "resources", "reservations", "cpus"}, emptyText}, // it is kept as text, so 0 counts
		{[]string{"deploy", "resources", "reservations", "memory"}, zeroAmount},
	}
)

// overrideAsStack drops what does not survive docker stack's merge.
func (s *service) overrideAsStack() {
	if s.layers[0].owner == s.layers[len(s.layers)-1].owner {
		return
	}
	s.dropRepublishedPorts()
	for _, field := range zeroFields {
		s.dropZeros(field)
	}
	s.in = s.merge()
}

func (s *service) dropZeros(field zeroField) {
	v := s.in.get(field.keys...)
	var standing *layer // that gave the last value other than zero
	for _, from := range v.sources {
		switch l := &s.layers[from.layer]; {
		case !field.zero.MatchString(from.node.Text):
			standing = l
		case standing != nil && standing.owner != l.owner:
			zero := from.valueAt(v.path)
			zero.warnf("%q overrides nothing, as in docker stack; write !reset null to remove the earlier value", zero.text())
			l.edit(field.keys[:len(field.keys)-1], func(n *document.Node) {
				n.Fields = slices.DeleteFunc(n.Fields, func(f document.Field) bool { return f.Key == field.keys[len(field.keys)-1] })
			})
		}
	}
}

// A portSpan is what an item of ports publishes.
type portSpan struct {
	item              value
	index             int // in its list
	first, last       int
	address, protocol string
}

var (
	shortPort = regexp.MustCompile(`^(?:\[?(.*?)\]?:)?(\d+(?:-\d+)?):[\d-]+(?:/(\w+))?$`)
	anyHost   = []string{"", "0.0.0.0"}
)

// spanOf reads only the ends of a range, which is costly to write out.
func spanOf(item value, index int) (portSpan, bool) {
	n := item.at.node
	address, published, protocol := n.TextOf("host_ip"), n.TextOf("published"), n.TextOf("protocol")
	if parts := shortPort.FindStringSubmatch(n.Text); parts != nil {
		address, published, protocol = parts[1], parts[2], parts[3]
	}
	low, high, _ := strings.Cut(published, "-")
	first, _ := strconv.Atoi(low)
	last, _ := strconv.Atoi(cmp.Or(high, low))
	return portSpan{item, index, first, last, address, strings.ToLower(cmp.Or(protocol, "tcp"))}, 0 < first && first <= last
}

func (p portSpan) covers(old portSpan) bool {
	return p.first <= old.first && old.last <= p.last &&
		(p.address == old.address || slices.Contains(anyHost, p.address) || slices.Contains(anyHost, old.address))
}

// dropRepublishedPorts goes by the published number alone, whatever the target and
// the protocol.
func (s *service) dropRepublishedPorts() {
	var standing []portSpan
	ports := s.in.get("ports")
	for _, from := range ports.sources {
		var own []portSpan
		for i, n := range from.node.Items {
			if span, ok := spanOf(from.child(n, n.Line).valueAt(ports.path.Index(i)), i); ok {
				own = append(own, span)
			}
		}
		dropped := map[int][]int{} // indexes, by layer
		standing = slices.DeleteFunc(standing, func(old portSpan) bool {
			at := slices.IndexFunc(own, func(p portSpan) bool { return p.covers(old) })
			if at < 0 || s.layers[old.item.at.layer].owner == s.layers[from.layer].owner {
				return false
			}
			if !slices.ContainsFunc(own[at:], func(p portSpan) bool { return p.covers(old) && p.protocol == old.protocol }) {
				own[at].item.warnf("replaces the %.10s port of that number at %s, as in docker stack", old.protocol, old.item.at.scope.Position(old.item.at.line))
			}
			dropped[old.item.at.layer] = append(dropped[old.item.at.layer], old.index)
			return true
		})
		for l, indexes := range dropped {
			s.layers[l].edit([]string{"ports"}, func(list *document.Node) {
				for _, i := range indexes {
					// The others keep their indexes, for messages.
					list.Items[i] = &document.Node{Tag: resetTag, Line: list.Items[i].Line}
				}
			})
		}
		standing = append(standing, own...)
	}
}

// edit changes a copy of the map or list that keys lead to, in both forms of a layer.
func (l *layer) edit(keys []string, change func(*document.Node)) {
	l.node, l.written = edited(l.node, keys, change), edited(l.written, keys, change)
}

func edited(n *document.Node, keys []string, change func(*document.Node)) *document.Node {
	out := *n
	out.Items, out.Fields = slices.Clone(n.Items), slices.Clone(n.Fields)
	if len(keys) == 0 {
		change(&out)
	} else if i := slices.IndexFunc(n.Fields, func(f document.Field) bool { return f.Key == keys[0] }); i >= 0 {
		out.Fields[i].Value = edited(n.Fields[i].Value, keys[1:], change)
	}
	return &out
}

// A declaration is an entry of a top-level section, such as a volume, in one file.
type declaration struct {
	file *file
	document.Field
}

// declarations returns the entries for a name that count. docker stack takes the
// last one whole, where Compose merges them.
func (s *service) declarations(section, name string) (all []declaration) {
	for _, f := range s.stack.files {
		field, ok := f.root.Get(section).Field(name)
		if !ok {
			continue
		}
		if !s.oldFormat && len(all) > 0 {
			old := all[0]
			if i := slices.IndexFunc(old.Value.Fields, func(key document.Field) bool { _, ok := field.Value.Field(key.Key); return !ok }); i >= 0 && field.Value.Tag == "" {
				f.scope.Warnf(field.Line, "%s: replaces the whole entry at %s, as in docker stack, so its %.80q is gone; repeat what should stay",
					document.Path(section).Field(name), old.file.scope.Position(old.Line), old.Value.Fields[i].Key)
			}
			all = nil
		}
		all = append(all, declaration{f, field})
	}
	return all
}

// declared returns a scalar of a top-level entry. Only that is substituted, since the
// rest may need a password that is for the starter to set.
func (s *service) declared(section, name string, keys ...string) value {
	entry := value{path: document.Path(section).Field(name), at: s.in.at}
	for _, d := range s.declarations(section, name) {
		entry.add(source{file: d.file, scope: d.file.scope, node: d.Value, line: d.Line})
	}
	v := entry.get(keys...)
	if v.present() {
		v.at.node = v.at.file.substitute(v.at.node)
	}
	return v
}
