// Package prose puts names and other users' text into lines for people to read.
package prose

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable escapes, as Go would, whatever a terminal might act on rather than
// show: control characters, direction overrides and invalid UTF-8.
func Printable(text string) string {
	if isPlainASCII(text) {
		return text
	}
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !unicode.IsGraphic(r) || r == utf8.RuneError {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		safe.WriteString(char)
		text = text[size:]
	}
	return safe.String()
}

func isPlainASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// Excerpt is Printable for at most so many bytes of a text, with "..." for the rest.
func Excerpt(text string, most int) string {
	if len(text) <= most {
		return Printable(text)
	}
	for most > 0 && !utf8.RuneStart(text[most]) {
		most--
	}
	return Printable(text[:most]) + "..."
}

// Abridge keeps at most so many bytes of a text, with "..." for the rest, and escapes nothing. Of several
// lines, which " | " may separate too, it keeps mostly the end. That is where a program says why it fails.
func Abridge(text string, most int) string {
	if len(text) <= most {
		return text
	}
	head := most
	if strings.Contains(strings.TrimSpace(text), "\n") || strings.Contains(text, " | ") {
		head = most / 4
	}
	return strings.ToValidUTF8(text[:head], "") + "..." + strings.ToValidUTF8(text[len(text)-(most-head):], "")
}

// ListSome returns "a, b, ...", with at most so many names.
func ListSome(names []string, most int) string {
	if len(names) > most {
		return strings.Join(names[:most], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}
