package manifest

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

const (
	nomadExtension = ".nomad"
	hclExtension   = ".hcl"
	nomadRefusal   = "this is a Nomad job, which is not supported; write each of its groups as a manifest of kind: Group"

	// jobWithin is how far into a file a job may start, after its variables.
	jobWithin = 64 << 10
)

// An indented job counts only at the start: further on, it may be text inside YAML.
var jobBlock = regexp.MustCompile(`(?m)(?:\A\s*|^)(job)[ \t]+(?:"[^"\n]*"|[-\w]+|\[\[.*\]\])[ \t]*\{`)

// findNomadJob recognises a job in HCL, and returns its line if that is known.
func findNomadJob(f file) (line int, found bool) {
	if at := jobBlock.FindSubmatchIndex(f.text[:min(len(f.text), jobWithin)]); at != nil {
		return 1 + bytes.Count(f.text[:at[2]], []byte("\n")), true
	}
	return 0, strings.HasSuffix(strings.TrimSuffix(f.name, hclExtension), nomadExtension)
}

// isNomadJSON recognises a job as Nomad's API has it, with or without its wrapper,
// and in the JSON form of HCL.
func isNomadJSON(n *document.Node) bool {
	return n.Get("kind") == nil && n.Get("name") == nil && (n.Get("Job") != nil || n.Get("job") != nil || n.Get("TaskGroups") != nil)
}
