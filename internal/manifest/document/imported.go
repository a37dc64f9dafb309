package document

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/annotation"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// HashAnnotation stands for a definition that does not travel itself, so that changing
// that gives the pods a new generation.
const HashAnnotation = "schedd/hash"

// Hash returns a value for HashAnnotation.
func Hash(definition []byte) string {
	sum := sha256.Sum256(definition)
	return hex.EncodeToString(sum[:8])
}

// LongestWait is the most that a time limit, or a time of a rollout, may be.
const LongestWait = 365 * 24 * time.Hour

// KindAnnotation says what a group was imported from, so that a workload is
// not replaced by another sort of the same name.
const KindAnnotation = "schedd/kind"

// MergeFirst is what to do about a patch.
const MergeFirst = "merge it first, with kubectl kustomize for example"

// maxSourceBytes leaves room for the keys within what a spec's annotations may hold.
const maxSourceBytes = 255 << 10

// Annotate makes a definition, and the name of its format, the annotations of a spec.
// One that is too large leaves only its hash, with a warning, since placement does not need it.
func (s Scope) Annotate(spec *v1.PodSpec, line int, format, source string) {
	if len(source) > maxSourceBytes {
		s.Warnf(line, "the definition is left out of the annotations: it has %d bytes, and the most is %d", len(source), maxSourceBytes)
		spec.Annotations = map[string]string{HashAnnotation: Hash([]byte(source))}
		return
	}
	spec.Annotations = map[string]string{annotation.Source: source, annotation.Format: format}
}

// ReliesOn notes the labels that nodes need for an import to mean what it did.
func (s Scope) ReliesOn(line int, labels []string) {
	switch labels = slices.Compact(slices.Sorted(slices.Values(labels))); len(labels) {
	case 0:
	case 1:
		s.Notef(line, "relies on the node label %s", labels[0])
	default:
		s.Notef(line, "relies on the node labels %s", strings.Join(labels, ", "))
	}
}
