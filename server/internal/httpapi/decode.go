package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
)

// decode fills in a request, unless charge refuses its size.
func decode(text []byte, request proto.Message, charge func(bytes, parts int) error) error {
	size := len(text)
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // editors on Windows save it
	if err := checkSyntax(text); err != nil {
		return err
	}
	parts, err := survey(text, request.ProtoReflect().Descriptor(), false)
	if err != nil {
		return err
	}
	if err := charge(size, parts); err != nil {
		return err
	}
	if err = protojson.Unmarshal(text, request); err == nil {
		return nil
	}
	// The library's errors name no path, and do not say what it wanted.
	if _, explained := survey(text, request.ProtoReflect().Descriptor(), true); explained != nil {
		return explained
	}
	return apierror.New(invalid, "the request cannot be decoded: %s", strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
}

func checkSyntax(text []byte) error {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		// Not taken for {}, or a script whose input went missing would be told that all is well.
		return apierror.New(invalid, "the body is empty; send {} for a request with no fields")
	case !utf8.Valid(text):
		return apierror.New(invalid, "the body is not UTF-8, as JSON must be; save or send it in that encoding")
	case json.Valid(text):
		return nil
	}
	err := json.Unmarshal(text, new(json.RawMessage))
	before := text
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before = text[:syntax.Offset]
	}
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return apierror.New(invalid, "the body is not JSON, at line %d, column %d: %v", 1+bytes.Count(before, []byte("\n")), max(1, utf8.RuneCount(line)), err)
}
