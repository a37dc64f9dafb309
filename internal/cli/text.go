package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func itoa[N int | int32 | int64 | uint64](n N) string { return fmt.Sprint(n) }

// counted returns "1 node" or "2 nodes".
func counted[N int | int32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return itoa(n) + " " + noun
}

// joinPairs returns "a=1,b=2", in the form that --label reads.
func joinPairs(pairs map[string]string) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		value := pairs[key]
		if strings.ContainsAny(value, `," `) {
			value = strconv.Quote(value)
		}
		items = append(items, key+"="+value)
	}
	return strings.Join(items, ",")
}

// distinct drops repeated lines and keeps the order of the rest.
func distinct(lines []string) []string {
	var first []string
	seen := make(map[string]bool, len(lines))
	for _, line := range lines {
		if !seen[line] {
			seen[line] = true
			first = append(first, line)
		}
	}
	return first
}

// compareNames orders names as people count, with n9 before n10.
func compareNames(a, b string) int {
	for x, y := a, b; x != "" && y != ""; {
		i, j := leadingDigits(x), leadingDigits(y)
		var order int
		if i > 0 && j > 0 {
			m, n := strings.TrimLeft(x[:i], "0"), strings.TrimLeft(y[:j], "0")
			order = cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n))
		} else {
			i, j, order = 1, 1, cmp.Compare(x[0], y[0])
		}
		x, y = x[i:], y[j:]
		if order == 0 && (x == "" || y == "") {
			order = cmp.Compare(len(x), len(y))
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Compare(a, b)
}

func leadingDigits(text string) int {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}
