package locate

import (
	"testing"
)

func TestFlagsTakesTheLongestPathThatFits(t *testing.T) {
	where := Flags(map[string]string{
		"pods": "", "pods.spec.labels": "--label", "pods.spec.conflicts": "--conflict", "pods.spec.conflicts[1]": `--conflict "b"`,
	})
	for field, want := range map[string]string{
		"pods[7].spec.conflicts[0].pods": "--conflict: is bad",
		"pods[7].spec.conflicts[1].pods": `--conflict "b": is bad`,
		`pods[0].spec.labels["a.b"]`:     `--label "a.b": is bad`,
		"pods[0].name":                   "is bad",
		"requestId":                      "--request-id: is bad",
		"unheardOf":                      "unheardOf: is bad",
		"":                               "is bad",
	} {
		if got := where.Describe(field, "is bad").String(); got != want {
			t.Errorf("%s: got %q, want %q", field, got, want)
		}
	}
}
