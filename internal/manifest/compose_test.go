package manifest_test

import "testing"

func FuzzCompose(f *testing.F) {
	fuzzEdits(f, "compose/testdata/*")
}
