package cli

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/schedd-project/schedd/internal/prose"
)

// A table is rows of cells under a header row.
type table [][]string

func newTable(header ...string) *table { return &table{header} }

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// printTable aligns the columns, and leaves out those in which every cell under
// the header is empty. A row with one cell is a remark that spans the columns.
func (a *app) printTable(t *table) {
	header, rows := (*t)[0], (*t)[1:]
	var columns []int
	for c := range header {
		if slices.ContainsFunc(rows, func(row []string) bool { return c < len(row) && row[c] != "" }) {
			columns = append(columns, c)
		}
	}

	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range *t {
		for _, c := range columns {
			if len(row) == len(header) {
				fmt.Fprint(w, prose.Printable(row[c]))
			}
			fmt.Fprint(w, "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a bytes.Buffer takes every write

	for i, line := range slices.Collect(strings.Lines(aligned.String())) {
		if row := (*t)[i]; len(row) != len(header) {
			line = prose.Printable(row[0])
		}
		fmt.Fprintln(a.stdout, strings.TrimRight(line, " \n"))
	}
}
