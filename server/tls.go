package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// reloadInterval is how often the TLS files are read, and connections checked.
const reloadInterval = time.Second

// TLSFiles are the paths of PEM files, such as `schedctl tls issue` writes. The zero
// value stands for no TLS.
type TLSFiles struct {
	// Cert is the member's certificate.
	Cert string
	// Key defaults to Cert with the extension .key.
	Key string
	// CA is the bundle of authorities to trust. It defaults to ca.crt beside Cert.
	CA string

	_ struct{} // literals must name their fields, so that more can be added
}

func (f TLSFiles) paths() certs.Files { return certs.Files{Cert: f.Cert, Key: f.Key, CA: f.CA} }

func (f TLSFiles) enabled() bool { return f.paths().Enabled() }

// security is how a member secures its connections. Nil stands for plain text.
type security struct {
	*certs.Source
	// unusable is why the files as they are now cannot be used, or nil.
	unusable atomic.Pointer[string]
}

func openSecurity(cfg Config) (*security, error) {
	if !cfg.TLS.enabled() {
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(cmp.Or(cfg.Advertise, cfg.Listen)) // both are valid
	source, err := certs.OpenMember(cfg.TLS.paths(), cfg.certifiedName, host)
	if err != nil {
		return nil, err
	}
	return &security{Source: source}, nil
}

// expired returns an error once nobody would accept the member's certificate.
func (sec *security) expired() error {
	if sec == nil {
		return nil
	}
	if _, until := sec.Validity(); time.Now().After(until) {
		return fmt.Errorf("its certificate expired at %s; issue a new one", until.Format(time.RFC3339))
	}
	return nil
}

// dialOptions secure a gRPC connection to another member, and report how each handshake went.
func (sec *security) dialOptions(report func(error)) []grpc.DialOption {
	if sec == nil {
		return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	}
	return []grpc.DialOption{
		grpc.WithTransportCredentials(sec.Credentials(report)),
		grpc.WithUnaryInterceptor(vouchUnary), grpc.WithStreamInterceptor(vouchStream),
	}
}

// openRaft says that a new connection to an address is for Raft, or closes it.
func (sec *security) openRaft(ctx context.Context, raw net.Conn, address string) (_ net.Conn, err error) {
	conn := raw
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	if err := raw.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return nil, err
	}
	if sec == nil {
		_, err = conn.Write([]byte{raftMarker})
		return conn, err
	}
	secured, err := sec.Connect(ctx, raw, address, certs.Raft)
	if err != nil {
		return nil, err
	}
	conn = secured
	_, err = io.CopyN(io.Discard, conn, 1) // the marker
	return conn, err
}

// monitorCertificates keeps up with the files, and ends the connections, and so
// the watches, of those who would no longer be let in.
func (s *Server) monitorCertificates(ctx context.Context) {
	sec := s.cfg.security
	for sec != nil && wait.Sleep(ctx, reloadInterval) {
		changed, err := sec.Reload()
		if err != nil {
			sec.unusable.Store(new(err.Error()))
		} else {
			sec.unusable.Store(nil)
		}
		if changed {
			_, until := sec.Validity()
			s.cfg.Logger.Info("reloaded the TLS files", "expires", until)
		}
		for _, why := range sec.Sweep(time.Now()) {
			s.complain("closed a connection", why.Error(), "error", why)
		}
	}
}

// newPlainRefuser returns a server, with no services, that tells clients in plain
// text what they lack. A closed connection would leave them to guess, and retry.
func newPlainRefuser() *grpc.Server {
	return grpc.NewServer(
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			return apierror.New(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED, "this member takes only TLS connections with a client certificate")
		}),
		grpc.MaxConcurrentStreams(receiversPerConn),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		// They are asked to leave before the port cuts them off.
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: greetingTimeout / 2}),
	)
}
