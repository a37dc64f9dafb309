package workload

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const setHelp = `--set NAME makes the objects belong to a set, which is in the namespace of -n.
With --prune, the set's objects that have left the input are deleted in the same
step, and nothing else is. Empty input is refused. It takes --force to prune a bare
pod, a sticky group or a node that runs tasks, or to take an object from another set.`

// setFlags are --set and --prune, which apply and diff share.
type setFlags struct {
	name  string
	prune bool
}

func (f *setFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "set", "", "make the objects belong to the set of this `name`, or NAMESPACE/NAME")
	cmd.Flags().BoolVar(&f.prune, "prune", false, "with --set, delete the set's objects that the input lacks")
	flags.RefuseBlank(cmd.Flags(), "set")
	flags.RefuseRepeats(cmd.Flags(), "set")
}

// load reads the input, and returns it with what would apply it as the flags say.
func (f *setFlags) load(cmd *cobra.Command, conn *session.Session, input *bulk.Input, force bool) (applier, *manifest.Bundle, error) {
	a := applier{conn: conn, stored: bulk.NewStored(conn, false), force: force}
	switch {
	case strings.Contains(f.name, "="): // as Helm's flag of this name takes
		return a, nil, exit.Usagef("--set takes the name of a set, and sets no value; %q is none", f.name).WithHelp(cmd)
	case f.name != "":
		ref := conn.Scope.GroupRef(f.name)
		if conn.Scope.Namespace == "" && ref.Namespace != object.DefaultNamespace {
			// Or else --set prod/shop would prune what -n prod --set shop had made, and make it again in default.
			conn.Scope.Namespace = ref.Namespace
		}
		a.set = &v1.ApplySet{Namespace: ref.Namespace, Name: ref.Name, Prune: f.prune, Force: force}
	case f.prune:
		return a, nil, exit.Usagef("--prune needs --set NAME, which says whose objects it may delete").WithHelp(cmd)
	}
	b, err := input.LoadOver(cmd.Context(), a.stored, manifest.Options{Pruning: f.prune})
	return a, b, err
}

// withSetFlags adds the flags to a locator of the input.
func withSetFlags(where locate.Locator) locate.Locator {
	return func(field string) located.Text {
		switch field {
		case "set.prune":
			return located.Text{Text: "--prune"}
		case "set", "set.namespace", "set.name":
			return located.Text{Text: "--set"}
		}
		return where(field)
	}
}

// prunedPods returns the bare pods that an Apply has deleted.
func prunedPods(changes []*v1.Change) map[object.Key]bool {
	pruned := map[object.Key]bool{}
	for _, c := range changes {
		if c.Kind == "Pod" && c.Action == v1.Change_ACTION_DELETED {
			pruned[object.KeyOf(c)] = true
		}
	}
	return pruned
}
