// Package locate says where the user wrote the field that an error or a warning is about.
//
// The server speaks of paths such as pods[3].spec.nodes. The user wrote a flag, an
// argument, or a line of a file.
package locate

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/located"
)

// A Locator turns the path of a request field into the place where the user
// wrote it: a file and line, or a flag. It is empty where none is worth naming.
type Locator func(field string) located.Text

// Describe puts the place of field before message, unless message starts with it.
func (where Locator) Describe(field, message string) located.Text {
	var place located.Text
	if flag, ok := commonFlags[field]; ok {
		place.Text = flag
	} else if field != "" {
		place = where(field)
	}
	if strings.HasPrefix(message, place.String()+" ") {
		return located.Text{Text: message}
	}
	return place.Then(message)
}

// commonFlags are the request fields that one flag sets in every command.
var commonFlags = map[string]string{
	"requestId": "--request-id", "namespace": "--namespace", "selector": "--selector",
	"replaces": "--replaces", "replaces.name": "--replaces", "replaces.namespace": "--replaces", "keep": "--keep",
	"together": "--together", "ignoreBudgets": "--ignore-budgets",
}

// None is the Locator of a request whose fields need no naming.
func None(string) located.Text { return located.Text{} }

var listIndex = regexp.MustCompile(`\[[0-9]+\]`)

// Flags locates the fields of a request that was built from flags. The
// keys of flags are paths, in which any leading indexes may be left out; the
// longest that fits wins. A map entry's key is shown after the flag.
func Flags(flags map[string]string) Locator {
	return func(field string) located.Text {
		path, key, isEntry := strings.Cut(field, `["`)
		entry := ""
		if isEntry {
			entry = ` "` + strings.TrimSuffix(key, "]")
		}
		for ; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
			for general := path; ; {
				if flag, ok := flags[general]; ok {
					return located.Text{Text: strings.TrimSpace(flag + entry)}
				}
				index := listIndex.FindStringIndex(general)
				if index == nil {
					break
				}
				general = general[:index[0]] + general[index[1]:]
			}
		}
		return located.Text{Text: field}
	}
}

// Arguments locates the elements of a list that was given as arguments.
func Arguments(list, noun string, args []string) Locator {
	return Flags(ArgumentPlaces(list, noun, args))
}

// ArgumentPlaces returns the entries for Flags that name each argument.
func ArgumentPlaces(list, noun string, args []string) map[string]string {
	places := map[string]string{list: ""}
	for i, arg := range args {
		places[fmt.Sprintf("%s[%d]", list, i)] = fmt.Sprintf("%s %q", noun, arg)
	}
	return places
}

// Check checks a request as the server will, and returns a usage error with every problem.
func Check(request proto.Message, where Locator) error {
	_, err := engine.Prepare(request)
	return where.BadInput(err)
}

// BadInput returns the usage error for what the engine found wrong with a request, or nil for nil.
func (where Locator) BadInput(err error) error {
	if err == nil {
		return nil
	}
	refusal, ok := errors.AsType[*apierror.Error](err)
	if !ok {
		return exit.Usagef("%v", err)
	}
	f := (&exit.Error{Status: exit.Usage}).Because(exit.ReasonOf(refusal.Reason))
	for _, v := range refusal.Violations {
		f.AddViolation(v.Field, where.Describe(v.Field, v.Description))
	}
	if len(f.Problems) == 0 {
		f.Problems = []string{err.Error()}
	}
	return f
}
