package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/selector"
)

// completionTimeout is as long as someone who pressed Tab cares to wait.
const completionTimeout = 3 * time.Second

func (a *app) completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Long: `Print a completion script for bash, zsh, fish or powershell.

It completes commands and flags, and asks the cluster for the names of pods,
groups, nodes, profiles and namespaces. Bash needs the bash-completion package.`,
		Example: `  # In ~/.bashrc, or with "zsh" in ~/.zshrc
  source <(schedctl completion bash)

  schedctl completion fish > ~/.config/fish/completions/schedctl.fish`,
		Annotations: withoutResult(),
		ValidArgs:   shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return root.GenZshCompletion(a.stdout)
			case "fish":
				return root.GenFishCompletion(a.stdout, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(a.stdout)
			}
			return usagef("give one shell: %s", strings.Join(shells, ", ")).withHelp(cmd)
		},
	}
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete)) // fails only for a flag that was never defined
}

// completeNames offers the names that the cluster has, and none if it cannot be asked.
func (a *app) completeNames(k kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		q := query{kind: k, stale: true}
		if term, err := selector.NewTerm(selector.Name, selector.Like, prefix+"*"); err == nil && k != groupKind {
			q.selector = term.String()
		}
		a.timeout = min(a.timeout, completionTimeout)
		found, _ := a.list(cmd.Context(), q)
		return slices.DeleteFunc(namesOf(found.objects), func(name string) bool {
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) completeKindAndNames(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return kindLists, cobra.ShellCompDirectiveNoFileComp
	}
	k, names, err := parseKind(cmd, args)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNames(k)(cmd, names, prefix)
}
