package flags

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/schedd-project/schedd/internal/cli/object"
)

func TestParsePairLists(t *testing.T) {
	for list, want := range map[string]map[string]string{
		`a=1,b=2`:             {"a": "1", "b": "2"},
		`a=1, b=`:             {"a": "1", "b": ""},
		`a=x=y`:               {"a": "x=y"},
		`a="1,b=2",c="\"q\""`: {"a": "1,b=2", "c": `"q"`},
		`a=5",b=6"`:           {"a": `5"`, "b": `6"`},
		``:                    nil,
		`a`:                   nil,
		`a=1,,b=2`:            nil,
		`a=1,a=2`:             nil,
		`a="1,b=2`:            nil,
		`a="1"2`:              nil,
	} {
		got, err := ParsePairLists("--label", []string{list})
		if diff := cmp.Diff(want, got); diff != "" || (err != nil) != (want == nil) {
			t.Errorf("%s: error %v, (-want +got):\n%s", list, err, diff)
		}
		if want == nil {
			continue
		}
		if again, err := ParsePairLists("--label", []string{object.FormatPairs(want)}); !cmp.Equal(want, again) {
			t.Errorf("%s is shown as %s, which reads back as %v, %v", list, object.FormatPairs(want), again, err)
		}
	}
}
