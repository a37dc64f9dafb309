package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const defaultProfile = "default"

// configurationVersions are those that have the profiles and plugin arguments read here.
var configurationVersions = []string{"v1", "v1beta3", "v1beta2", "v1beta1"}

type schedulerConfiguration struct {
	source
	Profiles  []schedulerProfile `k8s:"profiles"`
	Extenders []ignored          `k8s:"extenders"`
}

var unreadConfiguration = strings.Fields(`apiVersion kind metadata clientConnection delayCacheUntilActive
	enableContentionProfiling enableProfiling healthzBindAddress leaderElection metricsBindAddress parallelism
	percentageOfNodesToScore podInitialBackoffSeconds podMaxBackoffSeconds`)

func (schedulerConfiguration) unread() []string { return unreadConfiguration }

type schedulerProfile struct {
	source
	SchedulerName string         `k8s:"schedulerName"`
	Plugins       ignored        `k8s:"plugins"`
	PluginConfig  []pluginConfig `k8s:"pluginConfig"`
	// Percentage does not matter, as every node is scored.
	Percentage ignored `k8s:"percentageOfNodesToScore"`
}

type pluginConfig struct {
	source
	Name string         `k8s:"name"`
	Args *document.Node `k8s:"args"`
}

type nodeAffinityArgs struct {
	source
	AddedAffinity nodeAffinity `k8s:"addedAffinity"`
	APIVersion    ignored      `k8s:"apiVersion"`
	Kind          ignored      `k8s:"kind"`
}

type spreadArgs struct {
	source
	DefaultingType     string             `k8s:"defaultingType"`
	DefaultConstraints []spreadConstraint `k8s:"defaultConstraints"`
	APIVersion         ignored            `k8s:"apiVersion"`
	Kind               ignored            `k8s:"kind"`
}

type fitArgs struct {
	source
	ScoringStrategy       scoringStrategy `k8s:"scoringStrategy"`
	IgnoredResources      []string        `k8s:"ignoredResources"`
	IgnoredResourceGroups []string        `k8s:"ignoredResourceGroups"`
	APIVersion            ignored         `k8s:"apiVersion"`
	Kind                  ignored         `k8s:"kind"`
}

type scoringStrategy struct {
	source
	Type      string    `k8s:"type"`
	Resources []ignored `k8s:"resources"`
	Ratio     ignored   `k8s:"requestedToCapacityRatio"`
}

// profileName translates a scheduler's name. Ours cannot contain a slash.
func profileName(schedulerName string) string {
	if schedulerName == "" || schedulerName == "default-scheduler" {
		return defaultProfile
	}
	return strings.ReplaceAll(schedulerName, "/", ":")
}

func (im *Importer) schedulerConfiguration(o object) {
	if _, version, _ := strings.Cut(o.version, "/"); o.version != "" && !slices.Contains(configurationVersions, version) {
		o.Errorf(cmp.Or(o.root.Get("apiVersion"), o.root).Line, "the version %.80q is not read; rewrite the configuration as kubescheduler.config.k8s.io/v1", o.version)
		return
	}
	in := decode[schedulerConfiguration](o.Scope, o.root, "")
	if len(in.Extenders) > 0 {
		in.warnf("extenders", "extenders is not translated: no extender is asked")
	}
	if len(in.Profiles) == 0 {
		in.Profiles = []schedulerProfile{{source: in.source}}
	}
	for _, p := range in.Profiles {
		name := profileName(p.SchedulerName)
		im.profiles[name] = true
		origin := document.NewOrigin(o.About("profile", name), p.node.Line)
		o.emit(p.translate(name, origin), origin)
	}
}

func (p schedulerProfile) translate(name string, origin document.Origin) *v1.Profile {
	out := &v1.Profile{Name: name, DefaultSpreads: systemSpreads()}
	if p.Plugins != nil && len(p.Plugins.Fields) > 0 {
		p.warnf("plugins", "plugins is not translated: every rule is enforced, and no other plugin runs")
	}
	translated := []string{"NodeAffinity", "PodTopologySpread", "NodeResourcesFit"}
	var seen []string
	for _, c := range p.PluginConfig {
		switch {
		case !slices.Contains(translated, c.Name):
			c.warnf("name", "the configuration of the plugin %.80q is not translated%s", c.Name, suggest.DidYouMean(c.Name, translated))
			continue
		case slices.Contains(seen, c.Name):
			c.errorf("name", "%s is configured twice; join the two", c.Name)
			continue
		}
		seen = append(seen, c.Name)
		switch path := c.path.Field("args"); {
		case c.Args == nil:
		case c.Name == "NodeAffinity":
			required, preferences := decode[nodeAffinityArgs](c.scope, c.Args, path).AddedAffinity.translate(origin, "")
			out.Nodes, out.Preferences = nodesText(required), preferences
		case c.Name == "PodTopologySpread":
			out.DefaultSpreads = decode[spreadArgs](c.scope, c.Args, path).translate(origin)
		case c.Name == "NodeResourcesFit":
			out.Strategy = decode[fitArgs](c.scope, c.Args, path).translate()
		}
	}
	return out
}

// systemSpreads are kube-scheduler's built-in default constraints.
func systemSpreads() []*v1.Spread {
	return []*v1.Spread{
		{MaxSkew: new(int32(3)), Soft: true, IgnoreProfile: true, IgnoreTaints: true},
		{Per: []string{"topology.kubernetes.io/zone"}, MaxSkew: new(int32(5)), Soft: true, IgnoreProfile: true, IgnoreTaints: true},
	}
}

func (a spreadArgs) translate(origin document.Origin) []*v1.Spread {
	if a.DefaultingType != "List" {
		if a.oneOfOrEmpty("defaultingType", a.DefaultingType, "System", "List") && len(a.DefaultConstraints) > 0 {
			a.errorf("defaultConstraints", "only allowed with defaultingType: List")
		}
		return systemSpreads()
	}
	var spreads []*v1.Spread
	for _, c := range a.DefaultConstraints {
		if c.LabelSelector.present() {
			c.errorf("labelSelector", "not allowed in a default constraint, which selects each pod's peers")
		}
		if len(c.MatchLabelKeys) > 0 {
			c.warnf("matchLabelKeys", "matchLabelKeys is not translated in a default constraint")
		}
		appendMarked(&spreads, c.translate(), origin, "defaultSpreads", c.source)
	}
	return spreads
}

func (a fitArgs) translate() v1.Profile_Strategy {
	if len(a.IgnoredResources)+len(a.IgnoredResourceGroups) > 0 {
		a.warnf("ignoredResources", "ignored resources are not translated: every request is checked")
	}
	s := a.ScoringStrategy
	if len(s.Resources) > 0 {
		s.warnf("resources", "resource weights are not translated: a node's load is its largest allocated share of any resource")
	}
	switch s.Type {
	case "MostAllocated":
		return v1.Profile_PACK
	case "RequestedToCapacityRatio":
		s.warnf("type", "RequestedToCapacityRatio is not translated: the least loaded node is chosen; MostAllocated packs")
	default:
		s.oneOfOrEmpty("type", s.Type, "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
	}
	return v1.Profile_STRATEGY_UNSPECIFIED
}

// checkProfile lets a dump apply although some other scheduler placed its pods.
// A pod that has yet to be placed keeps its profile, which must then exist.
func (im *Importer) checkProfile(t template) {
	if name := t.out.GetProfile(); t.bound && name != "" && !im.profiles[name] {
		t.in.warnf("schedulerName", "the scheduler %.253q has no configuration in the input, so the pod is adopted under the default profile", t.in.SchedulerName)
		t.out.Profile = ""
	}
}
