package compose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The labels that let one service's affinity: find another's containers.
const (
	containerLabel = "compose.schedd/container"
	imageLabel     = "compose.schedd/image"
)

// A service is being translated into a group.
type service struct {
	stack  *stack
	layers []layer
	in     value

	group  *v1.Group
	spec   *v1.PodSpec
	origin document.Origin

	nodes      selector.Selector
	nodeLabels []string    // that its rules read
	neighbours []neighbour // the containers that its rules are about
	// classic says that the service was written for classic Swarm, where every
	// published port is a node's own and a link needs the same node.
	classic bool
}

func newService(st *stack, project, name string, layers []layer) *service {
	var sources []source
	classic := false
	for _, l := range layers {
		// What a service extends is reported as the service's own.
		l.scope = l.file.scope.About("service", name)
		sources = append(sources, l.source)
		// An override often names no version, and must not change what the ports of its base mean.
		if l.file.classic || l.file.root.Get("version") != nil {
			classic = l.file.classic
		}
	}
	in, spec := valueOf(sources...), &v1.PodSpec{Labels: map[string]string{}}
	return &service{
		stack: st, layers: layers, in: in, spec: spec, nodes: selector.Everything(), classic: classic,
		group:  &v1.Group{Namespace: project, Name: name, Spec: spec},
		origin: document.NewOrigin(in.at.scope, in.at.line),
	}
}

// wanted reports whether the service has containers to place, and says why if not.
func (s *service) wanted() bool {
	switch profiles := s.in.get("profiles").items(); {
	case s.group.GetName() == "":
		s.in.errorf("has no name")
	case len(profiles) > 0 && !slices.ContainsFunc(profiles, s.stack.enabled):
		s.in.notef("skipped: COMPOSE_PROFILES does not name its profile %.80q", profiles[0].text())
	case s.in.get("provider").present():
		s.in.notef("skipped: it has a provider, and no container")
	case !s.in.get("image").present() && !s.in.get("build").present():
		s.in.errorf("has neither image nor build; if this file overrides another, give that one first: -f BASE -f OVERRIDE")
	default:
		return true
	}
	return false
}

func (s *service) translate() {
	s.setSize()
	s.addLabels()
	s.addRequests()
	constrained := s.addConstraints()
	hasClassicRules := s.addClassicRules()
	s.classic = s.classic || hasClassicRules && !s.in.get("deploy").present()
	s.addSpreads()
	s.addHostPorts()
	s.addCompanions()
	s.group.Sticky = s.hasNamedVolume()
	// Swarm mode stops a task whose node no longer meets its constraints. Classic
	// Swarm looks at a rule only once.
	s.group.Enforce = constrained && !hasClassicRules && !s.group.GetSticky()
	if nodes := s.nodes.String(); nodes != selector.Everything().String() {
		s.spec.Nodes = nodes
	}
	s.warnOfDropped()
}

// mark records where a field of the group came from, if that is in the file that
// the group is attributed to.
func (s *service) mark(path document.Path, from value) {
	if from.present() && from.at.file == s.in.at.file {
		s.origin.Mark(path, from.at.line)
	}
}

var modes = []string{"replicated", "global", "replicated-job", "global-job"}

func (s *service) setSize() {
	mode, replicas := s.in.get("deploy", "mode"), s.in.get("deploy", "replicas")
	if scale := s.in.get("scale"); !replicas.present() {
		replicas = scale
	} else if scale.present() && scale.count() != replicas.count() {
		scale.errorf("differs from deploy.replicas; remove one of them")
	}
	name := cmp.Or(mode.text(), modes[0])
	switch global := strings.HasPrefix(name, "global"); {
	case !slices.Contains(modes, name):
		mode.errorf("expected one of %s, found %.80q%s", strings.Join(modes, ", "), name, suggest.DidYouMean(name, modes))
	case global && replicas.present():
		replicas.errorf("cannot be combined with mode: %s; remove one of them", name)
	case global:
		s.group.Each = &v1.Each{}
	case replicas.present():
		s.group.Replicas = new(replicas.count())
		s.mark("replicas", replicas)
	default:
		s.group.Replicas = new(int32(1))
	}
	if strings.HasSuffix(name, "-job") {
		mode.warnf("schedd does not count completions; delete the group when the job is done, or it replaces each pod that is released")
	}
}

// addLabels gives the pods their containers' labels. deploy.labels are the service's.
func (s *service) addLabels() {
	for _, e := range s.in.get("labels").entries() {
		if key, text, _ := strings.Cut(e.whole, "="); classicLabels[key] == "" {
			if e.at.node.IsTemplate() {
				e.warnf("%.80q: %s", key, document.KeptTemplate)
			}
			s.label(e.value, key, text)
		}
	}
	if image := s.in.get("image"); image.text() != "" {
		name, _, _ := strings.Cut(image.text(), "@") // affinity:image names a tag, not a digest
		if !strings.Contains(name[strings.LastIndex(name, "/")+1:], ":") {
			name += ":latest"
		}
		s.label(image, imageLabel, name)
	}
	if name := s.in.get("container_name"); name.present() {
		s.label(name, containerLabel, name.text())
	} else if project := s.group.GetNamespace(); project != "" {
		s.label(s.in, containerLabel, project+"_"+s.group.GetName()+"_1")
	}
}

// label sets a label if schedd can hold it. Docker's have no limits, and the long
// ones, such as a proxy's routes, are not there to be selected by.
func (s *service) label(from value, key, text string) {
	var report validate.Report
	if validate.Labels(report.Field("labels"), map[string]string{key: text}); report.Faults() > 0 {
		from.warnf("rules cannot see the label %.80q, whose key or value is too long or has a character that schedd does not allow", key)
		return
	}
	from.warnOfUnset()
	s.spec.Labels[key] = text
}

// warnOfDropped names what bears on placement and has no translation.
func (s *service) warnOfDropped() {
	const useResource = "not translated; give the nodes a capacity such as gpu=2, and reserve it with generic_resources"
	for _, dropped := range []struct {
		value   value
		message string
	}{
		{s.in.get("deploy", "resources", "reservations", "devices"), useResource},
		{s.in.get("gpus"), useResource},
		{s.in.get("devices"), "not translated; add a constraint for the nodes that have them"},
		{s.in.get("platform"), "not translated; add constraints on node.platform.os and node.platform.arch"},
		{s.in.get("label_file"), "not read, so rules do not see its labels; move those under labels"},
	} {
		if dropped.value.present() {
			dropped.value.warnf("%s", dropped.message)
		}
	}
	for _, limit := range []struct{ key, resource string }{{"mem_limit", "memory"}, {"cpu_shares", "cpu"}} {
		if v := s.in.get(limit.key); s.classic && v.present() && s.spec.GetRequests()[limit.resource] == "" {
			v.warnf("reserves nothing; to take room on a node, set deploy.resources.reservations")
		}
	}
}
