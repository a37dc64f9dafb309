//go:build unix

package docs_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// first returns the lines of a page's first block in a language.
func first(t *testing.T, path, language string) []string {
	t.Helper()
	blocks := readPage(t, path).blocks
	at := slices.IndexFunc(blocks, func(b *block) bool { return b.language == language })
	if at < 0 {
		t.Fatalf("%s has no %s block", path, language)
	}
	return blocks[at].body
}

func TestMonitoringPage(t *testing.T) {
	t.Parallel()
	web, sh := harness.FreeAddress(t), newShell(t, harness.FreeAddress(t)).with("curl", "CURL")
	var pages strings.Builder
	for _, line := range first(t, "docs/monitoring.md", "sh") {
		line = pageAddress.ReplaceAllString(line, web)
		if daemon, ok := strings.CutSuffix(line, "&"); ok {
			sh.serve(daemon, web)
			continue
		}
		harness.Eventually(t, line, func() error {
			output, status := sh.run(line + " --fail -sS")
			if status != 0 {
				return errors.New(output)
			}
			pages.WriteString(output)
			return nil
		})
	}
	if !regexp.MustCompile(`(?s)^ok.*\nschedd_has_leader 1`).MatchString(pages.String()) {
		t.Errorf("the member served:\n%s", &pages)
	}
}

// The test stands in for grpcurl too, with the page's JSON and method.
func TestAPIPage(t *testing.T) {
	t.Parallel()
	match := regexp.MustCompile(`(?m)^grpcurl -plaintext -d '(.*)' \S+ (\S+)$`).FindStringSubmatch(readPage(t, "docs/api.md").String())
	if match == nil {
		t.Fatal("the page has no grpcurl command that the test knows how to make")
	}
	request, response := &v1.PlaceRequest{}, &v1.PlaceResponse{}
	if err := protojson.Unmarshal([]byte(match[1]), request); err != nil {
		t.Fatal(err)
	}
	conn, err := grpc.NewClient(harness.StartCluster(t, 1).Addresses()[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := conn.Invoke(harness.Context(t), "/"+match[2], request, response); err != nil || len(response.Pods) != 1 {
		t.Errorf("got %v and %v", response, err)
	}
}

// Manifests that no example uses must at least be valid.
func TestUnnamedManifests(t *testing.T) {
	t.Parallel()
	sh := newShell(t, "")
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if b.language != "yaml" || fileComment.MatchString(b.body[0]) {
				continue
			}
			if err := os.WriteFile(filepath.Join(sh.dir, "block.yaml"), []byte(strings.Join(b.body, "\n")), 0o600); err != nil {
				t.Fatal(err)
			}
			if output, status := sh.run("schedctl convert -f block.yaml"); status != 0 {
				t.Errorf("%s:%d: %s", p.path, b.line, output)
			}
		}
	}
}

// Every page must be in an index: the README's, or that of the pages for contributors.
func TestIndex(t *testing.T) {
	const internals = "docs/internals/"
	_, forUsers, _ := strings.Cut(readPage(t, "README.md").String(), "## Documentation")
	forContributors := readPage(t, internals+"README.md").String()
	for _, p := range manual(t) {
		if name, ok := strings.CutPrefix(p.path, internals); ok && name != "README.md" {
			if !strings.Contains(forContributors, "]("+name+")") {
				t.Errorf("%sREADME.md lacks %s", internals, name)
			}
		} else if !strings.Contains(forUsers, "]("+p.path+")") {
			t.Errorf("the README's index lacks %s", p.path)
		}
	}
}
