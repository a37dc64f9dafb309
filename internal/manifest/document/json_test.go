package document

import (
	"strings"
	"testing"
)

func TestDuplicateKeysInJSONAreBounded(t *testing.T) {
	count := 0
	for _, flaws := range parse([]byte("{"+strings.Repeat(`"a":1,`, 3*maxErrors)+`"a":1}`), partBytes) {
		count += len(flaws)
	}
	if count != maxErrors {
		t.Errorf("got %d flaws, want %d", count, maxErrors)
	}
}
