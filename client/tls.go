package client

import (
	"errors"
	"os"

	"github.com/schedd-project/schedd/internal/certs"
)

// ErrHandshake matches an [ErrUnreachable] for which TLS is to blame: one end did
// not accept the other's certificate, or the member has none. If that holds for
// every member, a call fails at once.
var ErrHandshake = errors.New("the TLS handshake failed")

// TLSFiles are the paths of PEM files, such as `schedctl tls issue` writes.
type TLSFiles struct {
	// Cert is the client's certificate. It is required.
	Cert string
	// Key defaults to Cert with the extension .key.
	Key string
	// CA is the bundle of authorities to trust. It defaults to ca.crt beside Cert.
	CA string

	_ struct{} // literals must name their fields, so that more can be added
}

// WithTLS secures every connection, and accepts only a member's certificate at
// the other end. [New] fails if the files do not work together. They are read
// again for each new connection, so a renewed certificate needs no restart.
func WithTLS(files TLSFiles) Option {
	return func(o *options) { o.files = &certs.Files{Cert: files.Cert, Key: files.Key, CA: files.CA} }
}

// WithTLSFromEnv is [WithTLS] with the files that SCHEDD_TLS_CERT, SCHEDD_TLS_KEY
// and SCHEDD_TLS_CA name, as for schedctl. If none is set it does nothing.
func WithTLSFromEnv() Option {
	files := TLSFiles{Cert: os.Getenv(certs.CertVariable), Key: os.Getenv(certs.KeyVariable), CA: os.Getenv(certs.CAVariable)}
	if files == (TLSFiles{}) {
		return func(*options) {}
	}
	return WithTLS(files)
}

func (o *options) openTLS() (err error) {
	switch {
	case o.files == nil:
	case o.files.Cert == "":
		err = errors.New("TLS needs a client certificate, and none is named")
	default:
		o.tls, err = certs.Open(*o.files)
	}
	return err
}

// handshaken notes how the link's latest handshake went.
func (l *link) handshaken(err error) {
	refusal, _ := errors.AsType[*certs.Refusal](err)
	l.refusal.Store(refusal)
}
