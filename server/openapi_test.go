package server

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/httperror"
)

// An openAPI is docs/openapi.json, changed to allow no field that it does not name.
type openAPI struct {
	t        testing.TB
	paths    []string
	compiler *jsonschema.Compiler
}

func readOpenAPI(t testing.TB) openAPI {
	text, err := os.ReadFile("../docs/openapi.json")
	must(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(bytes.ReplaceAll(text, []byte(`"properties": {`), []byte(`"additionalProperties": false, "properties": {`))))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	must(t, compiler.AddResource("urn:api", document))
	return openAPI{t, slices.Sorted(maps.Keys(document.(map[string]any)["paths"].(map[string]any))), compiler}
}

// check holds a body or a line against the content at a place in the document.
func (o openAPI) check(place, mediaType string, text []byte) {
	o.t.Helper()
	schema, err := o.compiler.Compile(fmt.Sprintf("urn:api#%s/content/%s/schema", place, escapeSlashes(mediaType)))
	must(o.t, err)
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	must(o.t, err)
	if err := schema.Validate(value); err != nil {
		o.t.Errorf("%s: %v", text, err)
	}
}

func escapeSlashes(name string) string { return strings.ReplaceAll(name, "/", "~1") }

func TestTheOpenAPIFileDescribesWhatIsSent(t *testing.T) {
	simulate(t, func(t *world) {
		const failure = "/components/responses/Failure"
		api, m := readOpenAPI(t), startAlone(t, Config{APIListen: anyPort})
		served := slices.DeleteFunc(m.servedMethods(), func(method string) bool { return !isPublic(method) })
		if slices.Sort(served); !slices.Equal(served, api.paths) {
			t.Fatalf("the member serves %v, and the file has %v; run buf generate", served, api.paths)
		}

		c, seen := m.overHTTP(TLSFiles{}), map[string]bool{}
		call := func(path, request string) (status int) {
			operation, mediaType := "/paths/"+escapeSlashes(path)+"/post", "application/json"
			if path == v1.ClusterService_RestoreSnapshot_FullMethodName {
				mediaType = "application/x-ndjson"
			}
			api.check(operation+"/requestBody", mediaType, []byte(request))
			r := c.request(path+"?timeout=1s", strings.NewReader(request))
			r.Header.Set("Content-Type", mediaType)
			answer, place := c.send(r), operation+"/responses/200"
			if answer.StatusCode != http.StatusOK {
				place = failure
			}
			for line, err := answer.tryNext(); err == nil; line, err = answer.tryNext() {
				api.check(place, answer.Header.Get("Content-Type"), line.text)
				seen["result"], seen["end"] = seen["result"] || line.Result != nil, seen["end"] || line.End != nil
				seen["error line"] = seen["error line"] || line.Error.Reason != "" && place != failure
				seen["fields"] = seen["fields"] || line.Error.Fields != nil
			}
			return answer.StatusCode
		}
		// So that the answers have maps, enums, durations, times and wide numbers.
		if call(scheduler+"Apply", `{"nodes": [{"name": "n2", "ttl": "3600.5s", "capacity": {"cpu": "2"}, "taints": [{"key": "k", "effect": "NoSchedule"}]}],
			"groups": [{"name": "g", "replicas": 1}]}`) != http.StatusOK ||
			call(scheduler+"Report", `{"reports": [{"name": "g-0", "state": "STATE_READY", "ports": {"http": 80}}]}`) != http.StatusOK {
			t.Fatal("the cluster was not set up")
		}
		for _, path := range served {
			call(path, "{}")
		}
		if got := fmt.Sprint(seen); got != "map[end:true error line:true fields:true result:true]" {
			t.Errorf("the answers had %s", got)
		}
		api.check(failure, "application/json", (&httperror.Error{Resync: true}).Line())
	})
}
