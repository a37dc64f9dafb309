package compose_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/manifest"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	files := map[string]string{
		"compose.yaml": `# Zürich
services:
  web:
    extends: {file: base.yaml, service: base}
    env_file: rules.env
    command: |
      run
    deploy:
      replicas: ${N}
`,
		"base.yaml": "services:\n  base:\n    image: app\n    labels: {city: Zürich}\n",
		"rules.env": "constraint:disk==ssd\n",
		".env":      "N=3\n",
	}
	read := func(t *testing.T, save func(name, text string) string) *manifest.Bundle {
		t.Chdir(t.TempDir())
		for name, text := range files {
			if err := os.WriteFile(name, []byte(save(name, text)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		b, err := manifest.Load([]string{"compose.yaml"}, manifest.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	want := read(t, func(_, text string) string { return text })
	if g := want.Groups[0]; g.GetReplicas() != 3 || g.GetSpec().GetNodes() != "disk=ssd" || g.GetSpec().GetLabels()["city"] != "Zürich" {
		t.Fatalf("some file was not read: %v", g)
	}

	crlf := func(_, text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(name, text string) string{
		"BOM":              func(_, text string) string { return "\ufeff" + text },
		"CRLF":             crlf,
		"no final newline": func(_, text string) string { return strings.TrimSuffix(text, "\n") },
		"UTF-16": func(name, text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(name, text))
			return encoded
		},
		"empty documents": func(name, text string) string {
			if !strings.HasSuffix(name, ".yaml") {
				return text
			}
			return "---\n# nothing\n---\n" + text + "---\n"
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(request(want), request(read(t, save)), protocmp.Transform()); diff != "" {
				t.Errorf("(-clean +saved):\n%s", diff)
			}
		})
	}
}

func TestExcessIsRefused(t *testing.T) {
	const web = "services: {web: {image: app, command: "
	bomb, chain := "x-0: &a0 [x, x]\n", "services:\n  s0: {image: app}\n"
	heirs, optional := "", ""
	for i := 1; i <= 40; i++ {
		optional += fmt.Sprintf(`"constraint:key%d==a?",`, i)
		heirs += fmt.Sprintf("  s%d: {extends: base}\n", i)
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		chain += fmt.Sprintf("  s%d: {extends: s%d}\n", i, i-1)
	}
	var crowd strings.Builder
	for i := range 5001 {
		fmt.Fprintf(&crowd, "  s%d: *s\n", i)
	}
	for _, c := range []struct{ name, archive, want string }{
		{"aliases", bomb + web + "*a40}}", "aliases expand this file"},
		{"nesting", web + strings.Repeat("[", 500) + strings.Repeat("]", 500) + "}}", "nested more than"},
		{"extends", chain, "extend each other in a row"},
		{"nested variables", web + `"` + strings.Repeat("${A:-", 5000) + strings.Repeat("}", 5000) + `"}}`, "too many variables on one line"},
		{"doubling variables", web + "$A}}\n-- .env --\nA=x\n" + strings.Repeat("A=$A$A\n", 60), ".env: variables expand to more than"},
		{"included file", "include: [big.yaml]\n-- big.yaml --\n#" + strings.Repeat("x", 9<<20), "larger than 8 MiB"},
		{"extended", "services:\n  base: {image: app, command: " + strings.Repeat("x", 1<<20) + "}\n" + heirs, "more than 16 MiB"},
		{"services", "x-s: &s {image: app}\nservices:\n" + crowd.String(), "in.yaml:5003: a stack may have 5000 services"},
		{"device", "include: [" + os.DevNull + "]", "not a regular file"},
		{"alternatives", "services: {web: {image: app, environment: [" + optional + "]}}", "too many constraints"},
	} {
		t.Run(c.name, func(t *testing.T) {
			writeFiles(t, "-- in.yaml --\n"+c.archive)
			if _, err := manifest.Load([]string{"in.yaml"}, manifest.Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("the error is %.300v, want %q", err, c.want)
			}
		})
	}
}

func TestLargeDefinitionDoesNotStopPlacement(t *testing.T) {
	b, err := load("services: {web: {image: app, command: " + strings.Repeat("x", 300<<10) + "}}")
	if err != nil {
		t.Fatal(err)
	}
	if len(converted(t, b).Groups) != 1 || !strings.Contains(lines("", b.Remarks), "left out of the annotations") {
		t.Errorf("%d groups, and the warnings %q", len(b.Groups), b.Remarks)
	}
}
