package quantity

import (
	"strings"
	"testing"
)

func TestParseAndPrint(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "2": "2", "0.5": "500m", "1500m": "1500m", "1000m": "1", "1e3": "1000", "2048": "2048",
		"32Gi": "32Gi", "1.5Gi": "1536Mi", "4G": "4G", "8Pi": "8Pi", "1000u": "1m",
	} {
		a, err := Parse(text)
		if err != nil || a.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, a, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"": "not a quantity", "Gi": "not a quantity", "4GB": "not a quantity", "1 Gi": "not a quantity",
		"1e999999999": "not a quantity", "-1": "negative", "9Pi": "more than 8Pi", "99Ei": "more than 8Pi",
		"0.0001": "finer than 1m", "1e-99": "finer than 1m",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): %v; want %q", text, err, want)
		}
	}
}
