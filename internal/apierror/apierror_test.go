package apierror

import (
	"strings"
	"testing"
	"unicode/utf8"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Protobuf refuses to encode half a character, which would cost the error its
// reason and its fields.
func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	for pad := range utf8.UTFMax {
		text := strings.Repeat("x", pad) + strings.Repeat("😀", maxMessageBytes)
		got, _ := Decode(Fields(v1.ErrorReason_ERROR_REASON_INVALID, Violation{Field: text, Description: text}))
		if got.Reason != v1.ErrorReason_ERROR_REASON_INVALID || len(got.Violations) != 1 {
			t.Errorf("the error arrives with reason %v and %d fields", got.Reason, len(got.Violations))
		}
		if !utf8.ValidString(got.Message) || len(got.Message) >= len(text) {
			t.Errorf("the message is %q", got.Message)
		}
	}
}
