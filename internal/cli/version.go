package cli

import (
	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of schedctl",
		Long:    "Print the version, commit and Go version of schedctl. For the members' versions, see 'schedctl cluster status'.",
		Example: "  schedctl version",
		Args:    noArguments,
		RunE: func(*cobra.Command, []string) error {
			build := version.Current()
			return a.printLocal(build, func() { a.linef("schedctl %s", build) })
		},
	}
}
