//go:build unix

package upgrade

import (
	"slices"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// A build is a schedd that the benchmarks measure.
type build struct {
	name   string
	binary func(testing.TB) (path string)
}

// builds are measured in one run, so that they share a machine and its noise.
var builds = []build{
	{"released", func(tb testing.TB) string { return versionIn(harness.Released(tb)).schedd }},
	{"today", func(tb testing.TB) string { return versionIn(harness.Binaries(tb)).schedd }},
}

// undigested is today's build without the hashing that lets members compare their
// states. Every digest is then the same, so they still agree.
var undigested = build{"undigested", func(tb testing.TB) string {
	const file = "internal/placement/digest.go"
	return harness.Patched(tb,
		harness.Patch{File: file, Piece: "s.records -= hashRecord(c.Before, compiledHash)"},
		harness.Patch{File: file, Piece: "s.records += hashRecord(c.After, compiledHash)"},
		harness.Patch{File: file, Piece: "f.each(func(o Object) { sum += hashRecord(o, freshHash) })", Replacement: "_ = freshHash"},
		harness.Patch{File: file, Piece: "return digest.Hash(0).Text(s.encoded).Message(s.Object)", Replacement: "return 0"},
	)
}}

// forEachBuild runs a sub-benchmark for each build, with a cluster that has not started.
func forEachBuild(b *testing.B, measure func(*testing.B, *harness.Cluster)) {
	for _, build := range builds {
		b.Run(build.name, func(b *testing.B) { measure(b, newCluster(b, build.binary(b))) })
	}
}

// newCluster returns three members with default flags.
func newCluster(b *testing.B, binary string) *harness.Cluster {
	b.Helper()
	cluster := harness.NewCluster(b, 3)
	cluster.UseBinary(binary)
	return cluster
}

// percentile is for samples in any order.
func percentile(samples []float64, percent int) float64 {
	return slices.Sorted(slices.Values(samples))[min(len(samples)*percent/100, len(samples)-1)]
}
