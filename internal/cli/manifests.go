package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/manifest"
)

// load reads the manifests given with -f and prints their warnings.
func (a *app) load(cmd *cobra.Command, files []string) (*manifest.Bundle, error) {
	if len(files) == 0 {
		return nil, usagef("give a manifest with -f FILE, or -f - for stdin").withHelp(cmd)
	}
	bundle, err := manifest.Load(files, manifest.Options{Namespace: a.namespace, Stdin: a.stdin})
	if err != nil {
		return nil, badInput(strings.Split(err.Error(), "\n"))
	}
	for _, warning := range bundle.Warnings {
		a.notef("warning: %s", warning)
	}
	return bundle, nil
}

// otherThanPods sums up the bundle's other objects. It is "" if there are none.
func otherThanPods(b *manifest.Bundle) string {
	return contents(piece{
		listNamespaces: make([]int, len(b.Namespaces)),
		listProfiles:   make([]int, len(b.Profiles)),
		listNodes:      make([]int, len(b.Nodes)),
		listGroups:     make([]int, len(b.Groups)),
	})
}
