package main

import (
	"strings"
	"testing"
)

func TestRecoverHasItsOwnHelp(t *testing.T) {
	var out strings.Builder
	if status := run(t.Context(), []string{"recover", "--help"}, environment(nil), &out, &out); status != 0 || !strings.Contains(out.String(), "cannot be undone") {
		t.Errorf("status %d\n%s", status, &out)
	}
}
