package inspect

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// listStored is the list of an ExplainRequest that names existing pods.
const listStored = "stored"

type explainCommand struct {
	conn *session.Session
	out  *output.Printer

	input      *bulk.Input
	all, stale bool
}

func newExplain(conn *session.Session) *cobra.Command {
	c := &explainCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "explain (POD... | -f FILE)",
		Short: "Show where a pod can go, and why not elsewhere",
		Long: `Show where a pod can go, and why not elsewhere.

Lists each rule or resource that refuses nodes and whose it is, then ranks the
nodes that admit the pod: by most points, then least excess over each soft
spread, then load. A placed pod is judged with itself removed. The pods in a
file are judged one by one against the present state, and nothing is stored. A
group in a file is judged by one of its pods. If 'schedctl rebalance' would make
room for a waiting pod, a note says so.

The exit status is 3 if a pod that is not placed fits nowhere, or a pod is on a
lost node.`,
		Example: `  # Why does this pod wait?
  schedctl explain build-17

  # Where could these go? Show every node
  schedctl explain -f web.yaml --all

  # The nodes that admit a pod, for a script
  schedctl explain db -o json | jq -r '.explanations[0].feasibleNodes[]'`,
		ValidArgsFunction: lookup.CompleteNames(conn, object.Pod),
		RunE:              c.run,
	}
	c.input = bulk.AddFileFlags(cmd, conn)
	cmd.Flags().BoolVar(&c.all, "all", false, "show every node, not just the best few and some examples of each refusal")
	flags.AddStale(cmd, &c.stale)
	c.input.AcceptDump()
	return cmd
}

func (c *explainCommand) run(cmd *cobra.Command, args []string) error {
	whole, where, err := c.podsToExplain(cmd, args)
	if err != nil {
		return err
	}
	whole.Stale = c.stale
	response, err := c.explain(cmd.Context(), whole, where)
	if err != nil && !c.stale {
		return hint.AddTo(cmd.Context(), c.conn, err, object.Pod, args...)
	}
	if err != nil {
		return err
	}
	render.Warnings(c.out, response.Warnings, where)
	err = c.out.Print(response, func() { render.Explanations(c.out, response.Explanations, c.all) })
	if len(args) > 0 && c.out.Format == output.Text { // a plan makes room only for stored pods
		hint.NoteRebalance(cmd.Context(), c.conn, slices.DeleteFunc(slices.Clone(response.Explanations), movesCannotHelp), c.stale)
	}
	unplaced := slices.ContainsFunc(response.Explanations, render.FitsNowhere) || slices.ContainsFunc(response.Explanations, render.OnLostNode)
	return cmp.Or(err, exit.UnplacedIf(unplaced))
}

// movesCannotHelp spares the cluster a plan for a pod that fits, or that no other pod is in the way of.
func movesCannotHelp(e *v1.Explanation) bool {
	ofPods := []v1.Cause_Kind{v1.Cause_KIND_RESOURCE, v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT, v1.Cause_KIND_AFFINITY, v1.Cause_KIND_SPREAD}
	return !render.FitsNowhere(e) || !slices.ContainsFunc(e.Causes, func(c *v1.Cause) bool { return slices.Contains(ofPods, c.Kind) })
}

func (c *explainCommand) podsToExplain(cmd *cobra.Command, names []string) (*v1.ExplainRequest, locate.Locator, error) {
	switch {
	case len(c.input.Files) == 0 && len(names) == 0:
		return nil, nil, exit.Usagef("give the name of a pod, or a manifest with -f FILE").WithHelp(cmd)
	case len(c.input.Files) == 0:
		return &v1.ExplainRequest{Stored: object.Map(names, c.conn.Scope.PodRef)}, locate.Arguments(listStored, "pod", names), nil
	case len(names) > 0:
		return nil, nil, exit.Usagef("give names or -f FILE, not both").WithHelp(cmd)
	}

	bundle, err := c.input.Load(manifest.Options{})
	if err != nil {
		return nil, nil, err
	}
	others := bulk.OtherThanWorkloads(bundle)
	if len(bundle.Pods)+len(bundle.Groups) == 0 {
		return nil, nil, exit.Usagef("the input has %s, but no pods or groups to explain", others)
	}
	if others != "" {
		c.out.Notef("warning: not applying %s in the input; pods are judged against the cluster as it is", others)
	}
	unrepresented := bulk.Piece{object.Groups: groupsWithoutFirstPod(bundle)}
	detachFromGroups(bundle)
	return &v1.ExplainRequest{Pods: bundle.Pods, Groups: bulk.Pick(bundle.Groups, unrepresented[object.Groups])}, unrepresented.Locator(bundle.Locate), nil
}

// groupsWithoutFirstPod returns the indexes of the groups whose first pod is not in the
// bundle. One that is there may have rules of its own, which its group would not show.
func groupsWithoutFirstPod(b *manifest.Bundle) (indexes []int) {
	groupOf := map[object.Key]string{}
	for _, pod := range b.Pods {
		groupOf[object.KeyOf(pod)] = pod.Group
	}
	for i, g := range b.Groups {
		if group, ok := groupOf[object.NewKey(g.Namespace, g.Name+"-"+fmt.Sprint(g.FirstNumber))]; !ok || group != g.Name {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// detachFromGroups lets the bundle's pods be judged although its groups may not be
// stored. They keep their group's spec, and their peers.
func detachFromGroups(b *manifest.Bundle) {
	groups := map[object.Key]*v1.Group{}
	for _, g := range b.Groups {
		groups[object.KeyOf(g)] = g
	}
	for _, pod := range b.Pods {
		g := groups[object.NewKey(pod.Namespace, pod.Group)]
		if g == nil {
			continue
		}
		pod.Group, pod.Spec = "", proto.CloneOf(cmp.Or(pod.Spec, g.Spec, &v1.PodSpec{}))
		pod.Spec.Peers = cmp.Or(pod.Spec.Peers, object.OneOf(selector.Group, g.Name))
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
func (c *explainCommand) explain(ctx context.Context, whole *v1.ExplainRequest, where locate.Locator) (*v1.ExplainResponse, error) {
	request := func(p bulk.Piece) *v1.ExplainRequest {
		return &v1.ExplainRequest{
			Stored: bulk.Pick(whole.Stored, p[listStored]), Pods: bulk.Pick(whole.Pods, p[object.Pods]), Groups: bulk.Pick(whole.Groups, p[object.Groups]),
			Stale: whole.Stale,
		}
	}
	rest := slices.Concat(bulk.Items(listStored, whole.Stored), bulk.Items(object.Pods, whole.Pods), bulk.Items(object.Groups, whole.Groups))

	var invalid error
	for _, p := range bulk.Split(rest, engine.MaxExplainPods) {
		invalid = exit.Join(invalid, locate.Check(request(p), p.Locator(where)))
	}
	if invalid != nil {
		return nil, invalid
	}

	joined := &v1.ExplainResponse{}
	for most := engine.MaxExplainPods; len(rest) > 0; {
		p := bulk.Split(rest[:min(most, len(rest))], most)[0]
		size := p.Size()
		response, err := session.Send(ctx, c.conn, (*client.Client).Explain, request(p), p.Locator(where))
		if size > 1 && exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_TOO_LARGE) {
			most = size / 2
			continue
		}
		if err != nil {
			return nil, err
		}
		p.Join(joined, response)
		rest = rest[size:]
	}
	return joined, nil
}
