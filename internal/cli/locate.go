package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A locator turns the path of a request field into the place where the user
// wrote it: a file and line, or a flag. It returns "" where none is worth naming.
type locator func(field string) string

// describe puts the place of field before message, unless message starts with it.
func (where locator) describe(field, message string) string {
	place := ""
	if flag, ok := commonFlags[field]; ok {
		place = flag
	} else if field != "" {
		place = where(field)
	}
	if place == "" || strings.HasPrefix(message, place+" ") {
		return message
	}
	return place + ": " + message
}

// commonFlags are the request fields that one flag sets in every command.
var commonFlags = map[string]string{
	"requestId": "--request-id", "namespace": "--namespace", "selector": "--selector",
	"replaces": "--replaces", "replaces.name": "--replaces", "replaces.namespace": "--replaces", "keep": "--keep",
	"together": "--together",
}

// unlocated is the locator of a request whose fields need no naming.
func unlocated(string) string { return "" }

var listIndex = regexp.MustCompile(`\[[0-9]+\]`)

// flagLocator locates the fields of a request that was built from flags. The
// keys of flags are paths, in which any leading indexes may be left out; the
// longest that fits wins. A map entry's key is shown after the flag.
func flagLocator(flags map[string]string) locator {
	return func(field string) string {
		path, key, isEntry := strings.Cut(field, `["`)
		entry := ""
		if isEntry {
			entry = ` "` + strings.TrimSuffix(key, "]")
		}
		for ; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
			for general := path; ; {
				if flag, ok := flags[general]; ok {
					return strings.TrimSpace(flag + entry)
				}
				index := listIndex.FindStringIndex(general)
				if index == nil {
					break
				}
				general = general[:index[0]] + general[index[1]:]
			}
		}
		return field
	}
}

// validate checks a request as the server will, and returns every problem.
func validate(request proto.Message, where locator) []string {
	_, err := engine.Prepare(request)
	return where.problems(err)
}

// problems lists what the engine found wrong with a request.
func (where locator) problems(err error) []string {
	if err == nil {
		return nil
	}
	refusal, ok := errors.AsType[*apierror.Error](err)
	if !ok || len(refusal.Violations) == 0 {
		return []string{err.Error()}
	}
	var problems []string
	for _, v := range refusal.Violations {
		problems = append(problems, where.describe(v.Field, v.Description))
	}
	return problems
}

// badInput returns the usage error for problems, or nil if there are none.
func badInput(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return &failure{status: exitUsage, problems: problems}
}

// warn prints the server's warnings.
func (a *app) warn(warnings []*v1.Warning, where locator) {
	var lines []string
	for _, w := range warnings {
		lines = append(lines, where.describe(w.GetField(), w.GetMessage()))
	}
	for _, line := range distinct(lines) {
		a.notef("warning: %s", line)
	}
}

// argumentLocator locates the elements of a list that was given as arguments.
func argumentLocator(list, noun string, args []string) locator {
	return flagLocator(argumentPlaces(list, noun, args))
}

// argumentPlaces returns the entries for flagLocator that name each argument.
func argumentPlaces(list, noun string, args []string) map[string]string {
	places := map[string]string{list: ""}
	for i, arg := range args {
		places[fmt.Sprintf("%s[%d]", list, i)] = fmt.Sprintf("%s %q", noun, arg)
	}
	return places
}
