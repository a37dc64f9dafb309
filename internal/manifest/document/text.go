package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// Text returns a file as UTF-8 with \n line ends, or reports why it is not text.
func Text(s Scope, data []byte) ([]byte, bool) {
	text, problem := decodeText(data)
	if problem != nil {
		s.Errorf(problem.line, "%s", problem.message)
	}
	return text, problem == nil
}

// decodeText returns a file as UTF-8 with \n line ends and no byte order marks.
func decodeText(data []byte) ([]byte, *flaw) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, flawf(1, "%v; save the file as UTF-8", err)
	}
	// Joining files with cat leaves their marks at the start of lines.
	for _, lineEnd := range []string{"\r\n", "\r", "\n" + byteOrderMark} {
		if bytes.Contains(data, []byte(lineEnd)) {
			data = bytes.ReplaceAll(data, []byte(lineEnd), []byte("\n"))
		}
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if bytes.IndexByte(line, 0) >= 0 {
			return nil, flawf(number, "this is not a text file, or is UTF-16 with no byte order mark; save it as UTF-8")
		}
		if !utf8.Valid(line) {
			return nil, flawf(number, "this line is not valid UTF-8; save the file as UTF-8")
		}
	}
	return data, nil
}
