// Package suggest finds what a misspelt word was probably meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the candidate nearest to word, ignoring case, if one is near
// enough to be a likely typo. Ties go to the one that sorts first.
func Closest(word string, candidates []string) (string, bool) {
	word = strings.ToLower(word)
	best, least := "", min(3, max(1, len(word)/3))+1
	for _, candidate := range candidates {
		if d := distance(word, strings.ToLower(candidate)); d < least || d == least && candidate < best {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// DidYouMean returns ` (did you mean "x"?)` to append to a message, or "".
func DidYouMean(word string, candidates []string) string {
	if best, ok := Closest(word, candidates); ok {
		return fmt.Sprintf(" (did you mean %q?)", best)
	}
	return ""
}

// Siblings reports whether two words differ at most in a closing number. n3 is
// another node than n1, not a misspelling of it.
func Siblings(a, b string) bool {
	const digits = "0123456789"
	return strings.TrimRight(a, digits) == strings.TrimRight(b, digits)
}

// distance counts edits, except that swapped letters and a missing prefix such
// as "topology.kubernetes.io/" count as one.
func distance(word, candidate string) int {
	if strings.HasSuffix(candidate, "/"+word) || strings.HasSuffix(word, "/"+candidate) {
		return 1
	}
	if gap := len(word) - len(candidate); gap > 3 || gap < -3 {
		return len(word) + len(candidate)
	}
	d := levenshtein.ComputeDistance(word, candidate)
	if d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(candidate)))) {
		return 1
	}
	return d
}
