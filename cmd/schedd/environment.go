package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/internal/suggest"
)

const variablePrefix = "SCHEDD_"

// visitSettings calls visit with each flag that is also a variable, and that
// variable's name without its prefix.
func visitSettings(f *pflag.FlagSet, visit func(flag *pflag.Flag, setting string)) {
	f.VisitAll(func(flag *pflag.Flag) {
		// SCHEDD_VERSION is a likely name for something else, such as an image tag.
		if flag.Name != "version" && flag.Name != "help" {
			visit(flag, strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")))
		}
	})
}

func readEnvironment(f *pflag.FlagSet, getenv func(string) string) error {
	var errs []error
	visitSettings(f, func(flag *pflag.Flag, setting string) {
		variable := variablePrefix + setting
		value := getenv(variable)
		if flag.Changed || value == "" {
			return
		}
		switch err := f.Set(flag.Name, value); {
		case err == nil:
		case flag.Value.Type() == "bool":
			errs = append(errs, fmt.Errorf("%s=%q: want true or false", variable, value))
		default:
			errs = append(errs, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return errors.Join(errs...)
}

// misspeltVariables maps each variable that is nearly one of schedd's to that
// one. Others with the prefix are left alone: schedctl and scripts have their own.
func misspeltVariables(environ []string) map[string]string {
	var settings []string
	visitSettings(new(options).flags(), func(_ *pflag.Flag, setting string) { settings = append(settings, setting) })
	misspelt := map[string]string{}
	for _, pair := range environ {
		variable, _, _ := strings.Cut(pair, "=")
		setting, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || slices.Contains(settings, setting) {
			continue
		}
		if meant, ok := suggest.Closest(setting, settings); ok {
			misspelt[variable] = variablePrefix + meant
		}
	}
	return misspelt
}
