package workload

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Convert returns the command that prints what apply would send. It never connects.
func Convert(conn *session.Session) *cobra.Command {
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
		Args: flags.NoArguments,
	}
	input := bulk.AddFileFlags(cmd, conn)
	cmd.RunE = func(*cobra.Command, []string) error { return convert(conn.Out, input) }
	return cmd
}

func convert(out *output.Printer, input *bulk.Input) error {
	b, err := input.Load(manifest.Options{})
	if err != nil {
		return err
	}
	if err := bulk.Validate(b); err != nil {
		return err
	}

	if out.Format == output.JSON {
		return out.PrintJSON(&v1.ApplyRequest{Namespaces: b.Namespaces, Profiles: b.Profiles, Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods})
	}
	return manifest.WriteYAML(out, slices.Concat(
		object.Messages(b.Namespaces), object.Messages(b.Profiles), object.Messages(b.Nodes), object.Messages(b.Groups), object.Messages(b.Pods),
	)...)
}
