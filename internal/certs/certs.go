// Package certs makes the certificates of a cluster, and the TLS connections
// that use them.
//
// Both ends of every connection have a certificate from an authority in the CA
// bundle, and each names its holder with an [access.Identity]. Only a member's is
// accepted as a server's. Errors say which file is at fault and what to do.
package certs

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/schedd-project/schedd/internal/access"
)

// The names of an authority's files.
const (
	CAFile    = "ca.crt"
	CAKeyFile = "ca.key"
)

// The variables that name Files, for schedd, schedctl and the client alike.
const (
	CertVariable = "SCHEDD_TLS_CERT"
	KeyVariable  = "SCHEDD_TLS_KEY"
	CAVariable   = "SCHEDD_TLS_CA"
)

// Files are the paths of what one end needs. The zero value stands for no TLS.
type Files struct {
	// Cert holds the certificate, and then any intermediates, as PEM.
	Cert string
	// Key defaults to Cert with the extension .key.
	Key string
	// CA holds the authorities to trust. It defaults to ca.crt beside Cert.
	CA string
}

// Enabled reports whether any file is named.
func (f Files) Enabled() bool { return f != Files{} }

// Validate reports what is wrong with the paths themselves, in the terms of the flags.
func (f Files) Validate() error {
	if f.Enabled() && f.Cert == "" {
		return errors.New("--tls-key and --tls-ca need --tls-cert: both ends of a connection have a certificate")
	}
	return nil
}

func (f Files) withDefaults() Files {
	f.Key = cmp.Or(f.Key, strings.TrimSuffix(f.Cert, filepath.Ext(f.Cert))+".key")
	f.CA = cmp.Or(f.CA, filepath.Join(filepath.Dir(f.Cert), CAFile))
	return f
}

const certificateBlock = "CERTIFICATE"

// parseCertificates is strict, so that a file that is cut short does not pass
// for one with fewer certificates.
func parseCertificates(path string, text []byte) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, certificate)
	}
	if len(all) < bytes.Count(text, []byte("-----BEGIN "+certificateBlock)) {
		return nil, fmt.Errorf("%s is cut short or damaged", path)
	}
	if all == nil {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return all, nil
}

// readPEM returns a file's text without byte order marks, behind which package pem
// finds no block. Joining files into a bundle leaves them in the middle too.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil), err
}

// readCertificates returns those in a file, and its text.
func readCertificates(path string) ([]*x509.Certificate, []byte, error) {
	text, err := readPEM(path)
	if err != nil {
		return nil, nil, err
	}
	all, err := parseCertificates(path, text)
	return all, text, err
}

// HolderOf returns whom a certificate file names, and which certificate it is. It verifies nothing.
func HolderOf(path string) (access.Identity, error) {
	chain, _, err := readCertificates(path)
	if err != nil {
		return access.Identity{}, err
	}
	id, err := identityOf(chain[0])
	if err != nil {
		return id, fmt.Errorf("the certificate %s %w", path, err)
	}
	return id, nil
}

// identityOf returns the one identity among a certificate's alternative names.
func identityOf(certificate *x509.Certificate) (access.Identity, error) {
	var found []string
	for _, uri := range certificate.URIs {
		if uri.Scheme == access.Scheme {
			found = append(found, uri.String())
		}
	}
	if len(found) != 1 {
		return access.Identity{}, fmt.Errorf("must name one role, and names %d; make one with 'schedctl tls issue'", len(found))
	}
	id, err := access.Parse(found[0])
	if err != nil {
		return id, fmt.Errorf("has a bad role: %w", err)
	}
	id.Certificate = access.Certificate{ID: access.NewCertificateID(id, certificate.NotAfter, certificate.RawTBSCertificate).String(), Expires: certificate.NotAfter}
	return id, nil
}

// A holder is the owner of a certificate that has been verified.
type holder struct {
	access.Identity
	chain []*x509.Certificate // as presented
}

// verify checks a chain. Its error completes a sentence about "the certificate".
func verify(chain []*x509.Certificate, trusted *trust, usage x509.ExtKeyUsage, now time.Time) (holder, error) {
	h := holder{chain: chain}
	if len(chain) == 0 {
		return h, errors.New("is missing")
	}
	var err error
	if h.Identity, err = identityOf(chain[0]); err != nil {
		return h, err
	}
	if usage == x509.ExtKeyUsageServerAuth && !h.IsMember() {
		return h, fmt.Errorf("is that of %v, and only a member's may serve", h.Identity)
	}
	if err := checkDates(chain[0], now); err != nil {
		return h, err
	}
	options := x509.VerifyOptions{Roots: trusted.pool, Intermediates: x509.NewCertPool(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	paths, err := chain[0].Verify(options)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return h, fmt.Errorf("is not from an authority in %s, but from %q", trusted.path, chain[0].Issuer.CommonName)
	} else if err != nil {
		return h, fmt.Errorf("is not valid: %w", err)
	}
	var expires time.Time
	for _, path := range paths {
		first := slices.MinFunc(path, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if first.NotAfter.After(expires) {
			expires = first.NotAfter
		}
	}
	h.Certificate.Expires = expires
	return h, nil
}

func checkDates(certificate *x509.Certificate, now time.Time) error {
	switch {
	case now.After(certificate.NotAfter):
		return fmt.Errorf("expired at %s; issue a new one", certificate.NotAfter.Format(time.RFC3339))
	case now.Before(certificate.NotBefore):
		return fmt.Errorf("is not valid until %s; check the clocks", certificate.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// checkHost's error completes a sentence about "the certificate".
func checkHost(certificate *x509.Certificate, host string) error {
	if certificate.VerifyHostname(host) == nil {
		return nil
	}
	hosts := append([]string{}, certificate.DNSNames...)
	for _, ip := range certificate.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return fmt.Errorf("is for %s, not %s; use that address, or issue it again with --host %[2]s",
		cmp.Or(strings.Join(hosts, " and "), "no host"), host)
}
