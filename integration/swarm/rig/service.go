package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/swarmkit/v2/api"
	"github.com/moby/swarmkit/v2/api/genericresource"
)

// A service is written twice as it is made up: for SwarmKit, and in Compose.
type service struct {
	*api.Service
	// The entries of these Compose fields, in YAML's flow style.
	deploy, placement, ports []string
	// levels are the labels that its preferences name, outermost first.
	levels []label
	tags   []string
}

func newService(name string) *service {
	return &service{Service: &api.Service{
		ID: name, SpecVersion: &api.Version{Index: 1},
		Spec: api.ServiceSpec{
			Annotations: api.Annotations{Name: name},
			Endpoint:    &api.EndpointSpec{},
			Task: api.TaskSpec{
				Runtime:   &api.TaskSpec_Container{Container: &api.ContainerSpec{Image: "app"}},
				Placement: &api.Placement{},
			},
		},
	}}
}

func (s *service) tag(tag string) {
	if !slices.Contains(s.tags, tag) {
		s.tags = append(s.tags, tag)
	}
}

func (s *service) replicate(replicas int) {
	s.Spec.Mode = &api.ServiceSpec_Replicated{Replicated: &api.ReplicatedService{Replicas: uint64(replicas)}}
	s.deploy = append(s.deploy, fmt.Sprint("replicas: ", replicas))
}

func (d dice) service(name string, nodes []*api.Node) *service {
	s := newService(name)
	if d.chance(20) {
		s.Spec.Mode = &api.ServiceSpec_Global{Global: &api.GlobalService{}}
		s.deploy = append(s.deploy, "mode: global")
		s.tag("global")
	} else {
		s.replicate(d.between(0, pick(d, 6, 12, 24)))
		s.tag("replicated")
	}
	if d.chance(55) {
		d.addConstraints(s, nodes)
	}
	if d.chance(70) {
		d.addPreferences(s)
	}
	if d.chance(25) {
		most := d.between(0, 3)
		s.Spec.Task.Placement.MaxReplicas = uint64(most)
		s.placement = append(s.placement, fmt.Sprint("max_replicas_per_node: ", most))
		s.tag("max_replicas_per_node")
	}
	if d.chance(40) {
		d.addResources(s)
	}
	if d.chance(25) {
		d.addPorts(s)
	}
	return s
}

func (d dice) addPreferences(s *service) {
	var items []string
	for range pick(d, 1, 1, 1, 2, 2, 3) {
		l := pick(d, labels[0], labels[1], pick(d, labels...))
		descriptor := d.spell(l)
		if d.chance(5) {
			descriptor = pick(d, "node.role", "node.hostname", "zone")
			s.tag("spread.ignored")
		} else {
			s.levels = append(s.levels, l)
		}
		placement := s.Spec.Task.Placement
		placement.Preferences = append(placement.Preferences, &api.PlacementPreference{
			Preference: &api.PlacementPreference_Spread{Spread: &api.SpreadOver{SpreadDescriptor: descriptor}},
		})
		items = append(items, "{spread: "+descriptor+"}")
	}
	s.placement = append(s.placement, "preferences: "+list(items))
}

// An amount is a quantity as Compose and as SwarmKit have it.
type amount struct {
	text  string
	value int64
}

var (
	cpus  = []amount{{"0.1", core / 10}, {`"0.25"`, core / 4}, {"0.5", core / 2}, {"1", core}, {`"1.5"`, core * 3 / 2}, {"4", 4 * core}}
	sizes = []amount{{"256M", 256 * mib}, {"500m", 500 * mib}, {"512MB", 512 * mib}, {"1G", 1024 * mib}, {"1.5g", 1536 * mib}, {`"1048576001"`, 1000*mib + 1}}
)

func (d dice) addResources(s *service) {
	var reserved api.Resources
	var entries []string
	if d.chance(60) {
		a := pick(d, cpus...)
		reserved.NanoCPUs, entries = a.value, append(entries, "cpus: "+a.text)
		s.tag("reserves.cpus")
	}
	if d.chance(60) {
		a := pick(d, sizes...)
		reserved.MemoryBytes, entries = a.value, append(entries, "memory: "+a.text)
		s.tag("reserves.memory")
	}
	if d.chance(25) {
		kind, count := pick(d, "licence", "GPU"), d.between(1, 2)
		reserved.Generic = append(reserved.Generic, genericresource.NewDiscrete(kind, int64(count)))
		entries = append(entries, fmt.Sprintf("generic_resources: [{discrete_resource_spec: {kind: %s, value: %d}}]", kind, count))
		s.tag("reserves." + kind)
	}
	s.Spec.Task.Resources = &api.ResourceRequirements{Reservations: &reserved}
	resources := []string{"reservations: " + mapping(entries)}
	if d.chance(25) {
		s.Spec.Task.Resources.Limits = &api.Resources{NanoCPUs: 6 * core, MemoryBytes: 8192 * mib}
		resources = append(resources, `limits: {cpus: "6", memory: 8G}`)
		s.tag("limits")
	}
	s.deploy = append(s.deploy, "resources: "+mapping(resources))
}

func (d dice) addPorts(s *service) {
	numbers := []uint32{80, 53, 0} // for 0, Docker picks a free port
	for _, i := range d.Perm(len(numbers))[:d.between(1, 2)] {
		port := &api.PortConfig{TargetPort: uint32(8000 + d.IntN(2)), PublishedPort: numbers[i], PublishMode: api.PublishModeHost}
		entries := []string{fmt.Sprint("target: ", port.TargetPort), "mode: host"}
		if port.PublishedPort != 0 {
			entries = append(entries, fmt.Sprint("published: ", port.PublishedPort))
		}
		if protocol := pick(d, "", "tcp", "udp"); protocol != "" {
			port.Protocol = api.PortConfig_Protocol(api.PortConfig_Protocol_value[strings.ToUpper(protocol)])
			entries = append(entries, "protocol: "+protocol)
		}
		s.Spec.Endpoint.Ports, s.ports = append(s.Spec.Endpoint.Ports, port), append(s.ports, mapping(entries))
		s.tag("port.host")
	}
}

// addIngressPort publishes a port on the routing mesh, which takes none of a node's.
func (s *service) addIngressPort(number uint32) {
	s.Spec.Endpoint.Ports = append(s.Spec.Endpoint.Ports, &api.PortConfig{TargetPort: 9000, PublishedPort: number})
	s.ports = append(s.ports, fmt.Sprintf(`"%d:9000"`, number))
	s.tag("port.ingress")
}

func composeFile(services []*service) string {
	var b strings.Builder
	b.WriteString("version: \"3.8\"\nservices:\n")
	for _, s := range services {
		fmt.Fprintf(&b, "  %s:\n    image: app\n", s.ID)
		if len(s.ports) > 0 {
			fmt.Fprintf(&b, "    ports: %s\n", list(s.ports))
		}
		fmt.Fprintf(&b, "    deploy:\n      %s\n", strings.Join(s.deploy, "\n      "))
		if len(s.placement) > 0 {
			fmt.Fprintf(&b, "      placement:\n        %s\n", strings.Join(s.placement, "\n        "))
		}
	}
	return b.String()
}

func list(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

func mapping(entries []string) string { return "{" + strings.Join(entries, ", ") + "}" }
