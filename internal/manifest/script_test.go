package manifest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/manifest"
)

// TestScripts runs the files in testdata/scripts. Update them with -rewrite.
//
//	load [namespace=NS] [infer] [status] [instances=(FLAG,...)]
//	                     prints the errors, or the remarks and the objects
//	plan                 prints the errors, or the moves of a saved plan
//	locate               locates the fields of its input in the last bundle
//
// The input of load is the file in.yaml, until a line "-- NAME --" starts another.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, path string) {
		var bundle *manifest.Bundle
		dir := t.TempDir() + string(filepath.Separator)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var out strings.Builder
			switch d.Cmd {
			case "load":
				options := manifest.Options{InferGroups: d.HasArg("infer"), KeepStatus: d.HasArg("status")}
				d.MaybeScanArgs(t, "namespace", &options.Namespace)
				setInstances(t, d, &options.Instances)
				var err error
				if bundle, err = manifest.Load(writeFiles(t, dir, d.Input), options); err != nil {
					if none, ok := errors.AsType[*manifest.NoObjectsError](err); ok {
						writeRemarks(&out, none.Remarks)
					}
					out.WriteString(err.Error())
					break
				}
				writeRemarks(&out, bundle.Remarks)
				if options.KeepStatus {
					writeWhereabouts(&out, bundle)
				} else {
					out.WriteString(strings.ReplaceAll(checkRoundTrip(t, bundle), defaultTolerations, "    # the default ones\n"))
				}
			case "plan":
				plan, err := manifest.LoadPlan(writeFiles(t, dir, d.Input)[0], manifest.Options{})
				if err != nil {
					out.WriteString(err.Error())
					break
				}
				for i, m := range plan.Moves {
					fmt.Fprintf(&out, "%s: %s/%s uid=%s %s -> %s\n", plan.Locate(fmt.Sprintf("moves[%d]", i)), m.Namespace, m.Name, m.Uid, m.From, m.To)
				}
			case "locate":
				for _, field := range strings.Split(d.Input, "\n") {
					out.WriteString(bundle.Locate(field).String() + "\n")
				}
			default:
				d.Fatalf(t, "unknown command %s", d.Cmd)
			}
			return strings.ReplaceAll(out.String(), dir, "")
		})
	})
}

// defaultTolerations end the list of nearly every Kubernetes pod.
const defaultTolerations = `    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      duration: 300s
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      duration: 300s
`

// setInstances takes ";" for a comma and ":" for "=", which the arguments cannot hold.
func setInstances(t *testing.T, d *datadriven.TestData, instances *manifest.Instances) {
	t.Helper()
	arg, _ := d.Arg("instances")
	for _, flag := range arg.Vals {
		if err := instances.Set(strings.NewReplacer(";", ",", ":", "=").Replace(flag)); err != nil {
			t.Fatal(err)
		}
	}
}

func writeWhereabouts(out *strings.Builder, b *manifest.Bundle) {
	for _, n := range b.Nodes {
		fmt.Fprintf(out, "node %s lost=%v\n", n.Name, n.GetStatus().GetLost())
	}
	for _, p := range b.Pods {
		fmt.Fprintf(out, "pod %s node=%s adopt=%v on=%s\n", p.Name, p.Node, p.Adopt, p.GetStatus().GetNode())
	}
}

func writeRemarks(out *strings.Builder, remarks []manifest.Remark) {
	for _, remark := range remarks {
		fmt.Fprintln(out, remark)
	}
}

func writeFiles(t *testing.T, dir, input string) (paths []string) {
	t.Helper()
	for _, file := range txtar.Parse([]byte("-- in.yaml --\n" + input)).Files {
		if file.Name == "in.yaml" && strings.HasPrefix(input, "-- ") {
			continue
		}
		paths = append(paths, dir+file.Name)
		if err := os.WriteFile(dir+file.Name, file.Data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func load(input string) (*manifest.Bundle, error) {
	return manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(input)})
}

func mustLoad(t *testing.T, input string) *manifest.Bundle {
	t.Helper()
	b, err := load(input)
	if err != nil {
		t.Fatalf("%v\nin:\n%.2000s", err, input)
	}
	return b
}

func appendAll[M proto.Message](to []proto.Message, messages []M) []proto.Message {
	for _, m := range messages {
		to = append(to, m)
	}
	return to
}

func objects(b *manifest.Bundle) []proto.Message {
	all := appendAll(nil, b.Namespaces)
	all = appendAll(all, b.Profiles)
	all = appendAll(all, b.Nodes)
	all = appendAll(all, b.Groups)
	return appendAll(all, b.Pods)
}

func checkObjects(t *testing.T, b *manifest.Bundle, want ...proto.Message) {
	t.Helper()
	if diff := cmp.Diff(want, objects(b), protocmp.Transform()); diff != "" {
		t.Errorf("objects differ (-want +got):\n%s", diff)
	}
}

// checkRoundTrip returns the bundle as YAML, which must read back the same.
func checkRoundTrip(t *testing.T, b *manifest.Bundle) string {
	t.Helper()
	var text strings.Builder
	if err := manifest.WriteYAML(&text, objects(b)...); err != nil {
		t.Fatal(err)
	}
	checkObjects(t, mustLoad(t, text.String()), objects(b)...)
	return text.String()
}
