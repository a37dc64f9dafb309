// Package output writes to schedctl's two streams.
//
// Results go to stdout, in the format of --output. Notes and progress go to stderr, after
// the results so far. Control characters in the user's or the cluster's text are escaped on
// the way out. Stdout is buffered and remembers a failed write, so only the last Flush needs
// to be checked. A Printer is for one goroutine at a time.
package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/term"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/suggest"
)

// A Format is the value of --output.
type Format string

// The formats.
const (
	Text Format = "table"
	JSON Format = "json"
	YAML Format = "yaml"
)

// Formats lists the values that Set takes.
var Formats = []string{string(Text), string(JSON), string(YAML)}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (f *Format) Type() string { return "format" }

// Set parses the flag.
func (f *Format) Set(text string) error {
	if !slices.Contains(Formats, text) {
		return fmt.Errorf("want table, json or yaml%s", suggest.DidYouMean(text, Formats))
	}
	*f = Format(text)
	return nil
}

// A Printer is the output of one run of schedctl.
type Printer struct {
	Format Format
	Scope  *object.Scope

	stdout *bufio.Writer
	stderr io.Writer
	// terminal is whether stdout is one.
	terminal bool
	// progressShown is whether the terminal has a line of progress to erase.
	progressShown bool
}

// New returns a Printer of text, in the default namespace.
func New(stdout, stderr io.Writer) *Printer {
	p := &Printer{Format: Text, Scope: &object.Scope{}, stderr: stderr, terminal: isTerminal(stdout)}
	p.stdout = bufio.NewWriter(progressEraser{p, stdout})
	return p
}

// Name spells a pod or group as the user would type it.
func (p *Printer) Name(o object.Namespaced) string { return p.Scope.Name(o) }

// Write adds to the results, and escapes nothing.
func (p *Printer) Write(text []byte) (int, error) { return p.stdout.Write(text) }

// Flush writes out the results so far, and reports any write that has ever failed.
func (p *Printer) Flush() error { return p.stdout.Flush() }

// Linef prints one line of results.
func (p *Printer) Linef(format string, args ...any) {
	fmt.Fprintln(p, prose.Printable(fmt.Sprintf(format, args...)))
}

// Notef prints one line to stderr, after the results so far.
func (p *Printer) Notef(format string, args ...any) {
	_ = p.Flush()
	fmt.Fprintln(p.stderr, prose.Printable(fmt.Sprintf(format, args...)))
}

// NoteJSON is Notef for programs. No other note starts with a brace.
func (p *Printer) NoteJSON(report exit.Report) {
	_ = p.Flush()
	line, _ := json.Marshal(map[string]exit.Report{"error": report}) // it has only strings and numbers
	fmt.Fprintln(p.stderr, escapeControls(string(line)))
}

// Progress shows a line that the next one overwrites, if stderr is a terminal. An
// empty line erases it, and so does any result.
func (p *Printer) Progress(line string) {
	if file, ok := p.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		_ = p.Flush()
		// A line that wraps could not be overwritten.
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > len("...")+1 {
			line = prose.Excerpt(prose.Printable(line), width-len("...")-1)
		}
		fmt.Fprint(file, "\r\x1b[K", prose.Printable(line))
		p.progressShown = line != ""
	}
}

// A progressEraser is stdout, which may be the terminal that shows progress.
type progressEraser struct {
	printer *Printer
	to      io.Writer
}

func (e progressEraser) Write(text []byte) (int, error) {
	if e.printer.progressShown {
		fmt.Fprint(e.printer.stderr, "\r\x1b[K")
		e.printer.progressShown = false
	}
	return e.to.Write(text)
}

// Print prints a response in the chosen format, calling asText for Text.
func (p *Printer) Print(response proto.Message, asText func()) error {
	switch p.Format {
	case JSON:
		return p.PrintJSON(response)
	case YAML:
		return manifest.EncodeYAML(p, response)
	}
	asText()
	return nil
}

// PrintValue is Print for a result that is not an API message.
func (p *Printer) PrintValue(result any, asText func()) error {
	switch p.Format {
	case JSON:
		indented, err := json.MarshalIndent(result, "", "  ")
		return p.printLine(escapeControls(string(indented)), err)
	case YAML:
		encoder := yaml.NewEncoder(p)
		encoder.SetIndent(2)
		if err := encoder.Encode(result); err != nil {
			return err
		}
		return encoder.Close()
	}
	asText()
	return nil
}

// PrintStreamed is PrintValue for one of many results: JSON takes one line, and YAML one document.
func (p *Printer) PrintStreamed(result any, asText func()) error {
	switch p.Format {
	case JSON:
		line, err := json.Marshal(result)
		return p.printLine(escapeControls(string(line)), err)
	case YAML:
		p.Linef("---")
	}
	return p.PrintValue(result, asText)
}

// PrintJSON prints a message as indented JSON, whatever the format.
func (p *Printer) PrintJSON(m proto.Message) error { return p.printLine(indentedJSON(m)) }

// PrintJSONLine prints a message on one line.
func (p *Printer) PrintJSONLine(m proto.Message) error { return p.printLine(asJSON(m, json.Compact)) }

func (p *Printer) printLine(text string, err error) error {
	if err == nil {
		_, err = fmt.Fprintln(p, text)
	}
	return err
}

func indentedJSON(m proto.Message) (string, error) {
	return asJSON(m, func(to *bytes.Buffer, text []byte) error { return json.Indent(to, text, "", "  ") })
}

// asJSON lays the JSON out again, since protojson varies its spacing from build to build.
func asJSON(m proto.Message, layOut func(*bytes.Buffer, []byte) error) (string, error) {
	text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return "", err
	}
	var laidOut bytes.Buffer
	err = layOut(&laidOut, text)
	return escapeControls(laidOut.String()), err
}

// escapeControls escapes DEL, the C1 controls and direction overrides, which JSON encoders leave as
// they are. These can only be inside strings, where an escape means the same.
func escapeControls(text string) string {
	var safe strings.Builder
	done := 0
	for i, r := range text {
		if r >= unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `%s\u%04x`, text[done:i], r)
			done = i + utf8.RuneLen(r)
		}
	}
	return safe.String() + text[done:]
}
