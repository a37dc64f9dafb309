package manifest_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Random bytes seldom get past the YAML parser. These targets replace one key or
// value of a sound manifest instead, so that they reach the format's own reader.

func FuzzNative(f *testing.F) {
	fuzzEdits(f, "testdata/scripts/native", "../../examples/*.yaml")
}

func FuzzKubernetes(f *testing.F) {
	fuzzEdits(f, "testdata/scripts/kubernetes-*", "testdata/dump-*.yaml")
}

func fuzzEdits(f *testing.F, patterns ...string) {
	originals := soundManifests(f, patterns)
	values := []string{
		"", "[]", "{}", "[null]", "[{}]", "-1", "0", "2147483648", "1e99", "150%", "true", "no", `"a b"`, `"\e[31m"`, "'*'", "a=b|c", "{a: [b]}",
	}
	for i := range originals {
		f.Add(uint(i), uint(7*i), values[i%len(values)], i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, which, where uint, value string, infer bool) {
		input, err := edit(originals[which%uint(len(originals))], where, value)
		if err != nil {
			t.Skip(err)
		}
		t.Log(input)
		load := func() (*manifest.Bundle, error) {
			return manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(input), InferGroups: infer})
		}
		b, err := load()
		if err != nil {
			checkLocated(t, strings.Split(err.Error(), "\n"))
			return
		}
		for _, remark := range b.Remarks {
			checkLocated(t, []string{remark.Text})
		}
		checkRoundTrip(t, b)
		again, err := load()
		if err != nil || !slices.Equal(b.Remarks, again.Remarks) {
			t.Fatalf("a second reading differs: %v", err)
		}
		checkObjects(t, again, objects(b)...)
		// The server may refuse what was read, but must not panic over it.
		_, _ = engine.Prepare(&v1.ApplyRequest{Namespaces: b.Namespaces, Profiles: b.Profiles, Nodes: b.Nodes, Groups: b.Groups, Pods: b.Pods})
	})
}

var locatedLine = regexp.MustCompile(`^(<stdin>(:\d+)?|no objects): \PC+$`)

func checkLocated(t *testing.T, lines []string) {
	t.Helper()
	for _, line := range lines {
		if !locatedLine.MatchString(line) {
			t.Errorf("unlocated or unprintable message: %q", line)
		}
	}
}

// soundManifests returns the manifests that load, from files and from scripts.
func soundManifests(f *testing.F, patterns []string) (sound []string) {
	inScript := regexp.MustCompile(`(?ms)^load.*?\n(.*?)^----$`)
	for _, pattern := range patterns {
		before := len(sound)
		paths, _ := filepath.Glob(pattern) // a bad pattern finds nothing, which fails below
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				f.Fatal(err)
			}
			inputs := []string{string(text)}
			for _, match := range inScript.FindAllStringSubmatch(string(text), -1) {
				inputs = append(inputs, match[1])
			}
			for _, input := range inputs {
				if _, err := load(input); err == nil {
					sound = append(sound, input)
				}
			}
		}
		if len(sound) == before {
			f.Fatalf("%s has no manifest that loads", pattern)
		}
	}
	return sound
}

// edit replaces the nth key or value of a manifest with a piece of YAML.
func edit(original string, nth uint, piece string) (string, error) {
	var parsed yaml.Node
	if err := yaml.Unmarshal([]byte(piece), &parsed); err != nil {
		return "", err
	}
	replacement := yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	if len(parsed.Content) > 0 {
		replacement = *parsed.Content[0]
	}

	var documents, nodes []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(original)); ; {
		document := &yaml.Node{}
		if decoder.Decode(document) != nil {
			break
		}
		documents, nodes = append(documents, document), append(nodes, document.Content...)
	}
	for i := 0; i < len(nodes); i++ {
		nodes = append(nodes, nodes[i].Content...)
	}
	if len(nodes) == 0 {
		return "", errors.New("the original is JSON that YAML cannot read")
	}
	*nodes[nth%uint(len(nodes))] = replacement

	var texts []string
	for _, document := range documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return "", err
		}
		texts = append(texts, string(text))
	}
	return strings.Join(texts, "---\n"), nil
}

func FuzzPlan(f *testing.F) {
	for _, seed := range []string{
		"moves:\n- {namespace: a, name: web-0, from: n1, to: n2, uid: \"7\", needsForce: true}\nrevision: \"12\"\n",
		`{"moves": [{"name": "p", "to": "no", "reason": "a\nb"}]}`, "{}", "moves: []\n---\nmoves: []", "kind: Node\nname: n1", "- a",
	} {
		f.Add(seed)
	}
	loadPlan := func(input string) (*manifest.Plan, error) {
		return manifest.LoadPlan("-", manifest.Options{Stdin: strings.NewReader(input)})
	}
	f.Fuzz(func(t *testing.T, input string) {
		plan, err := loadPlan(input)
		if err != nil {
			checkLocated(t, strings.Split(err.Error(), "\n"))
			return
		}
		checkLocated(t, []string{plan.Locate("moves[0].to").String()})
		saved, err := protojson.Marshal(&v1.RebalanceResponse{Moves: plan.Moves})
		if err != nil {
			t.Fatal(err)
		}
		again, err := loadPlan(string(saved))
		if err != nil {
			t.Fatalf("%v\nin: %s", err, saved)
		}
		if diff := cmp.Diff(plan.Moves, again.Moves, protocmp.Transform()); diff != "" {
			t.Errorf("the saved plan reads back otherwise (-first +again):\n%s", diff)
		}
	})
}
