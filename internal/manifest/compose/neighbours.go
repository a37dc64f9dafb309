package compose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A neighbour is a rule's reference to other containers.
type neighbour struct {
	pods selector.Selector
	from value
	name string // if the rule names them
}

func (s *service) addClassicAffinity(r classicRule) {
	var pods selector.Selector
	switch r.key {
	case "container":
		pods = s.containers(r.from, r.operand, r.pattern())
	case "image":
		pods = r.images()
		if r.negated || r.soft {
			r.from.warnf("schedd knows the images that pods run, not those that a node has pulled")
		} else {
			r.from.warnf("made soft: schedd knows the images that pods run, not those that a node has pulled")
			r.soft = true
		}
	default:
		labelled, _ := r.test(r.key, false)
		pods = selector.And(labelled, selector.Selector{{selector.AnyNamespace()}})
	}
	if r.key != "container" {
		s.neighbours = append(s.neighbours, neighbour{pods: pods})
	}
	var weight *int32
	if r.soft {
		weight = new(int32(softWeight))
	}
	switch {
	case len(pods) == 0: // an error was reported
	case !r.negated:
		addRule(s, r.from, "spec.affinities", &s.spec.Affinities, &v1.Affinity{Pods: pods.String(), Weight: weight})
	default:
		addRule(s, r.from, "spec.conflicts", &s.spec.Conflicts, &v1.Conflict{Pods: pods.String(), Weight: weight})
		if !r.soft && !s.isAmong(pods) {
			r.from.warnf("%.80q also keeps those containers off this service's nodes, where classic Swarm would let them come later", r.text)
		}
	}
}

// containers selects pods by a container's name: the one that Docker would give it,
// in any namespace, or in this one the name of the pod or its service.
func (s *service) containers(from value, name, pattern string) selector.Selector {
	var pods selector.Selector
	for _, key := range []string{selector.Name, selector.Group, containerLabel} {
		term, ok := newTerm(from, key, name, pattern, false)
		if !ok {
			return nil
		}
		pods = append(pods, selector.Alternative{term})
	}
	pods[2] = append(pods[2], selector.AnyNamespace())
	s.neighbours = append(s.neighbours, neighbour{pods, from, name})
	return pods
}

// images selects pods by their image, with its tag or without.
func (r classicRule) images() (pods selector.Selector) {
	anyTag := r
	if !r.isRegexp() {
		anyTag.operand += ":*"
	} else if body, anchored := strings.CutSuffix(r.operand, "$/"); anchored {
		anyTag.operand = body + ":/"
	}
	for _, form := range []classicRule{r, anyTag} {
		term, ok := newTerm(r.from, imageLabel, form.operand, form.pattern(), false)
		if !ok {
			return nil
		}
		pods = append(pods, selector.Alternative{term, selector.AnyNamespace()})
	}
	return pods
}

// addCompanions keeps a container with those whose volumes or namespaces it uses.
func (s *service) addCompanions() {
	join := func(from value, reference string) {
		sort, rest, _ := strings.Cut(reference, ":")
		name, _, _ := strings.Cut(rest, ":")
		var pods selector.Selector
		if sort == "container" {
			pods = s.containers(from, name, "")
		} else if term, ok := newTerm(from, selector.Group, name, "", false); ok {
			pods = selector.Selector{{term}}
			s.neighbours = append(s.neighbours, neighbour{pods, from, name})
		}
		if len(pods) > 0 && len(s.spec.GetAffinities()) <= maxRules {
			addRule(s, from, "spec.affinities", &s.spec.Affinities, &v1.Affinity{Pods: pods.String()})
		}
	}
	for _, key := range []string{"network_mode", "net", "pid", "ipc"} {
		v := s.in.get(key)
		if text := v.text(); strings.HasPrefix(text, "service:") || strings.HasPrefix(text, "container:") {
			join(v, text)
		}
	}
	for _, item := range s.in.get("volumes_from").items() {
		if text := item.text(); strings.HasPrefix(text, "container:") {
			join(item, text)
		} else {
			join(item, "service:"+text)
		}
	}
	if s.classic {
		for _, item := range s.in.get("links").items() {
			join(item, "service:"+item.text())
		}
		for _, item := range s.in.get("external_links").items() {
			join(item, "container:"+item.text())
		}
	}
}

// isAmong reports whether a selector picks the service's first pod.
func (s *service) isAmong(pods selector.Selector) bool {
	name, namespace := s.group.GetName(), cmp.Or(s.group.GetNamespace(), "default")
	return pods.Matches(&selector.Labels{Name: name + "-0", Namespace: namespace, Group: name, Own: s.spec.GetLabels()})
}

// warnOfUnknownNames warns of names that match no service. A conflict with one would
// do nothing, in silence.
func warnOfUnknownNames(services []*service) {
	for _, s := range services {
		for _, n := range s.neighbours {
			if n.name != "" && !slices.ContainsFunc(services, func(other *service) bool { return other.isAmong(n.pods) }) {
				n.from.warnf("%.80q matches no container of this stack; if it starts with the project's name, give that with -n", n.name)
			}
		}
	}
}

// neighboursFirst orders services so that each follows those that its rules are
// about. Otherwise web, which avoids db, could take every node before db has one.
func neighboursFirst(services []*service) (ordered []*service) {
	visited := map[*service]bool{}
	var visit func(*service)
	visit = func(s *service) {
		visited[s] = true
		for _, n := range s.neighbours {
			for _, other := range services {
				if !visited[other] && other.isAmong(n.pods) {
					visit(other)
				}
			}
		}
		ordered = append(ordered, s)
	}
	for _, s := range services {
		if !visited[s] {
			visit(s)
		}
	}
	return ordered
}
