package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/term"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/suggest"
)

// format is the value of --output.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
)

var formats = []string{string(formatTable), string(formatJSON), string(formatYAML)}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if !slices.Contains(formats, text) {
		return fmt.Errorf("want table, json or yaml%s", suggest.DidYouMean(text, formats))
	}
	*f = format(text)
	return nil
}

const noResult = "no-result"

// withoutResult returns the annotations of a command that refuses -o json and -o yaml.
func withoutResult() map[string]string { return map[string]string{noResult: "true"} }

// linef prints one line of results.
func (a *app) linef(format string, args ...any) {
	fmt.Fprintln(a.stdout, prose.Printable(fmt.Sprintf(format, args...)))
}

// notef prints one line to stderr, after the results so far.
func (a *app) notef(format string, args ...any) {
	_ = a.stdout.Flush() // Run reports a failure
	fmt.Fprintln(a.stderr, prose.Printable(fmt.Sprintf(format, args...)))
}

// progress shows a line that the next one overwrites, if stderr is a terminal. An
// empty line erases it, and so does any result.
func (a *app) progress(line string) {
	if file, ok := a.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		_ = a.stdout.Flush() // Run reports a failure
		fmt.Fprint(file, "\r\x1b[K", prose.Printable(line))
		a.progressShown = line != ""
	}
}

// results is where an app's stdout goes, which may be the terminal that shows progress.
type results struct {
	app *app
	to  io.Writer
}

func (r results) Write(text []byte) (int, error) {
	if r.app.progressShown {
		fmt.Fprint(r.app.stderr, "\r\x1b[K")
		r.app.progressShown = false
	}
	return r.to.Write(text)
}

// print prints a response in the chosen format, calling forPeople for a table.
func (a *app) print(response proto.Message, forPeople func()) error {
	switch a.format {
	case formatJSON:
		return a.printMessageJSON(response)
	case formatYAML:
		return manifest.EncodeYAML(a.stdout, response)
	}
	forPeople()
	return nil
}

// printLocal is print for a result that is not an API message.
func (a *app) printLocal(result any, forPeople func()) error {
	switch a.format {
	case formatJSON:
		compact, err := json.Marshal(result)
		if err != nil {
			return err
		}
		return a.printJSON(compact)
	case formatYAML:
		encoder := yaml.NewEncoder(a.stdout)
		encoder.SetIndent(2)
		if err := encoder.Encode(result); err != nil {
			return err
		}
		return encoder.Close()
	}
	forPeople()
	return nil
}

func (a *app) printMessageJSON(m proto.Message) error {
	compact, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return err
	}
	return a.printJSON(compact)
}

func (a *app) printJSON(compact []byte) error {
	// protojson varies its spacing from build to build.
	var indented bytes.Buffer
	if err := json.Indent(&indented, compact, "", "  "); err != nil {
		return err
	}
	return a.writeJSON(indented.String())
}

// printJSONLine prints a message on one line.
func (a *app) printJSONLine(m proto.Message) error {
	spaced, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	if err := json.Compact(&line, spaced); err != nil {
		return err
	}
	return a.writeJSON(line.String())
}

func (a *app) writeJSON(text string) error {
	// JSON encoders leave DEL, the C1 controls and direction overrides as they
	// are. These can only be inside strings, where an escape means the same.
	for _, r := range text {
		if r >= unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(a.stdout, `\u%04x`, r)
		} else {
			_, _ = a.stdout.WriteRune(r)
		}
	}
	return a.stdout.WriteByte('\n')
}
