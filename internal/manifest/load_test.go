package manifest_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := &v1.Node{Name: "n1", Labels: map[string]string{"a/b": "é😀", "version": "1.10"}}
	formats := map[string]string{
		"yaml":       "kind: Node\nname: n1\nlabels:\n  a/b: é😀\n  version: 1.10\n",
		"json":       "{\n\t\"kind\": \"Node\",\n\t\"name\": \"n1\",\n\t\"labels\": {\"a\\/b\": \"\\u00e9\\ud83d\\ude00\", \"version\": 1.10}\n}\n",
		"kubernetes": "apiVersion: v1\nkind: Node\nmetadata:\n  name: n1\n  labels: {a/b: é😀, version: 1.10}\n",
	}
	for format, text := range formats {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for variant, input := range map[string]string{
			"plain":            text,
			"BOM and CRLF":     "\ufeff" + crlf,
			"CR":               strings.ReplaceAll(text, "\n", "\r"),
			"no final newline": strings.TrimSpace(text),
			"UTF-16LE":         inUTF16(binary.LittleEndian, "\ufeff"+crlf),
			"UTF-16BE":         inUTF16(binary.BigEndian, "\ufeff"+text),
			"empty documents":  "# nodes\n---\n---\n" + text + "---\n# end\n",
			"joined by cat":    "\ufeff# one file\n\ufeff" + text,
		} {
			t.Run(format+"/"+variant, func(t *testing.T) { checkObjects(t, mustLoad(t, input), want) })
		}
	}
}

func TestUnitsAsPeopleSaveThem(t *testing.T) {
	const text = "# web.service\n[Unit]\nDescription=é😀\n[X-Fleet]\nMachineMetadata=\"v=1.10\" \\\n\t\"ssd=no\"\nConflicts=db@*.service\n"
	clean := mustLoad(t, text)
	if nodes := clean.Groups[0].Spec.Nodes; nodes != "ssd=no,v=1.10" {
		t.Fatalf("nodes is %q", nodes)
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for variant, input := range map[string]string{
		"BOM and CRLF":     "\ufeff" + crlf,
		"no final newline": strings.TrimSpace(text),
		"blank lines":      "\n" + text + "\n\n",
		"UTF-16LE":         inUTF16(binary.LittleEndian, "\ufeff"+crlf),
	} {
		t.Run(variant, func(t *testing.T) { checkObjects(t, mustLoad(t, input), objects(clean)...) })
	}
}

func TestUnreadableInput(t *testing.T) {
	bomb := "kind: Node\nname: n\nstatus:\n- &a0 [x, x]\n"
	for i := range 100 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	for _, test := range []struct{ name, input, want string }{
		{"empty", "", "no objects"},
		{"only comments", "# nothing\n---\n", "no objects"},
		{"Latin-1", "kind: Node\nname: caf\xe9\n", "<stdin>:2: this line is not valid UTF-8"},
		{"binary", "\x1f\x8b\x08\x00", "<stdin>:1: this is not a text file"},
		{"UTF-16 with no mark", inUTF16(binary.LittleEndian, "kind: Node\n"), "<stdin>:1: this is not a text file in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8"},
		{"control character", "kind: Node\nname: a\nlabels: {a: \x1b}\n", "<stdin>:3: invalid YAML: control characters are not allowed; remove them from this line"},
		{"Markdown", "```yaml\nkind: Node\n```\n", "<stdin>:1: ``` is Markdown"},
		{"no-break space", "kind:\u00a0Node\nname: a\n", "<stdin>:1: this line has a no-break space"},
		{"no-break space, then a gap", "version:\u00a0'3'\n\n# all\nservices:\n", "<stdin>:1: this line has a no-break space"},
		{"Jinja", "kind: Node\n{% if a %}\nname: a\n{% endif %}\n", "<stdin>:2: {% starts a template that was not rendered"},
		{"ERB", "kind: Node\n<% if a %>\nname: a\n<% end %>\n", "<stdin>:2: <% starts a template that was not rendered"},
		{"ERB at the top", "<% a = 1 %>\n\nkind: Node\n", "<stdin>:1: <% starts a template that was not rendered"},
		{"no-break indent", "apiVersion: v1\nspec:\n\u00a0\u00a0nodeName: a\n", "<stdin>:3: this line has a no-break space"},
		{"JSON comment", "[\n// nodes\n{\"kind\": \"Node\",\n\"name\": \"a\"}]", "<stdin>:2: JSON has no comments"},
		{"template for a version", "kind: Pod\napiVersion: '{{ .Values.api }}'\n", "<stdin>:2: apiVersion: {{ }} is a template"},
		{
			"variable for envsubst",
			"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  nodeSelector:\n    zone: ${ZONE:=a}\n",
			`<stdin>:6: pod "a": spec.nodeSelector["zone"]: "${ZONE:=a}" is a variable that was not substituted`,
		},
		{"impossible kind", `{"apiVersion": "v1", "kind": " Pod "}`, `<stdin>:1: unknown kind " Pod " (did you mean "Pod"?)`},
		{
			"nameless owner",
			"{apiVersion: apps/v1, kind: ReplicaSet, spec: {template: {spec: {}}},\n" +
				"metadata: {name: r, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, controller: true}]}}",
			"the Deployment that owns it has no name",
		},
		{"Nomad", "# web\nvariable \"n\" {}\n\njob \"web\" {\n}\n", "<stdin>:4: this is a Nomad job, which is not supported"},
		{"Nomad API", `{"Job": {"ID": "web", "TaskGroups": []}}`, "<stdin>:1: this is a Nomad job"},
		{"Nomad API, bare", `{"ID": "web", "Name": "web", "TaskGroups": [{}]}`, "<stdin>:1: this is a Nomad job"},
		{"Nomad HCL as JSON", `{"job": {"web": {"group": {}}}}`, "<stdin>:1: this is a Nomad job"},
		{"nameless unit", "[Service]\nExecStart=/bin/true\n", "<stdin>: this fleet unit has no name"},
		{"unit in capitals", "# web.SERVICE\n[Service]\nA=b\n", "ends in lower case; write .service"},
		{"deep flow YAML", "a: b\nc: " + strings.Repeat("[", 20_000), "<stdin>:2: invalid YAML: exceeded max depth"},
		{"saved dry run", `{"nodes": [{"name": "a"}], "dryRun": true}`, "<stdin>:1: dryRun is not read from a file; remove it, and give --dry-run"},
		{"huge unit", "# a.service\n[Service]\n" + strings.Repeat("A=b\n", 300_000), "<stdin>: a unit may have at most 1 MiB"},
		{"large, with no key", strings.Repeat("y\n", 1<<20), "<stdin>:1: this is not a manifest"},
		{"errors without end", strings.Repeat("- a: b\n", 5000), "<stdin>:1000: this object has no kind; add one of Node, Pod, Group, Profile or Namespace, as in kind: Pod (and reading stopped at 1000 errors)"},
		{"alias bomb", bomb, "aliases expand this file"},
		{"alias cycle", "kind: Node\nlabels: &a {b: *a}\n", "<stdin>:2: the alias *a is inside the value it refers to"},
		{"deep JSON", strings.Repeat(`{"a":`, 100_000), "<stdin>:1: values are nested more than 200 deep"},
		{"deep YAML", strings.Repeat("- ", 1000) + "x", "<stdin>:1: values are nested more than 200 deep"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if _, err := load(test.input); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, name := range map[string]string{
		"d/b.YML": "b", "d/a.json": "a", "d/.hidden.yaml": "hidden", "d/notes.txt": "notes", "d/old/c.yaml": "c", "other": "other",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, fmt.Appendf(nil, `{"kind": "Node", "name": %q}`, name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	stdin := strings.NewReader("{kind: Node, name: piped}")
	b, err := manifest.Load([]string{"d", "./d/a.json", "-", "other", "-"}, manifest.Options{Stdin: stdin})
	if err != nil {
		t.Fatal(err)
	}
	checkObjects(t, b, &v1.Node{Name: "a"}, &v1.Node{Name: "b"}, &v1.Node{Name: "piped"}, &v1.Node{Name: "other"})
	if len(b.Remarks) != 1 || !strings.HasPrefix(b.Remarks[0].String(), "note: "+filepath.Join("d", "old")+": skipped") {
		t.Errorf("warnings: %q, want one about d/old", b.Remarks)
	}

	_, err = manifest.Load([]string{"gone.yaml", "other", "lost.yaml"}, manifest.Options{})
	if err == nil || !regexp.MustCompile(`^gone.yaml: .+\nlost.yaml: .+$`).MatchString(err.Error()) {
		t.Errorf("got %v, want a line for each missing file", err)
	}
}

func TestUnitsAndJobsInADirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("web@.service", "[Service]\nExecStart=/bin/web %i\n")
	write("backup.timer", "[Timer]\nOnCalendar=daily\n")
	write("vault.hcl", "storage \"file\" {}\n")
	b, err := manifest.Load([]string{".", "web@blue.service"}, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if len(b.Groups) != 2 || b.Groups[0].Name != "backup.timer" || b.Groups[1].Name != "web@blue.service" {
		t.Errorf("got the groups %v", b.Groups)
	}

	write("a.nomad", "")
	write("b.hcl", "job \"b\" {}\n")
	_, err = manifest.Load([]string{".", "web@blue.service"}, manifest.Options{})
	if err == nil || !regexp.MustCompile(`^a.nomad: .+Nomad.+\nb.hcl:1: .+Nomad.+$`).MatchString(err.Error()) {
		t.Errorf("got %v, want a line for each job", err)
	}
}

// An endless reader repeats one byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p[:min(1, len(p))] {
		p[i] = byte(e)
	}
	for n := 1; n < len(p); n *= 2 {
		copy(p[n:], p[:n])
	}
	return len(p), nil
}

func TestOversizedInput(t *testing.T) {
	sparse := filepath.Join(t.TempDir(), "huge.yaml")
	if err := errors.Join(os.WriteFile(sparse, nil, 0o600), os.Truncate(sparse, 257<<20)); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		path  string
		stdin endless
		want  string
	}{
		{sparse, 0, "huge.yaml: the input is larger than 256 MiB"},
		{"-", '\n', "<stdin>: the input is larger than 256 MiB"},
		{"-", 0, "<stdin>: the input is larger than 256 MiB"},
	} {
		if _, err := manifest.Load([]string{test.path}, manifest.Options{Stdin: test.stdin}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestResponsesAreReadBack(t *testing.T) {
	texts := map[string]string{}
	for _, text := range []string{
		"", "no", "y", "1.10", "010", "1e3", "12:30", "null", "~", "<<", "*", "!k", "! k", "a: b", "a #b", " x ", "- x", "---",
		"2026-01-01", "a\n", "\n", "[a]\n\n  b: #c\n---\n...\n", "a \nb\n", "a\n\n", " a\n", "a\n\tb\n", "{{ x }}", " two\n\tlines\n", "\x1b[0m", "\x00", "\x7f", "\u0085", "\u2028", "\ufeff", "a\\\u202e", "😀", strings.Repeat("k ", 1000),
	} {
		texts[text] = text
	}
	want := &v1.Pod{Namespace: "ns", Name: "007", Spec: &v1.PodSpec{
		Annotations: texts,
		Nodes:       "!gpu",
		Limits:      []*v1.Limit{{Pods: "*", Per: []string{"on", "a,b"}, Max: new(int32(0))}},
		Tolerations: []*v1.Toleration{{Operator: v1.Toleration_Exists, Effect: v1.Taint_NoExecute}},
	}}
	stored := proto.CloneOf(want)
	stored.Status, want.Status = &v1.PodStatus{Node: "n1", Revision: 7}, &v1.PodStatus{Revision: 7}

	for _, response := range []proto.Message{
		&v1.ListPodsResponse{Pods: []*v1.Pod{stored}, Revision: 9},
		&v1.ApplyRequest{Pods: []*v1.Pod{want}},
		&v1.GetPodResponse{Pod: stored, Revision: 9},
		&v1.PlaceResponse{Pods: []*v1.Pod{stored}, Search: v1.PlaceResponse_SEARCH_FOUND, Evictions: []*v1.Eviction{{}}},
		&v1.ApplyResponse{Pods: []*v1.Pod{stored}, Changes: []*v1.Change{{Kind: "Node"}}, Warnings: []*v1.Warning{{Message: "m"}}},
	} {
		var yaml strings.Builder
		if err := manifest.EncodeYAML(&yaml, response); err != nil {
			t.Fatal(err)
		}
		checkObjects(t, mustLoad(t, yaml.String()), want)
		if strings.ContainsAny(yaml.String(), "\x1b\u202e") {
			t.Errorf("the YAML could command a terminal: %q", yaml.String())
		}
		for _, options := range []protojson.MarshalOptions{{}, {EmitUnpopulated: true}, {UseProtoNames: true}} {
			checkObjects(t, mustLoad(t, options.Format(response)), want)
		}
	}
}

func TestWriteYAMLRefusesOtherMessages(t *testing.T) {
	if err := manifest.WriteYAML(io.Discard, &v1.Taint{}); err == nil {
		t.Error("a Taint was written as a manifest")
	}
}

func TestRepeatedWarningsAreCounted(t *testing.T) {
	b := mustLoad(t, "{kind: Node, name: n1}\n"+strings.Repeat("---\n{apiVersion: v1, kind: Secret}\n", 500))
	if len(b.Remarks) != 10 {
		t.Fatalf("%d warnings, want 10", len(b.Remarks))
	}
	want := `<stdin>:21: Secret: skipped: schedd does not read the kind "Secret" of "v1" (and the same for 490 more)`
	if diff := cmp.Diff(want, b.Remarks[9].Text); diff != "" {
		t.Error(diff)
	}
}

// FuzzLoad checks that any input gives either objects that can be written and
// read back, or printable errors that each name a place.
func FuzzLoad(f *testing.F) {
	scripts, err := filepath.Glob("testdata/scripts/*")
	if err != nil {
		f.Fatal(err)
	}
	inputs := regexp.MustCompile(`(?ms)^load.*?\n(.*?)^----$`)
	for _, script := range scripts {
		text, err := os.ReadFile(script)
		if err != nil {
			f.Fatal(err)
		}
		for _, match := range inputs.FindAllStringSubmatch(string(text), -1) {
			f.Add(match[1])
		}
	}
	f.Add("# a@1.service\n[Service]\nA=b \\\n c\n[X-Fleet]\nMachineOf=b@%i.service\nConflicts=c[0-9]*\nMachineMetadata=\"a=1\" \"b=2\"\n")
	f.Add("# a.timer\n[X-Fleet]\nMachineID=0123abcd\nGlobal=no\n")
	located := regexp.MustCompile(`^(<stdin>(:\d+)?|no objects): \PC+$`)
	f.Fuzz(func(t *testing.T, input string) {
		b, err := load(input)
		if err == nil {
			checkRoundTrip(t, b)
			return
		}
		for _, line := range strings.Split(err.Error(), "\n") {
			if !located.MatchString(line) {
				t.Errorf("unlocated or unprintable error: %q", line)
			}
		}
	})
}

// BenchmarkLoad shows by its MB/s that time is linear in the size of the input.
func BenchmarkLoad(b *testing.B) {
	for _, format := range []struct{ name, pod string }{
		{"yaml", "---\nkind: Pod\nname: web-%[1]d\nspec:\n  labels: {app: a%[1]d}\n  conflicts:\n    - pods: app=a%[1]d\n"},
		{"json", `{"kind": "Pod", "name": "web-%[1]d", "spec": {"labels": {"app": "a%[1]d"}, "conflicts": [{"pods": "app=a%[1]d"}]}}`},
		{"kubernetes", "- {apiVersion: v1, kind: Pod, metadata: {name: web-%[1]d, labels: {all: x, app: a%[1]d}}}\n" +
			"- {apiVersion: v1, kind: Service, metadata: {name: web-%[1]d}, spec: {selector: {all: x, app: a%[1]d}}}\n"},
	} {
		for _, pods := range []int{1000, 30_000} {
			b.Run(fmt.Sprintf("%s/%d", format.name, pods), func(b *testing.B) {
				var input strings.Builder
				for i := range pods {
					fmt.Fprintf(&input, format.pod, i)
				}
				b.SetBytes(int64(input.Len()))
				for b.Loop() {
					if _, err := load(input.String()); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
