package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

const (
	byteOrderMark = "\ufeff"
	notText       = "this is not a text file; expected UTF-8 or UTF-16"
)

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
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, flawf(1, "the file starts as UTF-16 but is cut short or mixes encodings; save it as UTF-8")
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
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
			return nil, flawf(number, notText)
		}
		if !utf8.Valid(line) {
			return nil, flawf(number, "this line is not valid UTF-8; save the file as UTF-8")
		}
	}
	return data, nil
}

// utf16Order recognises UTF-16 by its mark, or by a first character in ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 {
		return unicode.BigEndian, false
	}
	a, b := data[0], data[1]
	if a == 0xff && b == 0xfe || a != 0 && b == 0 {
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, a == 0xfe && b == 0xff || a == 0 && b != 0
}
