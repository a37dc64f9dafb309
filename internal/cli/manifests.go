package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/manifest"
)

// load reads the manifests given with -f and prints their warnings and notes.
func (a *app) load(cmd *cobra.Command, files []string) (*manifest.Bundle, error) {
	if len(files) == 0 {
		return nil, usagef("give a manifest with -f FILE, or -f - for stdin").withHelp(cmd)
	}
	return a.read(files, manifest.Options{Instances: a.instances})
}

// read reads the files of one flag and prints their warnings and notes.
func (a *app) read(files []string, o manifest.Options) (*manifest.Bundle, error) {
	if slices.Contains(files, "-") {
		if a.stdinTaken {
			return nil, usagef("two flags are given -, and only one can read stdin; put the other input in a file")
		}
		a.stdinTaken = true
	}
	o.Namespace, o.Stdin = a.namespace, a.stdin
	o.LookupEnv, o.EnvFiles = a.env.LookupEnv, a.envFiles
	o.Progress = func(file string, objects int) {
		a.progress("reading " + file + ": " + counted(objects, "object") + " so far")
	}
	bundle, err := manifest.Load(files, o)
	a.progress("")
	if empty, ok := errors.AsType[*manifest.NoObjectsError](err); ok {
		a.remark(empty.Remarks)
	}
	if err != nil {
		return nil, badInput(strings.Split(err.Error(), "\n"))
	}
	a.remark(bundle.Remarks)
	return bundle, nil
}

func (a *app) remark(remarks []manifest.Remark) {
	for _, r := range remarks {
		a.notef("%s", r)
	}
}

// otherThanWork sums up the bundle's objects that are neither pods nor groups. It
// is "" if there are none.
func otherThanWork(b *manifest.Bundle) string {
	return contents(piece{
		listNamespaces: make([]int, len(b.Namespaces)),
		listProfiles:   make([]int, len(b.Profiles)),
		listNodes:      make([]int, len(b.Nodes)),
	})
}
