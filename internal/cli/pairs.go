package cli

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// listItem matches up to the next comma that is not inside a quoted value.
var listItem = regexp.MustCompile(`^[^=,]*="(?:[^"\\]|\\.)*"(?:,|$)|^[^,]*,?`)

// parsePairLists reads flag values such as `a=1,b=2` and `note="one, two"`.
func parsePairLists(flag string, lists []string) (map[string]string, error) {
	var pairs []string
	for _, list := range lists {
		for rest := list; ; {
			item := listItem.FindString(rest)
			rest = rest[len(item):]
			key, value, ok := strings.Cut(strings.TrimSuffix(item, ","), "=")
			if !ok {
				return nil, usagef(`%s %q: want KEY=VALUE, or several with commas between; quote a value that has a comma, as in k="a,b"`, flag, list)
			}
			if strings.HasPrefix(value, `"`) {
				var err error
				if value, err = strconv.Unquote(value); err != nil {
					return nil, usagef("%s %q: the value of %q starts with a quote but is not one quoted string", flag, list, key)
				}
			}
			pairs = append(pairs, strings.TrimSpace(key)+"="+value)
			if rest == "" {
				break
			}
		}
	}
	return parsePairs(flag, pairs)
}

// parsePairs reads one KEY=VALUE from each string, taking the value as it is.
func parsePairs(flag string, pairs []string) (map[string]string, error) {
	parsed := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("%s %q: want KEY=VALUE", flag, pair)
		}
		if !utf8.ValidString(pair) {
			return nil, usagef("%s %q is not valid UTF-8", flag, pair)
		}
		if first, repeated := parsed[key]; repeated && first != value {
			return nil, usagef("%s %q is given twice, as %q and as %q", flag, key, first, value)
		}
		parsed[key] = value
	}
	return parsed, nil
}

// splitCommas reads a flag's values, which are comma-separated, repeated, or both.
func splitCommas(lists []string) []string {
	var values []string
	for _, list := range lists {
		for value := range strings.SplitSeq(list, ",") {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
