// Package keyvalue reads the KEY=VALUE pairs that the flags of both programs take.
package keyvalue

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Add reads one pair into a map, taking the value as it is. A key may be repeated only with the same value.
func Add(to map[string]string, pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	switch first, repeated := to[key]; {
	case !ok:
		return fmt.Errorf("%q: want KEY=VALUE", pair)
	case !utf8.ValidString(pair):
		return fmt.Errorf("%q is not valid UTF-8", pair)
	case repeated && first != value:
		return fmt.Errorf("%q is given twice, as %q and as %q", key, first, value)
	}
	to[key] = value
	return nil
}
