package ui

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

//go:embed static
var static embed.FS

// The system's own table may call a script plain text, which browsers will not run.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

func (d *dashboard) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") })
	mux.HandleFunc("/{file}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) })
	mux.Handle("/api/health", serveJSON(d, func(context.Context, url.Values) (*health, error) { return d.health.Load(), nil }))
	mux.Handle("/api/map", ifChanged(d.mirrorVersion, serveJSON(d, d.drawMap)))
	mux.Handle("/api/node", ifChanged(d.mirrorVersion, serveJSON(d, d.describeNode)))
	mux.Handle("/api/explain", ifChanged(d.clusterVersion, serveJSON(d, d.explain)))
	mux.Handle("/api/pending", serveJSON(d, d.listPending))
	mux.Handle("/api/violations", serveJSON(d, d.listViolations))
	mux.Handle("/api/failure", serveJSON(d, d.simulateFailure))
	return guard(d.Root, mux)
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	data, err := static.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(data) // the browser has left
}

// serveJSON answers with the result of a query, or with its error as plain text.
func serveJSON[T any](d *dashboard, query func(context.Context, url.Values) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), d.Timeout)
		defer cancel()
		result, err := query(ctx, r.URL.Query())
		var body []byte
		if err == nil {
			body, err = json.Marshal(result)
		}
		if err != nil {
			http.Error(w, status.Convert(err).Message(), httpStatus(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // the browser has left
	})
}

func httpStatus(err error) int {
	switch status.Code(err) {
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.NotFound:
		return http.StatusNotFound
	default:
		return http.StatusBadGateway
	}
}

// ifChanged spares all work for a page that already has the present answer.
func ifChanged(version func() string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tag := strconv.Quote(version())
		w.Header().Set("ETag", tag)
		if r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// clusterVersion changes whenever the cluster is known to have. The members' revision
// covers profiles and namespaces, which a watch does not report.
func (d *dashboard) clusterVersion() string {
	h := d.health.Load()
	return fmt.Sprint(h.clusterID, "-", max(h.Revision, d.mirror.revision.Load()))
}

// mirrorVersion also changes as the mirror catches up.
func (d *dashboard) mirrorVersion() string {
	return fmt.Sprint(d.clusterVersion(), "-", d.started.UnixNano(), "-", d.mirror.updates.Load())
}

// A message is a part of an answer that is written as protobuf JSON.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	if m.Message == nil {
		return []byte("null"), nil
	}
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Message)
}

// first returns at most n items, and never nil, so that the page gets an array.
func first[T any](items []T, n int) []T { return append([]T{}, items[:min(n, len(items))]...) }
