package cli

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/testing/surface"
)

func TestReleasedCommands(t *testing.T) {
	var entries []string
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		entries = append(entries, surface.Command(cmd.CommandPath(), cmd.LocalFlags())...)
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	root := new(app).rootCommand()
	root.InitDefaultHelpCmd()
	visit(root)
	surface.Check(t, "testdata/released.txt", entries)
}
