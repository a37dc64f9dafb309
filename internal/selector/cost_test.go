package selector

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheCostOfAPatternFollowsItsWidthAndTheValue(t *testing.T) {
	branches := func(format string) string {
		var all []string
		for i := range 200 {
			all = append(all, fmt.Sprintf(format, i*7919))
		}
		return strings.Join(all, "|")
	}
	short, long := &Labels{Own: map[string]string{"v": "ab"}}, &Labels{Own: map[string]string{"v": strings.Repeat("ab", 125)}}
	for pattern, wide := range map[string]bool{
		`^web-\d+(-[a-z]+)?$`:             false,
		"^(" + branches(`%d-\d+`) + ")$":  false,
		branches("%d"):                    false,
		branches(".*%d.*"):                true,
		"^.*(" + branches(`%d.*x`) + ")$": true,
		`(?:[ab]?){900}a[ab]{20}$`:        true,
		`[ab]{900}`:                       true,
	} {
		s, err := Parse("v~/" + pattern + "/")
		if err != nil {
			t.Fatal(err)
		}
		if onShort, onLong := s.CostOn(short), s.CostOn(long); onShort != s.Cost() || (onLong > 10*onShort) != wide || !wide && onLong > 100 {
			t.Errorf("%.40s costs %d on a short value, and %d on a long one", pattern, onShort, onLong)
		}
	}
}
