package render

import (
	"strconv"
	"testing"
)

func TestAColumnKeepsEveryCellAndEachRepeatedTextOnce(t *testing.T) {
	for _, distinct := range []int{1, 7, mostRecent + 1} {
		const rows = 2 * mostRecent
		cell := func(row int) string {
			if row%1000 == 999 {
				return ""
			}
			return strconv.Itoa(row % distinct)
		}
		var c column
		for row := range rows {
			c.set(row, cell(row))
		}
		for row := range rows {
			if got := c.at(row); got != cell(row) {
				t.Fatalf("of %d texts: row %d has %q, want %q", distinct, row, got, cell(row))
			}
		}
		if distinct < mostRecent && len(c.ends) != distinct {
			t.Errorf("it holds %d texts, want %d", len(c.ends), distinct)
		}
	}
}
