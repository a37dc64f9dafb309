package output

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/schedd-project/schedd/internal/prose"
)

// columnGap is the least number of spaces between two cells.
const columnGap = 3

// A Table is rows of cells under a header row.
type Table [][]string

// NewTable returns a table without rows.
func NewTable(header ...string) *Table { return &Table{header} }

// Add adds a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// PrintTable aligns the columns, and leaves out those in which every cell under
// the header is empty. A row with one cell is a remark that spans the columns.
func (p *Printer) PrintTable(t *Table) { p.PrintRows((*t)[0], slices.Values((*t)[1:])) }

// PrintRows is PrintTable for more rows than should be held as text. It goes through them
// twice, to measure and to print, and keeps none.
func (p *Printer) PrintRows(header []string, rows iter.Seq[[]string]) {
	widths := columnWidths(header, rows)
	var line []byte
	printRow := func(row []string) {
		if line = line[:0]; len(row) == len(header) {
			line = appendAligned(line, row, widths)
		} else {
			line = append(line, prose.Printable(row[0])...)
		}
		line = append(bytes.TrimRight(line, " "), '\n')
		_, _ = p.Write(line) // Flush reports a failure
	}
	printRow(header)
	for row := range rows {
		printRow(row)
	}
}

// columnWidths counts characters, with the gap. A column that is left out has the width 0.
func columnWidths(header []string, rows iter.Seq[[]string]) []int {
	width := func(cell string) int { return utf8.RuneCountInString(prose.Printable(cell)) + columnGap }
	widths := make([]int, len(header))
	for row := range rows {
		for c, cell := range row[:min(len(row), len(header))] {
			if cell != "" && widths[c] == 0 {
				widths[c] = width(header[c])
			}
			if cell != "" && len(row) == len(header) {
				widths[c] = max(widths[c], width(cell))
			}
		}
	}
	return widths
}

func appendAligned(line []byte, row []string, widths []int) []byte {
	for c, cell := range row {
		cell = prose.Printable(cell)
		if widths[c] > 0 {
			line = append(line, cell...)
		}
		for range widths[c] - utf8.RuneCountInString(cell) {
			line = append(line, ' ')
		}
	}
	return line
}

// Count returns "1 node" or "2 nodes".
func Count[N int | int32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n) + " " + noun
}
