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
	var headless bool // a comment has swallowed the first section's header
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		number, line := i+1, strings.TrimSpace(lines[i])
		if line == "" {
			continue
		}
		if isComment(line) {
			i = skipComment(s, lines, i)
			// fleet skips whatever stands before the first section that it sees.
			headless = headless || section == "" && sectionHeader.MatchString(strings.TrimSpace(lines[i]))
			continue
		}
		if header := sectionHeader.FindStringSubmatch(line); header != nil {
			section = header[1]
			continue
		}
		line, i = joinLines(s, lines, i)
		key, value, assigns := strings.Cut(line, "=")
		switch key = strings.TrimSpace(key); {
		case headless && section == "":
			continue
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

// skipComment returns the index of the last line of the comment at i. In go-systemd a
// backslash continues a comment, even with one space after it.
func skipComment(s document.Scope, lines []string, i int) (last int) {
	for i+1 < len(lines) && strings.HasSuffix(strings.TrimSuffix(lines[i], " "), `\`) {
		i++
		if line := strings.TrimSpace(lines[i]); line != "" && !isComment(line) {
			s.Warnf(i+1, `%.80q is part of a comment, as in fleet, since the line before ends with \; remove that if this line should count`, line)
		}
	}
	return i
}

// joinLines returns the line at i with those that continue it, and the index of the last.
//
// In go-systemd a value ends at a comment, and at a backslash with a space after it.
// systemd reads on, and so does this, unless the next line means something by itself.
func joinLines(s document.Scope, lines []string, i int) (joined string, last int) {
	var parts []string
	for ; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		if line == "["+fleetSection+"]" {
			s.Errorf(i+1, `%s is read as part of a value, since the line before ends with \; remove that`, line)
		}
		part, continues := strings.CutSuffix(line, `\`)
		if isComment(line) {
			continues = true
		} else {
			parts = append(parts, strings.TrimSpace(part))
		}
		if !continues || !strings.HasSuffix(lines[i], `\`) && i+1 < len(lines) && standsAlone(lines[i+1]) {
			break
		}
	}
	return strings.Join(parts, " "), i
}

func standsAlone(line string) bool {
	key, _, assigns := strings.Cut(line, "=")
	return assigns && optionKey.MatchString(strings.TrimSpace(key)) || sectionHeader.MatchString(strings.TrimSpace(line))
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
