package httpapi

import (
	"context"
	"maps"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/httperror"
)

const (
	jsonType  = "application/json"
	linesType = "application/x-ndjson"

	invalid = v1.ErrorReason_ERROR_REASON_INVALID
	denied  = v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED

	// maxQuotedBytes is how much of a caller's text an error repeats.
	maxQuotedBytes = 80
)

func excerpt(text string) string { return prose.Excerpt(text, maxQuotedBytes) }

// Hosts are what a request may have as its Host, besides localhost and any IP address. A site
// can point its own name at a member, but cannot change the Host that browsers then send.
type Hosts struct {
	// Names are in lower case.
	Names []string
	// Any is for TLS, where a browser has checked the name against the member's certificate.
	Any bool
}

func (h Hosts) allow(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname()) // any port will do, since a tunnel may change it
	_, err := netip.ParseAddr(host)
	return h.Any || err == nil || host == "localhost" || slices.Contains(h.Names, host)
}

// refuseBrowsers keeps a web page from using the access of whoever opens it. The API has no page
// of its own, so any origin is another's. checkRequest adds a third check, of the content type.
func (h Hosts) refuseBrowsers(r *http.Request) error {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" || r.Header["Origin"] != nil {
		return apierror.New(denied, "web pages may not call this API, and the request has a browser's Origin or Sec-Fetch-Site header")
	}
	if !h.allow(r.Host) {
		return apierror.New(denied, "the Host %q is not this member's; without TLS, call it by an IP address, as localhost, "+
			"or by the name in its --api-listen or --advertise", excerpt(r.Host))
	}
	return nil
}

// find returns the call at a path. The reason of its error is not NOT_FOUND, which a
// program would take to be about its object.
func (s *Server) find(at string) (call, error) {
	if c, ok := s.calls[at]; ok {
		return c, nil
	}
	byName := map[string]string{}
	for known := range s.calls {
		byName[path.Base(known)] = known
	}
	advice := "calls are at paths such as " + v1.SchedulerService_Place_FullMethodName + " and " + v1.ClusterService_Status_FullMethodName
	if name, ok := suggest.Closest(path.Base(at), slices.Collect(maps.Keys(byName))); ok {
		advice = "did you mean " + byName[name] + "?"
	} else if slices.Contains([]string{"/metrics", "/healthz", "/readyz"}, at) {
		advice = "that is on the port of --http-listen"
	}
	return call{}, httperror.New(http.StatusNotFound, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, "there is no call at %s; %s", excerpt(at), advice)
}

// checkRequest checks all but the body. A browser sends neither of the content types to
// another site without asking first, and nothing here says yes.
func checkRequest(r *http.Request, manyRequests bool) error {
	if r.Method != http.MethodPost {
		return httperror.New(http.StatusMethodNotAllowed, invalid, "every call is a POST, even one that only reads; try curl --json '{}' URL")
	}
	for _, header := range []string{admission.ForwardedHeader, admission.CallerHeader, admission.FromHeader} {
		if r.Header.Values(header) != nil {
			return apierror.New(denied, "the header %s is for members, who call each other over gRPC; leave it out", header)
		}
	}
	given := r.Header.Get("Content-Type")
	if media, _, _ := mime.ParseMediaType(given); media != jsonType && (media != linesType || !manyRequests) {
		return httperror.New(http.StatusUnsupportedMediaType, invalid,
			"the Content-Type is %q, and must be %s; with curl, use --json in place of -d", excerpt(given), jsonType)
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return httperror.New(http.StatusUnsupportedMediaType, invalid, "the Content-Encoding is %q; send the body as it is", excerpt(encoding))
	}
	return nil
}

// withTimeout returns the context of a call. It refuses any other parameter, since a caller
// who puts ?dryRun=true there must not get a write.
func withTimeout(r *http.Request) (context.Context, context.CancelFunc, error) {
	if r.URL.RawQuery == "" {
		return r.Context(), func() {}, nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || len(query) != 1 || len(query["timeout"]) != 1 {
		return nil, nil, apierror.New(invalid, "the URL ends in ?%s, and may have only ?timeout=DURATION; the request's fields go in the body", excerpt(r.URL.RawQuery))
	}
	timeout, err := time.ParseDuration(query.Get("timeout"))
	if err != nil || timeout <= 0 {
		return nil, nil, apierror.New(invalid, "the timeout %q is not a duration above 0 with a unit, such as 10s or 500ms", excerpt(query.Get("timeout")))
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	return ctx, cancel, nil
}
