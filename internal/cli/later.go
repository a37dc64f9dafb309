package cli

import (
	"github.com/spf13/cobra"
)

// notSupported refuses a command, flag or kind whose spelling is reserved but
// which this version lacks, so that it is not mistaken for a typo.
func notSupported(what string) *failure {
	return usagef("%s is not supported yet", what)
}

// laterCommands reserves subcommands, hidden from help.
func laterCommands(parent *cobra.Command, names ...string) {
	for _, name := range names {
		parent.AddCommand(&cobra.Command{
			Use:                name,
			Hidden:             true,
			DisableFlagParsing: true,
			RunE:               func(cmd *cobra.Command, _ []string) error { return notSupported(cmd.CommandPath()) },
		})
	}
}
