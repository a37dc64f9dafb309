package compose_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// TestScripts runs the files in testdata. Update them with -rewrite.
//
//	cluster  starts an empty cluster with the nodes of its input
//	load     prints the messages, applies the input, and prints where the pods of
//	         every group are; "-" is a pending pod
//	  print           prints the objects instead, without their annotations
//	  source          prints the definitions in the annotations instead
//	  f=(PATH,...)    the inputs, in place of in.yaml
//	  n=NAMESPACE, env=(NAME=VALUE,...), env-file=(PATH,...)
//
// The input is the file in.yaml, until a line "-- NAME --" starts another.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		path, err := filepath.Abs(path)
		if err != nil {
			t.Fatal(err)
		}
		cluster := engine.NewLocal()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			writeFiles(t, "-- in.yaml --\n"+d.Input+"\n")
			paths, options := arguments(t, d)
			b, err := manifest.Load(paths, options)
			if none, ok := errors.AsType[*manifest.NoObjectsError](err); ok {
				return lines("", none.Remarks) + err.Error()
			} else if err != nil {
				return err.Error()
			}
			messages := lines("", b.Remarks)
			b = converted(t, b)
			switch {
			case d.Cmd == "cluster":
				cluster = engine.NewLocal()
			case d.Cmd != "load":
				d.Fatalf(t, "unknown command %s", d.Cmd)
			case d.HasArg("source"):
				for _, g := range b.Groups {
					messages += "# " + g.GetName() + "\n" + g.GetSpec().GetAnnotations()["schedd/source"]
				}
				return messages
			case d.HasArg("print"):
				for _, g := range b.Groups {
					g.Annotations, g.Spec.Annotations = nil, nil
				}
				return messages + asYAML(t, b)
			}
			return messages + apply(t, cluster, b)
		})
	})
}

func arguments(t *testing.T, d *datadriven.TestData) ([]string, manifest.Options) {
	paths, env, o := []string{"in.yaml"}, []string(nil), manifest.Options{}
	d.MaybeScanArgs(t, "f", &paths)
	d.MaybeScanArgs(t, "n", &o.Namespace)
	d.MaybeScanArgs(t, "env", &env)
	d.MaybeScanArgs(t, "env-file", &o.EnvFiles)
	o.LookupEnv = func(name string) (string, bool) {
		for _, pair := range env {
			if text, ok := strings.CutPrefix(pair, name+"="); ok {
				return text, true
			}
		}
		return "", false
	}
	return paths, o
}

// writeFiles unpacks an archive into a new working directory.
func writeFiles(t *testing.T, archive string) {
	t.Chdir(t.TempDir())
	for _, f := range txtar.Parse([]byte(archive)).Files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(f.Name), 0o700), os.WriteFile(f.Name, f.Data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func lines[T any](prefix string, texts []T) (all string) {
	for _, text := range texts {
		all += prefix + fmt.Sprint(text) + "\n"
	}
	return all
}

func request(b *manifest.Bundle) *v1.ApplyRequest {
	return &v1.ApplyRequest{Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods}
}

func asYAML(t *testing.T, b *manifest.Bundle) string {
	var all []proto.Message
	for _, n := range b.Nodes {
		all = append(all, n)
	}
	for _, g := range b.Groups {
		all = append(all, g)
	}
	for _, p := range b.Pods {
		all = append(all, p)
	}
	var text strings.Builder
	if err := manifest.WriteYAML(&text, all...); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func load(input string) (*manifest.Bundle, error) {
	return manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(input)})
}

// converted returns what the output of convert reads back as, which must be the same.
func converted(t *testing.T, b *manifest.Bundle) *manifest.Bundle {
	again, err := load(asYAML(t, b))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(request(b), request(again), protocmp.Transform()); diff != "" {
		t.Errorf("the converted objects read back otherwise (-first +again):\n%s", diff)
	}
	if _, err := engine.Prepare(request(again)); err != nil {
		t.Errorf("the server would refuse the objects: %v", err)
	}
	return again
}

// apply returns the nodes of the pods, a line for each group or bare pod.
func apply(t *testing.T, cluster *engine.Local, b *manifest.Bundle) string {
	if _, err := cluster.Do(t.Context(), request(b)); err != nil {
		t.Fatal(err)
	}
	response, err := cluster.Do(t.Context(), &v1.ListPodsRequest{AllNamespaces: true})
	if err != nil {
		t.Fatal(err)
	}
	nodes := map[string][]string{}
	for _, p := range response.(*v1.ListPodsResponse).GetPods() {
		name, node := p.GetStatus().GetGroup(), p.GetStatus().GetNode()
		if name == "" {
			name = p.GetName()
		}
		if node == "" {
			node = "-"
		}
		name = strings.TrimPrefix(p.GetNamespace()+"/"+name, "default/")
		nodes[name] = append(nodes[name], node)
	}
	var out []string
	for name, list := range nodes {
		out = append(out, fmt.Sprintf("%s: %s", name, strings.Join(slices.Sorted(slices.Values(list)), " ")))
	}
	return lines("", slices.Sorted(slices.Values(out)))
}
