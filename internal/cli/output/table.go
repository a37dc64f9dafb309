package output

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/schedd-project/schedd/internal/prose"
)

// A Table is rows of cells under a header row.
type Table [][]string

// NewTable returns a table without rows.
func NewTable(header ...string) *Table { return &Table{header} }

// Add adds a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// PrintTable aligns the columns, and leaves out those in which every cell under
// the header is empty. A row with one cell is a remark that spans the columns.
func (p *Printer) PrintTable(t *Table) {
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
		fmt.Fprintln(p, strings.TrimRight(line, " \n"))
	}
}

// Count returns "1 node" or "2 nodes".
func Count[N int | int32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n) + " " + noun
}
