package fleet

import (
	"regexp"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

var (
	sectionHeader = regexp.MustCompile(`^\[([^][]+)\]$`)
	optionKey     = regexp.MustCompile(`^[-\w.]+$`)
	placeholder   = regexp.MustCompile(`\{\{.*\}\}|\{%.*%\}|<%.*%>`)
)

// An assignment is a KEY=VALUE of a unit file, with its continuation lines joined.
type assignment struct {
	section, key, value string
	line                int
}

// parse reads systemd's syntax. The library that fleet used, go-systemd, gives no
// line numbers, and skips in silence whatever stands before the first section.
func parse(s document.Scope, text string) (assignments []assignment, ok bool) {
	var section string
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		number, line := i+1, strings.TrimSpace(lines[i])
		if line == "" || isComment(line) {
			continue
		}
		if header := sectionHeader.FindStringSubmatch(line); header != nil {
			section = header[1]
			continue
		}
		line, i = joinLines(s, lines, i)
		key, value, assigns := strings.Cut(line, "=")
		switch key = strings.TrimSpace(key); {
		case assigns && optionKey.MatchString(key) && section != "":
			assignments = append(assignments, assignment{section, key, strings.TrimSpace(value), number})
			continue
		case placeholder.MatchString(line):
			reportPlaceholder(s, number, line)
		case strings.HasPrefix(line, "["):
			s.Errorf(number, "expected a section such as [X-Fleet] on a line of its own, found %.80q", line)
		case section == "":
			s.Errorf(number, "expected a section such as [Unit] to start the unit, found %.80q", line)
		default:
			s.Errorf(number, `expected KEY=VALUE, found %.80q; if it continues the line before, end that with \`, line)
		}
		return nil, false
	}
	return assignments, true
}

func isComment(line string) bool { return strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") }

// joinLines returns the line at i with those that continue it, and the index of the last.
func joinLines(s document.Scope, lines []string, i int) (joined string, last int) {
	var parts []string
	for ; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		if isComment(line) {
			continue
		}
		if line == "["+fleetSection+"]" {
			s.Errorf(i+1, `%s is read as part of a value, since the line before ends with \; remove that`, line)
		}
		part, continues := strings.CutSuffix(line, `\`)
		if parts = append(parts, strings.TrimSpace(part)); !continues {
			break
		}
	}
	return strings.Join(parts, " "), i
}

func reportPlaceholder(s document.Scope, line int, text string) {
	s.Errorf(line, "%.80q is a template that was not rendered; render the file first", placeholder.FindString(text))
}

// splitQuoted returns the items of a value. Only one that starts and ends with a
// quote has several.
func splitQuoted(value string) []string {
	if !strings.HasPrefix(value, `"`) || !strings.HasSuffix(value, `"`) {
		return []string{value}
	}
	var items []string
	var item strings.Builder
	quoted := false
	for _, r := range value + " " {
		switch {
		case r == '"':
			quoted = !quoted
		case quoted || r != ' ' && r != '\t':
			item.WriteRune(r)
		case item.Len() > 0:
			items = append(items, item.String())
			item.Reset()
		}
	}
	if quoted || len(items) == 0 {
		return []string{strings.Trim(value, `"`)}
	}
	return items
}
