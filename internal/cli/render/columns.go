package render

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/object"
)

// A column holds cells of a long table in little memory: four bytes each, and once the text of
// those that repeat. The zero column has only empty cells.
type column struct {
	// cells has for each row the number of its text, counted from 1, or 0 for none. Empty ones at the end are left out.
	cells []uint32
	// texts are joined, and ends has where each stops.
	texts strings.Builder
	ends  []int
	// recent has the numbers of texts that may come again.
	recent map[string]uint32
}

// mostRecent has room for the nodes of the largest cluster.
const mostRecent = 100_000

func (c *column) at(row int) string {
	if row >= len(c.cells) || c.cells[row] == 0 {
		return ""
	}
	n, start := c.cells[row]-1, 0
	if n > 0 {
		start = c.ends[n-1]
	}
	return c.texts.String()[start:c.ends[n]]
}

// set fills an empty cell.
func (c *column) set(row int, text string) {
	if text == "" {
		return
	}
	if row > 0 && c.at(row-1) == text {
		c.put(row, c.cells[row-1])
		return
	}
	n, known := c.recent[text]
	if !known {
		if c.recent == nil || len(c.recent) == mostRecent {
			c.recent = map[string]uint32{}
		}
		n = c.keep(text)
		c.recent[text] = n
	}
	c.put(row, n)
}

// setUnique is set for a text that is not expected to repeat.
func (c *column) setUnique(row int, text string) { c.put(row, c.keep(text)) }

func (c *column) keep(text string) (number uint32) {
	c.texts.WriteString(text)
	c.ends = append(c.ends, c.texts.Len())
	return uint32(len(c.ends))
}

func (c *column) put(row int, number uint32) {
	for len(c.cells) <= row {
		c.cells = append(c.cells, 0)
	}
	c.cells[row] = number
}

// rowKeys are the namespaces and names of a long table's rows, which are numbered as they come.
type rowKeys struct {
	namespace, name column
	// order has every row's number.
	order  []int
	sorted bool
}

func (k *rowKeys) add(o object.Namespaced) (row int) {
	row = len(k.order)
	k.namespace.set(row, o.GetNamespace())
	k.name.setUnique(row, o.GetName())
	k.order, k.sorted = append(k.order, row), false
	return row
}

func (k *rowKeys) at(row int) object.Key {
	return object.Key{Namespace: k.namespace.at(row), Name: k.name.at(row)}
}

// inOrder returns the rows in the order of object.ByNamespaceAndName. A cluster's own order is
// by bytes, with n10 before n9. That is so near that merging takes few comparisons.
func (k *rowKeys) inOrder() []int {
	if !k.sorted {
		slices.SortStableFunc(k.order, func(a, b int) int { return k.compare(a, k.at(b)) })
		k.sorted = true
	}
	return k.order
}

// named returns the rows that have a key.
func (k *rowKeys) named(key object.Key) []int {
	rows := k.inOrder()
	start, _ := slices.BinarySearchFunc(rows, key, k.compare)
	end := start
	for end < len(rows) && k.at(rows[end]) == key {
		end++
	}
	return rows[start:end]
}

func (k *rowKeys) compare(row int, key object.Key) int {
	if namespace := k.namespace.at(row); namespace != key.Namespace {
		return object.CompareNames(namespace, key.Namespace)
	}
	return object.CompareNames(k.name.at(row), key.Name)
}

// ifShown returns a cell of a column that may be left out.
func ifShown(shown bool, cell string) string {
	if !shown {
		return ""
	}
	return cell
}
