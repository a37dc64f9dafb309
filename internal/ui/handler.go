package ui

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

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

// handler serves the page and its data. The calls that pages have started end with ctx.
func (d *dashboard) handler(ctx context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") })
	mux.HandleFunc("/{file}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) })
	mux.HandleFunc("/api/health", func(w http.ResponseWriter, _ *http.Request) { writeReply(w, reply[*health]{Value: d.currentHealth()}) })

	mux.Handle("/api/map", fromMirror(d, d.drawMap))
	mux.Handle("/api/node", fromMirror(d, d.describeNode))
	mux.Handle("/api/list", fromMirror(d, d.list))

	mux.Handle("/api/pod", fromCluster(ctx, d, d.describePod, "namespace", "name"))
	mux.Handle("/api/explain", fromCluster(ctx, d, d.explain, "namespace", "name"))
	mux.Handle("/api/group", fromCluster(ctx, d, d.describeGroup, "namespace", "name"))
	mux.Handle("/api/history", fromCluster(ctx, d, d.readHistory, "kind", "namespace", "name"))
	mux.Handle("/api/queue", fromCluster(ctx, d, d.readQueue))
	mux.Handle("/api/rollouts", fromCluster(ctx, d, d.listRollouts))
	mux.Handle("/api/drains", fromCluster(ctx, d, d.listDrains))
	mux.Handle("/api/violations", fromCluster(ctx, d, d.listViolations))
	failures := fromCluster(ctx, d, d.simulateFailure, "nodes")
	failures.narrow = d.narrowFailure
	mux.Handle("/api/failure", failures)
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

// A question works out the answer to a page's request from its parameters.
type question[T any] func(context.Context, url.Values) (T, error)

// A reply is what the page gets.
type reply[T any] struct {
	Value T `json:"value"` // null until there is an answer
	// Lags is set if the cluster has changed since, and a newer answer is not about to follow.
	Lags   bool `json:"lags"`
	Asking bool `json:"asking"` // the cluster is working on one

	err      error
	answered time.Time
}

// fromMirror serves a question that is cheap enough to answer after each change.
func fromMirror[T any](d *dashboard, ask question[T]) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if unchanged(w, r, d.version()) {
			return
		}
		var result reply[T]
		if !d.mirror.loading() {
			ctx, cancel := context.WithTimeout(r.Context(), d.Timeout)
			defer cancel()
			result.Value, result.err = ask(ctx, r.URL.Query())
		}
		writeReply(w, result)
	})
}

// A clusterQuestion serves a question that costs the cluster work, at a pace that it can bear.
type clusterQuestion[T any] struct {
	dashboard  *dashboard
	answers    *paced[T]
	ask        question[T]
	parameters []string // those that the answer depends on
	// narrow, if set, returns the part of the shared answer that one page wants.
	narrow func(context.Context, T, url.Values) (T, error)
}

func fromCluster[T any](ctx context.Context, d *dashboard, ask question[T], parameters ...string) *clusterQuestion[T] {
	return &clusterQuestion[T]{dashboard: d, answers: newPaced[T](ctx, d.Timeout), ask: ask, parameters: parameters}
}

func (q *clusterQuestion[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if q.dashboard.mirror.loading() {
		writeReply(w, reply[T]{})
		return
	}
	query, asked := r.URL.Query(), url.Values{}
	for _, name := range q.parameters {
		asked.Set(name, query.Get(name))
	}
	result := q.answers.get(asked.Encode(), q.dashboard.version(), query.Has("now"), func(ctx context.Context) (T, error) { return q.ask(ctx, asked) })
	if unchanged(w, r, fmt.Sprint(result.answered.UnixNano(), "-", result.Lags, "-", result.Asking)) {
		return
	}
	if q.narrow != nil && result.err == nil && !result.answered.IsZero() {
		result.Value, result.err = q.narrow(r.Context(), result.Value, query)
	}
	writeReply(w, result)
}

// writeReply answers with JSON, or with the reply's error as plain text.
func writeReply[T any](w http.ResponseWriter, result reply[T]) {
	body, err := json.Marshal(result)
	if err = cmp.Or(result.err, err); err != nil {
		http.Error(w, status.Convert(err).Message(), httpStatus(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // the browser has left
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

// unchanged tells a page that already has this version of the answer so, which spares all work.
func unchanged(w http.ResponseWriter, r *http.Request, version string) bool {
	tag := strconv.Quote(version)
	w.Header().Set("ETag", tag)
	if r.Header.Get("If-None-Match") != tag {
		return false
	}
	w.WriteHeader(http.StatusNotModified)
	return true
}

// version changes whenever the cluster is known to have, and as the mirror catches up. The
// members' revision covers profiles and namespaces, which a watch does not report.
func (d *dashboard) version() string {
	h, m := d.health.Load(), &d.mirror
	return fmt.Sprint(d.started.UnixNano(), "-", h.clusterID, "-", max(h.Revision, m.revision.Load()), "-", m.watched.Load(), "-", m.polled.Load())
}

// A message is a part of an answer that is written as protobuf JSON.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	if m.Message == nil {
		return []byte("null"), nil
	}
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Message)
}

func messages[M proto.Message](items []M) []message {
	list := make([]message, len(items))
	for i, item := range items {
		list[i] = message{item}
	}
	return list
}
