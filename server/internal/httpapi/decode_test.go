package httpapi

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func free(int, int) error { return nil }

var mistakes = map[string]string{
	"":                                  "the body is empty; send {}",
	"\xff\xfe{\x00}\x00":                "not UTF-8",
	"{'pods': []}":                      `not JSON, at line 1, column 2: invalid character '\''`,
	"{\n  \"dryRun\": True\n}":          "not JSON, at line 2, column 13",
	`{"pods": [`:                        "unexpected end",
	`{} {}`:                             "after top-level value",
	`[{"name": "p"}]`:                   "must be a JSON object; ApplyRequest has requestId, ",
	`"{\"pods\": []}"`:                  "must be a JSON object",
	`null`:                              "must be a JSON object",
	`{"Pods": []}`:                      `Pods: unknown field (did you mean "pods"?)`,
	`{"a": {"b": [1]}, "c": 2}`:         "(and 1 more)",
	`{"\u001b[2J": 1}`:                  `\x1b[2J: unknown field`,
	`{"pods": {"name": "p"}}`:           "pods: must be a list",
	`{"pods": ["p"]}`:                   "pods[0]: must be an object",
	`{"pods": [null]}`:                  "pods[0]: must be an object",
	`{"pods": [{}, {"cpu": "1"}]}`:      "pods[1].cpu: unknown field; Pod has namespace, name, spec",
	`{"dryRun": "true"}`:                `dryRun: must be true or false, not "true"`,
	`{"dryRun": true, "dry_run": true}`: "dry_run: is given twice",
	`{"nodes": [{"labels": {"a": "1", "a": "2"}}]}`:       `nodes[0].labels["a"]: is given twice`,
	`{"pods": [{"labels": {"a": "1"}}]}`:                  "pods[0].labels: unknown field; it belongs under spec",
	`{"pods": [{"spec": {"command": ["true"]}}]}`:         "pods[0].spec.command: unknown field; it belongs under run",
	`{"pods": [{"reason": "x"}]}`:                         "pods[0].reason: unknown field; Pod has",
	`{"requestId": "\ud800"}`:                             "requestId: must be a string of Unicode text",
	`{"pods": [{"spec": {"request": {}}}]}`:               `pods[0].spec.request: unknown field (did you mean "requests"?)`,
	`{"pods": [{"spec": {"requests": {"cpu": 0.5}}}]}`:    `pods[0].spec.requests["cpu"]: must be a string, as in "0.5", not 0.5`,
	`{"pods": [{"spec": {"labels": {"a": null}}}]}`:       `pods[0].spec.labels["a"]: must be a string of Unicode text, not null`,
	`{"pods": [{"spec": {"labels": ["a=b"]}}]}`:           "pods[0].spec.labels: must be an object",
	`{"pods": [{"spec": {"priority": 1.5}}]}`:             "pods[0].spec.priority: must be a whole number that fits int32, not 1.5",
	`{"pods": [{"spec": {"conflicts": [{"per": [1]}]}}]}`: `pods[0].spec.conflicts[0].per[0]: must be a string`,
	`{"nodes": [{"ttl": "5m"}]}`:                          `nodes[0].ttl: must be a string of seconds, such as "300s" or "0.5s", not "5m"`,
	`{"nodes": [{"taints": [{"effect": "noschedule"}]}]}`: `nodes[0].taints[0].effect: must be one of "`,
}

func TestDecodeSaysWhatIsWrongAndWhere(t *testing.T) {
	for text, want := range mistakes {
		err := decode([]byte(text), &v1.ApplyRequest{}, free)
		if failure, _ := apierror.Decode(err); failure.Reason != invalid || !strings.Contains(failure.Message, want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestPartsAreCountedAsOverGRPC(t *testing.T) {
	for text, want := range map[string]int{
		"\ufeff{}\r\n":                      0,
		`{"request_id": "x", "pods": null}`: 0,
		`{"pods": [{"spec": {"labels": {"a": "1", "b": "2"}}}]}`:         4,
		`{"pods": [{"spec": {"conflicts": [{"per": ["a", "b"]}, {}]}}]}`: 6,
		`{"nodes": [{"name": "n", "ttl": "1s"}]}`:                        2,
	} {
		got := -1
		err := decode([]byte(text), &v1.ApplyRequest{}, func(_, parts int) error {
			got = parts
			return nil
		})
		if err != nil || got != want {
			t.Errorf("%s has %d parts (%v), want %d", text, got, err, want)
		}
	}
}

func FuzzDecodeAgreesWithTheLibrary(f *testing.F) {
	for text := range mistakes {
		f.Add(text)
	}
	f.Add(`{"dry_run": true, "pods": [{"name": "p", "spec": null}], "nodes": [{"ttl": "1.5s", "labels": {"a": "b"}, "taints": [{"effect": 1}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var got, want v1.ApplyRequest
		err, refusal := decode([]byte(text), &got, free), protojson.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &want)
		if (err == nil) != (refusal == nil) || err == nil && !proto.Equal(&got, &want) {
			t.Errorf("got %v (%v), and the library %v (%v)", &got, err, &want, refusal)
		}
	})
}
