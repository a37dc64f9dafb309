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
	if cpus := reservations.get("cpus"); cpus.present() {
		if text := cpus.text(); cores.MatchString(text) {
			amount := resource.MustParse(text)
			s.request(cpus, "cpu", resource.NewMilliQuantity(amount.MilliValue(), resource.DecimalSI))
		} else {
			cpus.errorf("expected a number of cores such as 0.5, found %.80q", text)
		}
	}

	memory := reservations.get("memory")
	if !memory.present() {
		memory = s.in.get("mem_reservation")
	}
	if memory.present() {
		var bytes types.UnitBytes
		if text := memory.text(); size.MatchString(text) && bytes.DecodeMapstructure(text) == nil && bytes >= 0 {
			s.request(memory, "memory", resource.NewQuantity(int64(bytes), resource.BinarySI))
		} else {
			memory.errorf("expected a size such as 512M or 2G, found %.80q", text)
		}
	}

	for _, item := range reservations.get("generic_resources").items() {
		switch kind, count := item.get("discrete_resource_spec", "kind"), item.get("discrete_resource_spec", "value"); {
		case !kind.present() || !count.present():
			item.errorf("expected discrete_resource_spec with a kind and a value")
		case kind.text() == "cpu" || kind.text() == "memory":
			kind.errorf("%s is the name of a built-in reservation; choose another", kind.text())
		default:
			s.request(kind, kind.text(), resource.NewQuantity(int64(count.count()), resource.DecimalSI))
		}
	}
}

func (s *service) request(from value, name string, amount *resource.Quantity) {
	if delete(s.spec.Requests, name); amount.IsZero() {
		return
	}
	if s.spec.Requests == nil {
		s.spec.Requests = map[string]string{}
	}
	s.spec.Requests[name] = amount.String()
	s.mark(document.Path("spec.requests").Key(name), from)
}
