package flags

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/keyvalue"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// listItem matches up to the next comma that is not inside a quoted value.
var listItem = regexp.MustCompile(`^[^=,]*="(?:[^"\\]|\\.)*"(?:,|$)|^[^,]*,?`)

// ParsePairLists reads flag values such as `a=1,b=2` and `note="one, two"`.
func ParsePairLists(flag string, lists []string) (map[string]string, error) {
	var pairs []string
	for _, list := range lists {
		for rest := list; ; {
			item := listItem.FindString(rest)
			rest = rest[len(item):]
			key, value, ok := strings.Cut(strings.TrimSuffix(item, ","), "=")
			if !ok {
				return nil, exit.Usagef(`%s %q: want KEY=VALUE, or several with commas between; quote a value that has a comma, as in k="a,b"`, flag, list)
			}
			if strings.HasPrefix(value, `"`) {
				var err error
				if value, err = strconv.Unquote(value); err != nil {
					return nil, exit.Usagef("%s %q: the value of %q starts with a quote but is not one quoted string", flag, list, key)
				}
			}
			pairs = append(pairs, strings.TrimSpace(key)+"="+value)
			if rest == "" {
				break
			}
		}
	}
	return ParsePairs(flag, pairs)
}

// ParsePairs reads one KEY=VALUE from each string, taking the value as it is.
func ParsePairs(flag string, pairs []string) (map[string]string, error) {
	parsed := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		if err := keyvalue.Add(parsed, pair); err != nil {
			return nil, exit.Usagef("%s %v", flag, err)
		}
	}
	return parsed, nil
}

// SplitCommas reads a flag's values, which are comma-separated, repeated, or both.
func SplitCommas(lists []string) []string {
	var values []string
	for _, list := range lists {
		for value := range strings.SplitSeq(list, ",") {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

var effects = []string{v1.Taint_NoSchedule.String(), v1.Taint_PreferNoSchedule.String(), v1.Taint_NoExecute.String()}

// ParseTaintPattern reads KEY[=VALUE][:EFFECT].
func ParseTaintPattern(text string) (*v1.Taint, error) {
	taint := &v1.Taint{}
	if colon := strings.LastIndex(text, ":"); colon >= 0 {
		effect := text[colon+1:]
		if taint.Effect = v1.Taint_Effect(v1.Taint_Effect_value[effect]); taint.Effect == v1.Taint_EFFECT_UNSPECIFIED {
			return nil, fmt.Errorf("unknown effect %q%s; want %s", effect, suggest.DidYouMean(effect, effects), strings.Join(effects, ", "))
		}
		text = text[:colon]
	}
	taint.Key, taint.Value, _ = strings.Cut(text, "=")
	if taint.Key == "" {
		return nil, errors.New("the key is missing")
	}
	return taint, nil
}

// ParseTaint reads KEY[=VALUE]:EFFECT.
func ParseTaint(text string) (*v1.Taint, error) {
	taint, err := ParseTaintPattern(text)
	if err == nil && taint.Effect == v1.Taint_EFFECT_UNSPECIFIED {
		return nil, fmt.Errorf("the effect is missing, as in %s:NoSchedule", text)
	}
	return taint, err
}

// parseToleration reads KEY[=VALUE][:EFFECT]. What is left out matches
// anything, and so does the key *.
func parseToleration(text string) (*v1.Toleration, error) {
	taint, err := ParseTaintPattern(text)
	if err != nil {
		return nil, err
	}
	toleration := &v1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
	if !strings.Contains(text, "=") {
		toleration.Operator = v1.Toleration_Exists
		if toleration.Key == "*" {
			toleration.Key = ""
		}
	}
	return toleration, nil
}
