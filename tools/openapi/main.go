// Command openapi is the plugin by which `buf generate` writes docs/openapi.json.
//
// The generators in common use describe the errors and streams of their own gateways, which are not
// those of server/internal/httpapi. A test in package server holds real answers against the file.
package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/types/pluginpb"
)

const (
	jsonType  = "application/json"
	linesType = "application/x-ndjson"

	introduction = "The API of a member that has --api-listen. With TLS it needs a client certificate, whose role says which calls are allowed. " +
		"Bodies are protobuf JSON: an answer leaves out fields that are zero or empty, and an unknown field in a request is refused. " +
		"Descriptions spell fields in snake_case, as a request also may. See api.md."
)

type document struct {
	OpenAPI    string              `json:"openapi"`
	Info       info                `json:"info"`
	Paths      map[string]pathItem `json:"paths"`
	Components components          `json:"components"`
}

type info struct {
	Title       string `json:"title"`
	Version     string `json:"version"`
	Description string `json:"description"`
}

type components struct {
	Parameters map[string]parameter `json:"parameters"`
	Responses  map[string]body      `json:"responses"`
	Schemas    schemas              `json:"schemas"`
}

type pathItem struct {
	Post operation `json:"post"`
}

type operation struct {
	ID          string          `json:"operationId"`
	Tags        []string        `json:"tags"`
	Description string          `json:"description"`
	Parameters  []parameter     `json:"parameters"`
	RequestBody body            `json:"requestBody"`
	Responses   map[string]body `json:"responses"`
}

// A parameter is one of the URL, or with no name and place a header.
type parameter struct {
	Ref         string  `json:"$ref,omitempty"`
	Name        string  `json:"name,omitempty"`
	In          string  `json:"in,omitempty"`
	Description string  `json:"description,omitempty"`
	Schema      *schema `json:"schema,omitempty"`
}

// A body is that of a request or a response.
type body struct {
	Ref         string               `json:"$ref,omitempty"`
	Description string               `json:"description,omitempty"`
	Required    bool                 `json:"required,omitempty"`
	Headers     map[string]parameter `json:"headers,omitempty"`
	Content     map[string]media     `json:"content,omitempty"`
}

type media struct {
	Schema *schema `json:"schema"`
}

func bodyOf(mediaType, description string, s *schema) body {
	return body{Description: description, Content: map[string]media{mediaType: {s}}}
}

func main() { protogen.Options{}.Run(generate) }

func generate(plugin *protogen.Plugin) error {
	plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
	all := schemas{}
	d := document{
		OpenAPI: "3.1.0", Info: info{Title: "schedd", Version: "v1", Description: introduction}, Paths: map[string]pathItem{},
		Components: components{
			Parameters: map[string]parameter{"timeout": {
				Name: "timeout", In: "query", Description: "How long the call may take, such as 10s or 500ms.", Schema: &schema{Type: "string"},
			}},
			Responses: map[string]body{"Failure": bodyOf(jsonType, "The call failed.", ref("Failure"))},
			Schemas:   all,
		},
	}
	for _, file := range plugin.Files {
		for _, enum := range file.Enums {
			if enum.Desc.FullName() == "schedd.v1.ErrorReason" {
				all.addFailure(enum)
			}
		}
		for _, service := range file.Services {
			if service.GoName == "MemberService" {
				continue // only gRPC has it
			}
			for _, method := range service.Methods {
				d.Paths[fmt.Sprintf("/%s/%s", service.Desc.FullName(), method.Desc.Name())] = pathItem{describe(method, all)}
			}
		}
	}
	encoder := json.NewEncoder(plugin.NewGeneratedFile("openapi.json", ""))
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(d)
}

func describe(method *protogen.Method, all schemas) operation {
	request, answer := bodyOf(jsonType, "", all.message(method.Input)), bodyOf(jsonType, "The answer.", all.message(method.Output))
	if method.Desc.IsStreamingClient() {
		request = bodyOf(linesType, "Any number of lines, each with this schema.", all.message(method.Input))
	}
	if method.Desc.IsStreamingServer() {
		answer = bodyOf(linesType, "Lines, each with this schema. The last has `end` or `error`, unless the stream was cut.", all.line(method))
	}
	if method.GoName == "Watch" {
		answer.Headers = map[string]parameter{"Schedd-Cluster": {
			Description: "The cluster's id. If it differs from that of the last stream, watch again from revision 0.", Schema: &schema{Type: "string"},
		}}
	}
	request.Required = true
	return operation{
		ID: method.GoName, Tags: []string{method.Parent.GoName}, Description: prose(method.Comments),
		Parameters: []parameter{{Ref: "#/components/parameters/timeout"}}, RequestBody: request,
		Responses: map[string]body{"200": answer, "default": {Ref: "#/components/responses/Failure"}},
	}
}

func prose(comments protogen.CommentSet) string {
	return strings.TrimSpace(strings.ReplaceAll(string(comments.Leading), "\n ", "\n"))
}
