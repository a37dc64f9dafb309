package workload

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A nodeEdit is a command that changes nodes given by name or by selector.
type nodeEdit struct {
	conn     *session.Session
	selector string
	write    flags.Write

	// done is what has happened to a node that changed, and same is said of one that did not.
	done, same string
	// isChange tells the arguments that say what to change from the names before them.
	isChange func(arg string) bool
	// parse turns those arguments into a request, and names them for errors.
	parse func(changes []string) (*v1.UpdateNodesRequest, map[string]string, error)
}

func newLabel(conn *session.Session) *cobra.Command {
	return editCommand(conn, &cobra.Command{
		Use:   "label (NAME... | -l SELECTOR) KEY=VALUE... KEY-...",
		Short: "Set and remove labels",
		Long: `Set labels with KEY=VALUE, and remove them with KEY-.

A label that is set here stays until it is removed here, even if the node is added
or applied again.

A warning names the pods whose rules no longer hold. They stay, unless their group
says otherwise; a group with each removes those of a node that it may no longer use.`,
		Example: `  # Set one label and remove another
  schedctl node label n1 disk=ssd spinning-

  # Every node in a rack
  schedctl node label -l rack=r1 power=feed-a`,
	}, nodeEdit{
		done: "labeled", same: "unchanged", parse: parseLabelChanges,
		isChange: func(arg string) bool { return strings.Contains(arg, "=") || strings.HasSuffix(arg, "-") },
	})
}

func parseLabelChanges(changes []string) (*v1.UpdateNodesRequest, map[string]string, error) {
	if len(changes) == 0 {
		return nil, nil, exit.Usagef("give KEY=VALUE to set a label, or KEY- to remove one")
	}
	var pairs, removals []string
	for _, change := range changes {
		if key, ok := strings.CutSuffix(change, "-"); ok && !strings.Contains(key, "=") {
			removals = append(removals, key)
		} else {
			pairs = append(pairs, change)
		}
	}
	labels, err := flags.ParsePairLists("label", pairs)
	if err != nil {
		return nil, nil, err
	}
	for _, key := range removals {
		if _, set := labels[key]; set {
			return nil, nil, exit.Usagef("label %q is both set and removed", key)
		}
	}
	places := locate.ArgumentPlaces("removeLabels", "label", removals)
	places["setLabels"] = "label"
	return &v1.UpdateNodesRequest{SetLabels: labels, RemoveLabels: removals}, places, nil
}

func newTaint(conn *session.Session) *cobra.Command {
	return editCommand(conn, &cobra.Command{
		Use:   "taint (NAME... | -l SELECTOR) KEY[=VALUE]:EFFECT... KEY[:EFFECT]-...",
		Short: "Add and remove taints",
		Long: `Add taints with KEY[=VALUE]:EFFECT, and remove them with KEY:EFFECT- or KEY-.

NoSchedule and NoExecute keep out new pods that do not tolerate the taint, and
PreferNoSchedule makes the node their last choice. Pods already there stay,
except that NoExecute moves those of groups that are not sticky.

A taint that is added here stays until it is removed here, even if the node is
added or applied again.`,
		Example: `  # Keep the GPU nodes for the pods that ask for them
  schedctl node taint -l gpu dedicated=ml:NoSchedule

  # Remove that taint from one node, or every taint with its key
  schedctl node taint gpu1 dedicated:NoSchedule-
  schedctl node taint gpu1 dedicated-`,
	}, nodeEdit{
		done: "taints updated", same: "unchanged", parse: parseTaintChanges,
		isChange: func(arg string) bool { return strings.ContainsAny(arg, "=:") || strings.HasSuffix(arg, "-") },
	})
}

func parseTaintChanges(changes []string) (*v1.UpdateNodesRequest, map[string]string, error) {
	if len(changes) == 0 {
		return nil, nil, exit.Usagef("give KEY[=VALUE]:EFFECT to add a taint, or KEY[:EFFECT]- to remove one")
	}
	request := &v1.UpdateNodesRequest{}
	var added, removed []string
	for _, change := range changes {
		if pattern, ok := strings.CutSuffix(change, "-"); ok {
			taint, err := flags.ParseTaintPattern(pattern)
			if err != nil {
				return nil, nil, exit.Usagef("taint %q: %v", change, err)
			}
			taint.Value = "" // as in kubectl, the key and the effect identify a taint
			request.RemoveTaints, removed = append(request.RemoveTaints, taint), append(removed, change)
			continue
		}
		taint, err := flags.ParseTaint(change)
		if err != nil {
			return nil, nil, exit.Usagef("taint %q: %v", change, err)
		}
		request.AddTaints, added = append(request.AddTaints, taint), append(added, change)
	}
	places := locate.ArgumentPlaces("addTaints", "taint", added)
	maps.Copy(places, locate.ArgumentPlaces("removeTaints", "taint", removed))
	return request, places, nil
}

func newCordon(conn *session.Session) *cobra.Command {
	return editCommand(conn, &cobra.Command{
		Use:   "cordon (NAME... | -l SELECTOR)",
		Short: "Keep new pods off nodes",
		Long:  "Keep new pods off nodes. Pods already there stay, and still count for every rule.",
		Example: `  schedctl node cordon n1
  schedctl node cordon -l rack=r1`,
	}, cordonEdit(true, "cordoned"))
}

func newUncordon(conn *session.Session) *cobra.Command {
	return editCommand(conn, &cobra.Command{
		Use:   "uncordon (NAME... | -l SELECTOR)",
		Short: "Let cordoned nodes take pods again",
		Example: `  schedctl node uncordon n1
  schedctl node uncordon -l rack=r1`,
	}, cordonEdit(false, "uncordoned"))
}

func cordonEdit(cordoned bool, done string) nodeEdit {
	return nodeEdit{
		done: done, same: "already " + done,
		isChange: func(string) bool { return false },
		parse: func([]string) (*v1.UpdateNodesRequest, map[string]string, error) {
			return &v1.UpdateNodesRequest{Cordoned: &cordoned}, map[string]string{"cordoned": ""}, nil
		},
	}
}

// editCommand gives cmd, which has only its help, the flags and the behaviour of c.
func editCommand(conn *session.Session, cmd *cobra.Command, c nodeEdit) *cobra.Command {
	c.conn = conn
	flags.AddSelector(cmd, &c.selector, "change the nodes that match this `selector`")
	flags.RefuseBlank(cmd.Flags(), "selector")
	c.write.AddTo(cmd)
	cmd.ValidArgsFunction = lookup.CompleteNames(conn, object.Node)
	cmd.RunE = c.run
	return cmd
}

func (c *nodeEdit) run(cmd *cobra.Command, args []string) error {
	names, changes := c.splitArguments(args)
	if err := checkNamesOrSelector(cmd, names, c.selector); err != nil {
		return err
	}
	request, places, err := c.parse(changes)
	if err != nil {
		return exit.From(err).WithHelp(cmd)
	}
	request.Nodes, request.Selector, request.RequestId, request.DryRun = names, c.selector, c.write.ID(0), c.write.DryRun
	maps.Copy(places, locate.ArgumentPlaces("nodes", "node", names))
	where := locate.Flags(places)

	response, err := session.Call(cmd.Context(), c.conn, (*client.Client).UpdateNodes, request, where)
	if err != nil {
		return lookup.AsNoMatch(c.conn, c.selector, err)
	}
	render.Warnings(c.conn.Out, response.Warnings, where)
	words := render.Wording{v1.Change_ACTION_UPDATED: c.done, v1.Change_ACTION_UNCHANGED: c.same}
	return c.conn.Out.Print(response, func() {
		show := render.Changes{Out: c.conn.Out, DryRun: c.write.DryRun}
		show.Objects(words, response.Changes...)
		show.SideEffects(nil, response.Displaced, response.Removed)
	})
}

func (c *nodeEdit) splitArguments(args []string) (names, changes []string) {
	// A name may hold a colon or end in a dash, and so look like a change.
	// Without a selector, the first argument is a name if it can be one.
	n := 0
	if c.selector == "" && len(args) > 0 && !strings.Contains(args[0], "=") {
		n = 1
	}
	if i := slices.IndexFunc(args[n:], c.isChange); i >= 0 {
		return args[:n+i], args[n+i:]
	}
	return args, nil
}

func checkNamesOrSelector(cmd *cobra.Command, names []string, selector string) error {
	switch {
	case len(names) == 0 && selector == "":
		return exit.Usagef("give the names of nodes, or a selector with -l").WithHelp(cmd)
	case len(names) > 0 && selector != "":
		return exit.Usagef("unexpected argument %q; give names or -l, not both", names[0]).WithHelp(cmd)
	}
	return nil
}
