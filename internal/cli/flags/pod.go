package flags

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/duration"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxCount keeps a mistyped --count from filling this machine's memory.
const maxCount = 1_000_000

// Pod is the flags that describe pods without a manifest.
type Pod struct {
	Node    string
	Count   int32
	Preempt bool
	TTL     time.Duration // set before AddTo, it is the default

	set *pflag.FlagSet

	labels, annotations, requests      []string
	nodes, conflicts, per, tolerations []string
	of, peers, profile, victims        string
	maxUnavailable, minAvailable       string
	max, priority                      int32
	adopt                              bool
	timeLimit                          time.Duration
}

// AddTo adds the flags.
func (f *Pod) AddTo(cmd *cobra.Command) {
	s := pflag.NewFlagSet("pod", pflag.ContinueOnError)
	s.SortFlags = false
	s.StringArrayVar(&f.labels, "label", nil, "labels for selectors to match, as `key=value`,...; quote a value that has a comma, as 'k=\"a,b\"'")
	s.StringArrayVar(&f.annotations, "annotation", nil, "a `key=value` for whoever starts the work; can be repeated")
	s.StringArrayVar(&f.requests, "request", nil, "what the pod needs, as `resource=quantity`,...")
	s.StringArrayVar(&f.nodes, "nodes", nil, "only nodes that match this `selector`; if repeated, all must match")
	s.StringArrayVar(&f.conflicts, "conflict", nil, "stay away from pods that match this `selector`; can be repeated")
	s.Int32Var(&f.max, "max", 0, "at most `N` matching pods on a node or in a domain, this one included")
	s.StringVar(&f.maxUnavailable, "max-unavailable", "", "update or move the pod only if that leaves at most `N` matching pods unready; also a share, such as 25%")
	s.StringVar(&f.minAvailable, "min-available", "", "update or move the pod only if that leaves `N` matching pods ready; also a share")
	s.StringVar(&f.of, "of", "", "the `selector` of the pods that --max, --max-unavailable and --min-available count (default: peers, or else pods with all of this one's labels)")
	s.StringArrayVar(&f.per, "per", nil, "node label `keys` that together form the domain of --conflict and --max (default: each node)")
	s.Int32Var(&f.Count, "count", 0, "place `N` pods, NAME-0 upward, which are each other's peers")
	s.StringVar(&f.peers, "peers", "", "the `selector` of the pods to spread out from and to count for --max (default with --count: those named NAME- and a number)")
	s.StringArrayVar(&f.tolerations, "toleration", nil, "ignore a `taint`, as key[=value][:effect], or * for all; can be repeated")
	s.StringVar(&f.profile, "profile", "", "the `name` of the profile whose rules and strategy apply")
	s.Int32Var(&f.priority, "priority", 0, "waiting pods with a higher `N` are placed first")
	s.BoolVar(&f.Preempt, "preempt", false, "if there is no room, evict pods of lower priority")
	s.StringVar(&f.victims, "victims", "", "with --preempt, evict only pods that match this `selector` (default: any but sticky ones and those being copied)")
	s.StringVar(&f.Node, "node", "", "pin the pod to the node with this `name`, if the rules allow")
	s.BoolVar(&f.adopt, "adopt", false, "record the pod on --node whatever the rules say, because it already runs there")
	duration.AddFlag(s, &f.TTL, "ttl", "release the pod once it has gone this long without being renewed")
	duration.AddFlag(s, &f.timeLimit, "time-limit", "release the pod this long after it gets its node; it may then use room that is held for later")
	RefuseBlank(s, "nodes", "conflict", "of", "per", "peers", "profile", "node", "victims", "max-unavailable", "min-available")
	RefuseRepeats(s, "count", "time-limit", "max", "of", "peers", "profile", "priority", "node", "victims", "max-unavailable", "min-available")
	f.set = s
	cmd.Flags().AddFlagSet(s)
}

// FirstGiven returns the name of one of these flags, if any was given.
func (f *Pod) FirstGiven() (name string, ok bool) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !ok {
			name, ok = flag.Name, true
		}
	})
	return name, ok
}

// Build returns the pods that the flags describe, and checks them as the server will.
func (f *Pod) Build(namespace, name string) ([]*v1.Pod, error) {
	limited, counted := f.set.Changed("max"), f.set.Changed("count")
	switch {
	case counted && (f.Count < 1 || f.Count > maxCount):
		return nil, exit.Usagef("--count must be from 1 to %d", maxCount)
	case f.of != "" && !limited && !f.budgeted():
		return nil, exit.Usagef("--of says which pods --max counts; give --max too")
	case len(f.per) > 0 && !limited && len(f.conflicts) == 0:
		return nil, exit.Usagef("--per says where --conflict and --max look; give one of those too")
	case f.victims != "" && !f.Preempt:
		return nil, exit.Usagef("--victims says which pods --preempt may evict; give --preempt too")
	case f.adopt && f.Node == "":
		return nil, exit.Usagef("--adopt needs --node, to say where the pod already runs")
	}
	spec, err := f.spec(name)
	if err != nil {
		return nil, err
	}

	names := []string{name}
	if counted {
		names = make([]string, f.Count)
		for i := range names {
			names[i] = fmt.Sprintf("%s-%d", name, i)
		}
	}
	pods := make([]*v1.Pod, len(names))
	for i := range pods {
		pods[i] = &v1.Pod{Namespace: namespace, Name: names[i], Spec: spec, Node: f.Node, Adopt: f.adopt}
	}
	// The pods differ only in name, so one of them shows every problem once. The
	// last has the longest name.
	return pods, locate.Check(&v1.PlaceRequest{Pods: pods[len(pods)-1:]}, f.Locator())
}

func (f *Pod) budgeted() bool { return f.maxUnavailable != "" || f.minAvailable != "" }

func (f *Pod) spec(name string) (spec *v1.PodSpec, err error) {
	spec = &v1.PodSpec{Peers: f.peers, Profile: f.profile, Priority: f.priority, Preempt: f.Preempt, Victims: f.victims}
	if f.TTL != 0 || f.set.Changed("ttl") {
		spec.Ttl = durationpb.New(f.TTL)
	}
	if f.set.Changed("time-limit") {
		spec.TimeLimit = durationpb.New(f.timeLimit)
	}
	if spec.Labels, err = ParsePairLists("--label", f.labels); err != nil {
		return nil, err
	}
	if spec.Annotations, err = ParsePairs("--annotation", f.annotations); err != nil {
		return nil, err
	}
	if spec.Requests, err = ParsePairLists("--request", f.requests); err != nil {
		return nil, err
	}
	if spec.Nodes, err = allOf("--nodes", f.nodes); err != nil {
		return nil, err
	}
	for _, text := range f.tolerations {
		toleration, err := parseToleration(text)
		if err != nil {
			return nil, exit.Usagef("--toleration %q: %v", text, err)
		}
		spec.Tolerations = append(spec.Tolerations, toleration)
	}
	if spec.Peers == "" && f.set.Changed("count") {
		if spec.Peers, err = numberedPods(name); err != nil {
			return nil, exit.Usagef("name %q: %v", name, err)
		}
	}

	per := SplitCommas(f.per)
	for _, pods := range f.conflicts {
		spec.Conflicts = append(spec.Conflicts, &v1.Conflict{Pods: pods, Per: per})
	}
	if f.set.Changed("max") {
		limit := &v1.Limit{Per: per, Max: &f.max}
		if limit.Pods, err = f.counted("--max", spec); err != nil {
			return nil, err
		}
		spec.Limits = []*v1.Limit{limit}
	}
	if f.budgeted() {
		budget := &v1.Budget{MaxUnavailable: f.maxUnavailable, MinAvailable: f.minAvailable}
		if budget.Pods, err = f.counted("the budget", spec); err != nil {
			return nil, err
		}
		spec.Budgets = []*v1.Budget{budget}
	}
	return spec, nil
}

// counted returns the selector of the pods that a rule counts, which is empty for the pod's peers.
func (f *Pod) counted(rule string, spec *v1.PodSpec) (string, error) {
	switch {
	case f.of != "" || spec.Peers != "":
		return f.of, nil
	case len(spec.Labels) == 0:
		return "", exit.Usagef("%s has no pods to count; give --of SELECTOR, --label, --count or --peers", rule)
	}
	return podsLabeled(spec.Labels)
}

// allOf returns the selector that needs each of texts to match.
func allOf(flag string, texts []string) (string, error) {
	if len(texts) <= 1 {
		return strings.Join(texts, ""), nil
	}
	const maxAlternatives = 1000 // they multiply, and the server takes far fewer
	all := selector.Everything()
	for _, text := range texts {
		s, err := selector.Parse(text)
		if err != nil {
			return "", exit.Usagef("%s %q: %v", flag, text, err)
		}
		if all = selector.And(all, s); len(all) > maxAlternatives {
			return "", exit.Usagef("%s: these selectors have too many alternatives between them; use 'key in (a,b)' for some", flag)
		}
	}
	return all.String(), nil
}

// numberedPods selects NAME-0, NAME-1 and so on, and not NAME-other-0.
func numberedPods(name string) (string, error) {
	term, err := selector.NewTerm(selector.Name, selector.Like, "/^"+regexp.QuoteMeta(name)+"-[0-9]+$/")
	if err != nil {
		return "", err
	}
	return term.String(), nil
}

// podsLabeled selects the pods that have all of labels.
func podsLabeled(labels map[string]string) (string, error) {
	var all selector.Alternative
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		term, err := selector.NewTerm(key, selector.In, labels[key])
		if err != nil {
			return "", exit.Usagef("--label %q: %v", key, err)
		}
		all = append(all, term)
	}
	return all.String(), nil
}

// Locator names the flag behind each field of a PlaceRequest.
func (f *Pod) Locator() locate.Locator {
	places := map[string]string{
		"pods":                    "",
		"pods.name":               "name",
		"pods.namespace":          "--namespace",
		"pods.node":               "--node",
		"pods.adopt":              "--adopt",
		"pods.spec.labels":        "--label",
		"pods.spec.annotations":   "--annotation",
		"pods.spec.requests":      "--request",
		"pods.spec.nodes":         "--nodes",
		"pods.spec.peers":         "--peers",
		"pods.spec.profile":       "--profile",
		"pods.spec.priority":      "--priority",
		"pods.spec.preempt":       "--preempt",
		"pods.spec.victims":       "--victims",
		"pods.spec.ttl":           "--ttl",
		"pods.spec.timeLimit":     "--time-limit",
		"pods.spec.tolerations":   "--toleration",
		"pods.spec.conflicts":     "--conflict",
		"pods.spec.conflicts.per": "--per",
		"pods.spec.limits":        "--max",
		"pods.spec.limits.per":    "--per",

		"pods.spec.budgets.pods":           "--of",
		"pods.spec.budgets.maxUnavailable": "--max-unavailable",
		"pods.spec.budgets.minAvailable":   "--min-available",
	}
	if f.of != "" {
		places["pods.spec.limits.pods"] = "--of"
	}
	if f.peers == "" {
		places["pods.spec.peers"] = "--count"
	}
	maps.Copy(places, locate.ArgumentPlaces("pods.spec.conflicts", "--conflict", f.conflicts))
	maps.Copy(places, locate.ArgumentPlaces("pods.spec.tolerations", "--toleration", f.tolerations))
	return locate.Flags(places)
}
