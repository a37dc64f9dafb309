package suggest

import "testing"

func TestClosest(t *testing.T) {
	candidates := []string{"zone", "replicas", "maxSkew", "example.com/rack"}
	for word, want := range map[string]string{
		"zoen": "zone", "replica": "replicas", "maxskew": "maxSkew", "rack": "example.com/rack",
		"disk": "", "": "", "z": "",
	} {
		if got, _ := Closest(word, candidates); got != want {
			t.Errorf("Closest(%q) = %q, want %q", word, got, want)
		}
	}
}
