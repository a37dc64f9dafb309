package compose

import (
	"regexp"

	"github.com/compose-spec/compose-go/v2/types"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

var (
	cores = regexp.MustCompile(`^(\d{1,9}(\.\d{0,30})?|\.\d{1,30})$`)
	// size keeps from the library the numbers that it would misread, such as 1e99 and NaN.
	size = regexp.MustCompile(`^\d{1,18}(\.\d+)? ?[A-Za-z]*$`)
)

// addRequests translates reservations. As in Swarm, limits take no room.
func (s *service) addRequests() {
	reservations := s.in.get("deploy", "resources", "reservations")
	s.requestCores(reservations.get("cpus"))
	memory := reservations.get("memory")
	if !memory.present() {
		memory = s.in.get("mem_reservation")
	}
	s.requestMemory(memory)

	// A task takes what each item asks for, and an override only adds items.
	totals := map[string]int64{}
	for _, item := range reservations.get("generic_resources").items() {
		switch kind, count := item.get("discrete_resource_spec", "kind"), item.get("discrete_resource_spec", "value"); {
		case !kind.present() || !count.present():
			item.errorf("expected discrete_resource_spec with a kind and a value")
		case kind.text() == "cpu" || kind.text() == "memory":
			kind.errorf("%s is the name of a built-in reservation; choose another", kind.text())
		default:
			totals[kind.text()] += int64(count.count())
			s.request(kind, kind.text(), resource.NewQuantity(totals[kind.text()], resource.DecimalSI))
		}
	}
}

// addClassicRequests translates the limits that classic Swarm takes for reservations.
// A stack with none of its rules is as likely meant for one host, where they are not.
func (s *service) addClassicRequests(forClassicSwarm bool) {
	for _, limit := range []struct {
		key, resource string
		request       func(value)
	}{{"mem_limit", "memory", s.requestMemory}, {"cpu_shares", "cpu", s.requestCores}} {
		switch v := s.in.get(limit.key); {
		case !s.classic || !v.asks() || s.spec.GetRequests()[limit.resource] != "":
		case forClassicSwarm:
			limit.request(v)
		default:
			v.warnf("reserves nothing; to take room on a node, set deploy.resources.reservations")
		}
	}
}

func (s *service) requestCores(cpus value) {
	if text := cpus.text(); cores.MatchString(text) {
		amount := resource.MustParse(text)
		s.request(cpus, "cpu", resource.NewMilliQuantity(amount.MilliValue(), resource.DecimalSI))
	} else if text != "" {
		cpus.errorf("expected a number of cores such as 0.5, found %.80q", text)
	}
}

func (s *service) requestMemory(memory value) {
	var bytes types.UnitBytes
	if text := memory.text(); size.MatchString(text) && bytes.DecodeMapstructure(text) == nil && bytes >= 0 {
		s.request(memory, "memory", resource.NewQuantity(int64(bytes), resource.BinarySI))
	} else if memory.present() {
		memory.errorf("expected a size such as 512M or 2G, found %.80q", text)
	}
}

func (s *service) request(from value, name string, amount *resource.Quantity) {
	if delete(s.spec.Requests, name); amount.IsZero() {
		return
	}
	s.spec.Requests[name] = amount.String()
	s.mark(document.Path("spec.requests").Key(name), from)
}
