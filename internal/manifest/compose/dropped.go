package compose

import (
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// The drivers that come with Docker, and so are on every node.
var (
	logDrivers     = []string{"", "none", "local", "json-file", "syslog", "journald", "gelf", "fluentd", "awslogs", "splunk", "etwlogs", "gcplogs", "logentries"}
	networkDrivers = []string{"", "overlay", "bridge", "host", "none", "null", "macvlan", "ipvlan", "nat", "transparent", "l2bridge", "l2tunnel"}
	volumeDrivers  = []string{"", "local"}
)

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
		if dropped.value.asks() {
			dropped.value.warnf("%s", dropped.message)
		}
	}
	warnOfPlugin(s.in.get("logging", "driver"), logDrivers)
	warnOfPlugin(s.in.get("log_driver"), logDrivers)
	for _, name := range slices.Sorted(maps.Keys(s.references("networks"))) {
		warnOfPlugin(s.declared("networks", name, "driver"), networkDrivers)
	}
}

// asks reports whether a value is more than empty text or an empty list.
func (v value) asks() bool {
	if v.present() && v.at.node.Kind == document.Scalar {
		return v.at.node.Text != ""
	}
	return slices.ContainsFunc(v.sources, func(s source) bool { return len(s.node.Items)+len(s.node.Fields) > 0 })
}

func warnOfPlugin(driver value, builtIn []string) {
	if driver.asks() && !slices.Contains(builtIn, driver.text()) {
		driver.warnf("Swarm takes only nodes that have the plugin %.80q, and schedd does not know them; add a constraint if some lack it", driver.text())
	}
}
