package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) convertCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "convert -f FILE",
		Short: "Print manifests of any supported format as native YAML",
		Long: `Print manifests of any supported format as native YAML.

The input is checked as apply would check it, so this also finds mistakes
without a cluster. With -o json it prints the request that apply would send.`,
		Example: `  # How is this Kubernetes pod understood?
  schedctl convert -f pod.yaml

  # Check a directory of manifests
  schedctl convert -f manifests/ > /dev/null`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, err := a.load(cmd, files)
			if err != nil {
				return err
			}
			return a.convert(b)
		},
	}
	a.addFilesFlag(cmd, &files)
	return cmd
}

// checkBundle validates the requests that would apply b.
func checkBundle(b *manifest.Bundle) error {
	var problems []string
	for _, p := range applyPieces(b) {
		problems = append(problems, validate(applyRequest(b, p), p.locator(b.Locate))...)
	}
	return badInput(problems)
}

func (a *app) convert(b *manifest.Bundle) error {
	if err := checkBundle(b); err != nil {
		return err
	}

	if a.format == formatJSON {
		return a.printMessageJSON(&v1.ApplyRequest{Namespaces: b.Namespaces, Profiles: b.Profiles, Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods})
	}
	return manifest.WriteYAML(a.stdout, slices.Concat(
		asMessages(b.Namespaces), asMessages(b.Profiles), asMessages(b.Nodes), asMessages(b.Groups), asMessages(b.Pods),
	)...)
}
