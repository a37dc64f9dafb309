package cli

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// listStored is the list of an ExplainRequest that names existing pods.
const listStored = "stored"

func (a *app) explainCommand() *cobra.Command {
	var (
		files      []string
		all, stale bool
	)
	cmd := &cobra.Command{
		Use:   "explain (POD... | -f FILE)",
		Short: "Show where a pod can go, and why not elsewhere",
		Long: `Show where a pod can go, and why not elsewhere.

Lists each rule or resource that refuses nodes and whose it is, then ranks the
nodes that admit the pod: by most points, then least excess over each soft
spread, then load. A placed pod is judged with itself removed. The pods in a
file are judged one by one against the present state, and nothing is stored. A
group in a file is judged by one of its pods.

The exit status is 3 if a pod that is not placed fits nowhere, or a pod is on a
lost node.`,
		Example: `  # Why does this pod wait?
  schedctl explain build-17

  # Where could these go? Show every node
  schedctl explain -f web.yaml --all

  # The nodes that admit a pod, for a script
  schedctl explain db -o json | jq -r '.explanations[0].feasibleNodes[]'`,
		ValidArgsFunction: a.completeNames(podKind),
		RunE: func(cmd *cobra.Command, args []string) error {
			whole, where, err := a.podsToExplain(cmd, files, args)
			if err != nil {
				return err
			}
			whole.Stale = stale
			response, err := a.explain(cmd.Context(), whole, where)
			if err != nil && !stale {
				return a.withHints(cmd.Context(), err, podKind, args...)
			}
			if err != nil {
				return err
			}
			a.warn(response.Warnings, where)
			if err := a.print(response, func() { a.printExplanations(response.Explanations, all) }); err != nil {
				return err
			}
			if slices.ContainsFunc(response.Explanations, fitsNowhere) || slices.ContainsFunc(response.Explanations, onLostNode) {
				return errUnplaced
			}
			return nil
		},
	}
	a.addFilesFlag(cmd, &files)
	cmd.Flags().BoolVar(&all, "all", false, "show every node, not just the best few and some examples of each refusal")
	addStaleFlag(cmd, &stale)
	a.acceptDump(cmd)
	return cmd
}

func fitsNowhere(e *v1.Explanation) bool { return e.CurrentNode == "" && len(e.FeasibleNodes) == 0 }

func onLostNode(e *v1.Explanation) bool {
	return slices.ContainsFunc(e.Verdicts, func(v *v1.Verdict) bool {
		return v.Node == e.CurrentNode && slices.ContainsFunc(v.Causes, func(i int32) bool { return e.Causes[i].Kind == v1.Cause_KIND_LOST })
	})
}

func (a *app) podsToExplain(cmd *cobra.Command, files, names []string) (*v1.ExplainRequest, locator, error) {
	switch {
	case len(files) == 0 && len(names) == 0:
		return nil, nil, usagef("give the name of a pod, or a manifest with -f FILE").withHelp(cmd)
	case len(files) == 0:
		return &v1.ExplainRequest{Stored: a.podRefs(names)}, argumentLocator(listStored, "pod", names), nil
	case len(names) > 0:
		return nil, nil, usagef("give names or -f FILE, not both").withHelp(cmd)
	}

	bundle, err := a.load(cmd, files)
	if err != nil {
		return nil, nil, err
	}
	others := otherThanWork(bundle)
	if len(bundle.Pods)+len(bundle.Groups) == 0 {
		return nil, nil, usagef("the input has %s, but no pods or groups to explain", others)
	}
	if others != "" {
		a.notef("warning: not applying %s in the input; pods are judged against the cluster as it is", others)
	}
	unrepresented := piece{listGroups: groupsWithoutFirstPod(bundle)}
	detachFromGroups(bundle)
	return &v1.ExplainRequest{Pods: bundle.Pods, Groups: pick(bundle.Groups, unrepresented[listGroups])}, unrepresented.locator(bundle.Locate), nil
}

// groupsWithoutFirstPod returns the indexes of the groups whose first pod is not in the
// bundle. One that is there may have rules of its own, which its group would not show.
func groupsWithoutFirstPod(b *manifest.Bundle) (indexes []int) {
	groupOf := map[nameKey]string{}
	for _, pod := range b.Pods {
		groupOf[keyOf(pod.Namespace, pod.Name)] = pod.Group
	}
	for i, g := range b.Groups {
		if group, ok := groupOf[keyOf(g.Namespace, g.Name+"-"+itoa(g.FirstNumber))]; !ok || group != g.Name {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// detachFromGroups lets the bundle's pods be judged although its groups may not be
// stored. They keep their group's spec, and their peers.
func detachFromGroups(b *manifest.Bundle) {
	groups := map[nameKey]*v1.Group{}
	for _, g := range b.Groups {
		groups[keyOf(g.Namespace, g.Name)] = g
	}
	for _, pod := range b.Pods {
		g := groups[keyOf(pod.Namespace, pod.Group)]
		if g == nil {
			continue
		}
		pod.Group, pod.Spec = "", proto.CloneOf(cmp.Or(pod.Spec, g.Spec, &v1.PodSpec{}))
		if peers, err := selector.NewTerm(selector.Group, selector.In, g.Name); err == nil {
			pod.Spec.Peers = cmp.Or(pod.Spec.Peers, peers.String())
		}
		spellOutLabels(pod)
	}
}

// spellOutLabels gives a pod the labels that its group would have made from its name.
func spellOutLabels(pod *v1.Pod) {
	spec := pod.Spec
	if spec.Labels == nil {
		spec.Labels = map[string]string{}
	}
	if spec.NameLabel != "" {
		spec.Labels[spec.NameLabel] = pod.Name
	}
	if number := closingNumber.FindStringSubmatch(pod.Name); spec.NumberLabel != "" && number != nil {
		spec.Labels[spec.NumberLabel] = number[1]
	}
	spec.NameLabel, spec.NumberLabel = "", ""
}

var closingNumber = regexp.MustCompile(`-([0-9]+)$`)

// explain asks about any number of pods. How many fit in one answer depends on
// the size of the cluster, so it halves its requests until the server takes them.
func (a *app) explain(ctx context.Context, whole *v1.ExplainRequest, where locator) (*v1.ExplainResponse, error) {
	request := func(p piece) *v1.ExplainRequest {
		return &v1.ExplainRequest{
			Stored: pick(whole.Stored, p[listStored]), Pods: pick(whole.Pods, p[listPods]), Groups: pick(whole.Groups, p[listGroups]),
			Stale: whole.Stale,
		}
	}
	rest := slices.Concat(items(listStored, whole.Stored), items(listPods, whole.Pods), items(listGroups, whole.Groups))

	var problems []string
	for _, p := range split(rest, engine.MaxExplainPods) {
		problems = append(problems, validate(request(p), p.locator(where))...)
	}
	if err := badInput(problems); err != nil {
		return nil, err
	}

	joined := &v1.ExplainResponse{}
	for most := engine.MaxExplainPods; len(rest) > 0; {
		p := split(rest[:min(most, len(rest))], most)[0]
		size := p.size()
		response, err := send(ctx, a, (*client.Client).Explain, request(p), p.locator(where))
		if size > 1 && refusedFor(err, v1.ErrorReason_ERROR_REASON_TOO_LARGE) {
			most = size / 2
			continue
		}
		if err != nil {
			return nil, err
		}
		joined.Explanations = append(joined.Explanations, response.Explanations...)
		joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
		joined.Revision = response.Revision
		rest = rest[size:]
	}
	return joined, nil
}
