// Package admission authorises and meters calls, whatever transport brought them.
//
// A transport passes each connection to Controller.Connect, and runs each call through its
// Method. The handler gets a Call, which is its context, and must take every request through
// Call.Receive. What Method.Unary returns, and what Call.CheckAnswer lets through, is all
// that the caller may see.
//
// Package access has the rules of who may do what. A refusal for load is OVERLOADED, and
// never comes after a write has run.
package admission

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// Options describe the member that calls are admitted to.
type Options struct {
	Member  string
	Cluster string
	// Denies reports whether a certificate's id is on the deny list. It is needed with TLS.
	Denies func(id string) bool
	// Limits are for all callers together, and default to DefaultLimits.
	Limits Limits
	// CallerLimits are for each. One that is zero is a share of that for all.
	CallerLimits Limits
	Log          *slog.Logger
	Metrics      *telemetry.Metrics
	Warnings     *telemetry.Warnings
}

// A Controller admits the connections and calls of one member.
type Controller struct {
	Options
	pool      pool
	sightings sightings
	calls     *prometheus.CounterVec
	seconds   *prometheus.HistogramVec

	streaming  context.Context // ends when open streams must
	endStreams context.CancelFunc
}

// New returns a Controller with nothing in use.
func New(o Options) *Controller {
	limits := cmp.Or(o.Limits, DefaultLimits)
	c := &Controller{
		Options: o,
		pool:    pool{limit: limits, share: limits.share(o.CallerLimits), accounts: map[string]*account{}},
		calls:   o.Metrics.NewCounterVec(prometheus.CounterOpts{Name: "calls_total", Help: "Calls that have ended."}, []string{"service", "method", "code"}),
		seconds: o.Metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: "call_duration_seconds", Help: "Time to answer a unary call.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"service", "method"}),
	}
	c.streaming, c.endStreams = context.WithCancel(context.Background())
	telemetry.Gauge(o.Metrics, "connections", "Open connections of callers, over gRPC and HTTP.", c.pool.used[Connections].Load)
	telemetry.Gauge(o.Metrics, "open_calls", "Calls that have not ended, watches included.", c.pool.used[OpenCalls].Load)
	telemetry.Gauge(o.Metrics, "held_bytes", "Bytes of requests in progress and of answers not yet read.", c.pool.used[BufferedBytes].Load)
	return c
}

// EndStreams ends every stream, now and from now on. A member that stops would otherwise wait for them.
func (c *Controller) EndStreams() { c.endStreams() }

// Limit returns how much of a resource all callers may use together.
func (c *Controller) Limit(r Resource) int64 { return c.pool.limit[r] }

// Connect admits a connection, which the transport must then read and close through the
// result. peer is whom its certificate names, or nil without TLS.
func (c *Controller) Connect(conn net.Conn, peer *access.Identity) (*Conn, error) {
	payer, denied := peer, false
	if peer != nil {
		c.logCertificate(peer, conn.RemoteAddr())
		if denied = c.Denies(peer.Certificate.ID); denied {
			payer = deniedCallers
		}
	}
	account, err := c.pool.connect(payer)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, peer: peer, denied: denied, address: conn.RemoteAddr().String(), account: account, turns: make(chan struct{}, receiversPerConn)}, nil
}

// Method returns what admits the calls of one method. service is a full name, as in schedd.v1.SchedulerService.
func (c *Controller) Method(service, method string) *Method {
	short := service[strings.LastIndex(service, ".")+1:]
	byCode := c.calls.MustCurryWith(prometheus.Labels{"service": short, "method": method})
	return &Method{
		controller: c, name: "/" + service + "/" + method, byCode: byCode, ok: byCode.WithLabelValues(codes.OK.String()),
		seconds: sync.OnceValue(func() prometheus.Observer { return c.seconds.WithLabelValues(short, method) }),
	}
}
