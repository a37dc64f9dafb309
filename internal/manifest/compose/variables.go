package compose

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

const projectVariable = "COMPOSE_PROJECT_NAME"

const (
	// maxExpansion bounds the bytes that variables may add. Thirty lines such as
	// A=$A$A would otherwise fill the memory.
	maxExpansion = 32 << 20
	// maxLineCost bounds a line's ${ times its length, which is what compose-go
	// takes to substitute it.
	maxLineCost = 2 << 20
)

// variables are what ${NAME} can refer to.
type variables struct {
	outer    func(string) (string, bool) // wins over the rest
	own      map[string]string           // from env files
	project  string                      // the top-level name
	expanded int
}

func newVariables(outer func(string) (string, bool)) *variables {
	return &variables{outer: outer, own: map[string]string{}}
}

func (v *variables) lookup(name string) (string, bool) {
	text, ok := v.outer(name)
	if !ok {
		text, ok = v.own[name]
	}
	if !ok && name == projectVariable {
		text, ok = v.project, v.project != ""
	}
	if v.expanded += len(text); v.exhausted() {
		return "", true
	}
	return text, ok
}

func (v *variables) get(name string) string {
	text, _ := v.lookup(name)
	return text
}

func (v *variables) exhausted() bool { return v.expanded > maxExpansion }

var (
	errExpansion = errors.New("variables expand to more than " + strconv.Itoa(maxExpansion>>20) + " MiB")
	errCrowded   = errors.New("too many variables on one line; split it")
	dotenvLine   = regexp.MustCompile(`^line (\d+): `)
)

// crowdedLine returns the number of the first line that is too costly, or 0.
func crowdedLine(text string) int {
	number := 0
	for line := range strings.Lines(text) {
		if number++; strings.Count(line, "${")*len(line) > maxLineCost {
			return number
		}
	}
	return 0
}

// parse adds the variables of an env file.
func (v *variables) parse(s document.Scope, data []byte) {
	text, ok := document.Text(s, data)
	if !ok {
		return
	}
	if line := crowdedLine(string(text)); line > 0 {
		s.Errorf(line, "%v", errCrowded)
		return
	}
	// Without a final newline, the library takes a last line with no = for a value.
	err := dotenv.ParseWithFormat(bytes.NewReader(append(text, '\n')), "", v.own, v.lookup, dotenv.DotEnv)
	if v.exhausted() {
		s.Errorf(0, "%v", errExpansion)
	} else if cause := errors.Unwrap(err); cause != nil {
		explainEnv(s, cause)
	}
}

// explainEnv reports a fault in an env file. The library's messages quote the
// line, which may hold a secret.
func explainEnv(s document.Scope, err error) {
	line := 0
	if parts := dotenvLine.FindStringSubmatch(err.Error()); parts != nil {
		line, _ = strconv.Atoi(parts[1])
	}
	switch _, required := errors.AsType[*template.MissingRequiredError](err); {
	case required:
		s.Errorf(line, "%.200s", err)
	case line == 0:
		s.Errorf(line, "a value has a malformed variable; write ${NAME}, or put the value in single quotes")
	case strings.Contains(err.Error(), "unterminated quoted value"):
		s.Errorf(0, "a quote is still open at the end of the file")
	default:
		s.Errorf(line, "expected NAME=value")
	}
}

// substitute returns n with variables replaced in its values. Extensions are left
// as they are, since nothing reads them.
func (f *file) substitute(n *document.Node) *document.Node {
	if done, ok := f.substituted[n]; ok {
		return done
	}
	out, failures := *n, f.failures
	out.Items, out.Fields = slices.Clone(n.Items), slices.Clone(n.Fields)
	for i, item := range out.Items {
		out.Items[i] = f.substitute(item)
	}
	for i, field := range out.Fields {
		if !isExtension(field.Key) || field.Value.Kind == document.Scalar {
			out.Fields[i].Value = f.substitute(field.Value)
		}
	}
	if n.Kind == document.Scalar && strings.Contains(n.Text, "$") {
		f.substituteText(&out)
	}
	if f.failures == failures {
		f.substituted[n] = &out
	}
	return &out
}

// withoutDefault matches $$, and a variable that has no default.
var withoutDefault = regexp.MustCompile(`\$(?:\$|(\w+)|\{(\w+)\})`)

func (f *file) substituteText(n *document.Node) {
	written, missing, err := n.Text, map[string]bool{}, errCrowded
	if crowdedLine(written) == 0 {
		n.Text, err = template.Substitute(written, func(name string) (string, bool) {
			text, ok := f.variables.lookup(name)
			f.hasVariable[n] = f.hasVariable[n] || name != projectVariable
			missing[name] = !ok
			return text, ok
		})
	}
	for _, match := range withoutDefault.FindAllStringSubmatch(written, -1) {
		if name := match[1] + match[2]; missing[name] {
			f.unset[n], missing[name] = append(f.unset[n], name), false
		}
	}
	if f.variables.exhausted() {
		err = errExpansion
	}
	if err == nil {
		return
	}
	f.failures++
	if _, invalid := errors.AsType[*template.InvalidTemplateError](err); invalid {
		f.scope.Errorf(n.Line, "%.80q has a malformed variable; write ${NAME}, ${NAME:-default}, or $$ for a dollar sign", written)
	} else if _, required := errors.AsType[*template.MissingRequiredError](err); required {
		f.scope.Errorf(n.Line, "%.200s; %s", err, whereToSet)
	} else {
		f.scope.Errorf(n.Line, "%v", err)
	}
}

const whereToSet = "set it in the environment, in .env or with --env-file"
