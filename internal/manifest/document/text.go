package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// Text returns a file as UTF-8 with \n line ends and no byte order marks, or reports
// why it is not text.
func Text(s Scope, data []byte) ([]byte, bool) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		s.Errorf(1, "%v; save the file as UTF-8", err)
		return nil, false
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
			s.Errorf(number, "this is not a text file in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8")
			return nil, false
		}
		if !utf8.Valid(line) {
			s.Errorf(number, "this line is not valid UTF-8; save the file as UTF-8")
			return nil, false
		}
	}
	return data, true
}
