package output

import (
	"strings"
	"testing"
)

func TestTableLeavesOutEmptyColumnsAndEscapesCells(t *testing.T) {
	table := NewTable("NAME", "UNUSED", "NODE")
	table.Add("a\tb", "", "n1")
	table.Add("a remark that is wider than its column")
	table.Add("c", "", "")

	var stdout strings.Builder
	p := New(&stdout, nil)
	p.PrintTable(table)
	const want = "NAME   NODE\na\\tb   n1\na remark that is wider than its column\nc\n"
	if err := p.Flush(); err != nil || stdout.String() != want {
		t.Errorf("got %q and %v, want %q", &stdout, err, want)
	}
}

func TestANoteFollowsTheResultsSoFar(t *testing.T) {
	var both strings.Builder
	p := New(&both, &both)
	p.Linef("result")
	p.Progress("only a terminal shows this")
	p.Notef("note")
	if both.String() != "result\nnote\n" {
		t.Errorf("got %q", &both)
	}
}
