package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	unrendered = "{{ }} is a template that was not rendered; render the file first, with helm template for example"

	unrenderedStatement = "%s starts a template that was not rendered; render the file first"

	noBreakSpace = "\u00a0"
	oddSpace     = "this line has a no-break space (U+00A0), as text copied from a web page may; use plain spaces"
)

var (
	libraryMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	template       = regexp.MustCompile(`\{\{.*\}\}|^\s*\{\{`)
	statement      = regexp.MustCompile(`^\s*([{<]%)`) // of Jinja or ERB
	control        = regexp.MustCompile(`[^\P{Cc}\t\n\x{85}]`)
	tabIndent      = regexp.MustCompile(`^[ -]*\t`)
	alias          = regexp.MustCompile(`^\*\w`)
	leadingSymbol  = regexp.MustCompile("(?:: +|^ *- +|[\\[,] *)([*!&@%`])")
)

// explainSyntax gives a syntax error its line and its likely cause. The library
// failed after reading that many bytes, and not before the line from. The cause is
// judged from the text, since the library's words may change.
func explainSyntax(err error, text []byte, from, read int) *flaw {
	parts := libraryMessage.FindStringSubmatch(err.Error())
	message := parts[2]
	lines := slices.Collect(bytes.Lines(text))
	last := min(len(lines), bytes.Count(text[:read], []byte("\n"))+1)
	from = min(from, last)
	number, _ := strconv.Atoi(parts[1])
	if count, ok := shortestFailure(lines[from-1:last], message); ok {
		number = from - 1 + count
	}
	number = max(1, min(number, len(lines)))

	line := lines[number-1]
	before, previous := contentBefore(lines, number)
	// failureWith is how the document up to this line fails, if the line were another.
	failureWith := func(other ...[]byte) string {
		return failureOf(slices.Concat(lines[min(from, number)-1:number-1], other))
	}
	asWritten := failureWith(line)
	closedBy := func(quote string) bool { return asWritten != "" && failureWith(line, []byte(" "+quote)) == "" }
	// A symbol is the cause if a letter in its place makes a difference.
	var symbol []byte
	if at := leadingSymbol.FindSubmatchIndex(line); at != nil && failureWith(line[:at[2]], []byte("x"), line[at[3]:]) != asWritten {
		symbol = line[at[2]:]
	}
	switch {
	case template.Match(line):
		return flawf(number, "%s", unrendered)
	case bytes.HasPrefix(previous, []byte("{{")):
		return flawf(before, "%s", unrendered)
	case statement.Match(line):
		return flawf(number, unrenderedStatement, statement.FindSubmatch(line)[1])
	case statement.Match(previous):
		return flawf(before, unrenderedStatement, statement.FindSubmatch(previous)[1])
	case bytes.HasPrefix(line, []byte("```")):
		return flawf(number, "``` is Markdown, not YAML; remove the lines that have it")
	case bytes.Contains(line, []byte(noBreakSpace)):
		return flawf(number, "%s", oddSpace)
	case bytes.Contains(previous, []byte(":"+noBreakSpace)):
		return flawf(before, "%s", oddSpace)
	case control.Match(line):
		return flawf(number, "invalid YAML: control characters are not allowed; remove them from this line")
	case tabIndent.Match(line):
		return flawf(number, "this line is indented with a tab, which YAML forbids; use spaces")
	case closedBy(`"`), closedBy("'"):
		return flawf(number, "invalid YAML: a quote is not closed")
	case alias.Match(symbol):
		return flawf(number, "%s; define it with & before this line, or if it is text %s", message, quoteIt)
	case symbol != nil:
		return flawf(number, "in YAML, plain text cannot start with %s; %s", symbol[:1], quoteIt)
	default:
		return flawf(number, `invalid YAML: %s; check the indentation and punctuation of this line and the one before, and quote a value that contains ": "`, message)
	}
}

// contentBefore returns the last line before a given one that is neither blank nor
// a comment, trimmed. The library often fails only at the line after a fault.
func contentBefore(lines [][]byte, number int) (int, []byte) {
	for number--; number > 0; number-- {
		if line := bytes.TrimSpace(lines[number-1]); len(line) > 0 && line[0] != '#' {
			return number, line
		}
	}
	return 0, nil
}

// shortestFailure returns how few of the lines fail as all of them do. The
// library's own number is often where the enclosing block began, which may be
// hundreds of lines earlier, and some of its errors have none.
func shortestFailure(lines [][]byte, message string) (int, bool) {
	errorOf := func(count int) string { return failureOf(lines[:count]) }
	whole := errorOf(len(lines))
	if !strings.HasSuffix(whole, message) {
		return 0, false
	}
	// The library reads little beyond the fault, so search from the end.
	failing, step := len(lines), 1
	for failing > step && errorOf(failing-step) == whole {
		failing, step = failing-step, step*2
	}
	low := max(0, failing-step) + 1
	return low + sort.Search(failing-low, func(i int) bool { return errorOf(low+i) == whole }), true
}

// failureOf returns the library's first complaint about some lines, or "".
func failureOf(lines [][]byte) string {
	// The library takes a position on the first line for no position.
	text := append([]byte("\n"), bytes.Join(lines, nil)...)
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(yaml.Node)); errors.Is(err, io.EOF) {
			return ""
		} else if err != nil {
			return err.Error()
		}
	}
}
