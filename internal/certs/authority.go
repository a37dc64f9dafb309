package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"time"

	"github.com/schedd-project/schedd/internal/access"
)

// clockSkew is how far back a certificate is dated, for machines that are behind.
const clockSkew = 5 * time.Minute

// An Authority issues certificates.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.Signer
	// bundle is its ca.crt, which may hold other authorities too.
	bundle []byte
}

// Init makes an authority in a directory that has none.
func Init(dir string, until time.Time) (*Authority, error) {
	a := &Authority{}
	certificate, key, err := a.sign(&x509.Certificate{
		// With a name of its own, errors can tell it from another cluster's.
		Subject:               pkix.Name{CommonName: "schedd CA " + rand.Text()[:8]},
		NotAfter:              until,
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	})
	if err != nil {
		return nil, err
	}
	if err := writePair(filepath.Join(dir, CAFile), certificate, filepath.Join(dir, CAKeyFile), key, false); err != nil {
		return nil, err
	}
	return OpenAuthority(dir)
}

// OpenAuthority reads the authority that Init made in a directory.
func OpenAuthority(dir string) (*Authority, error) {
	bundlePath, keyPath := filepath.Join(dir, CAFile), filepath.Join(dir, CAKeyFile)
	key, err := readPEM(keyPath)
	if err != nil {
		return nil, err
	}
	authorities, bundle, err := readCertificates(bundlePath)
	if err != nil {
		return nil, err
	}
	for _, authority := range authorities {
		if pair, err := tls.X509KeyPair(encodeCertificate(authority.Raw), key); err == nil && authority.IsCA {
			return &Authority{certificate: authority, key: pair.PrivateKey.(crypto.Signer), bundle: bundle}, nil
		}
	}
	return nil, fmt.Errorf("%s is not the key of an authority in %s", keyPath, bundlePath)
}

// Expires returns when the authority does, and with it all that it has issued.
func (a *Authority) Expires() time.Time { return a.certificate.NotAfter }

// An Order describes a certificate to issue.
type Order struct {
	access.Identity
	// Hosts are the names and IP addresses by which a member is reached.
	Hosts []string
	Until time.Time
	// Dir gets NAME.crt, NAME.key, and ca.crt if it has none.
	Dir string
	// Replace allows for a certificate of that name to be there already.
	Replace bool
}

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_][A-Za-z0-9_-]*)*$`)

// Validate reports what is wrong with the order itself, in the terms of the flags.
func (o Order) Validate() error {
	if err := o.Identity.Validate(); err != nil {
		return err
	}
	switch {
	case isAuthorityName(o.Name):
		return fmt.Errorf("the name %q is taken by the authority's own files", o.Name)
	case o.IsMember() && len(o.Hosts) == 0:
		return errors.New("a member needs --host: every name and IP address by which members and clients reach it")
	case !o.IsMember() && len(o.Hosts) > 0:
		return errors.New("--host is only for members, since nobody connects to the others")
	}
	for _, host := range o.Hosts {
		if ip := net.ParseIP(host); ip.IsUnspecified() || ip == nil && !hostName.MatchString(host) {
			return fmt.Errorf("--host %q: want a host name or an IP address that others connect to, without a port", host)
		}
	}
	return nil
}

// Issue writes a new key and its certificate, and returns their paths.
func (a *Authority) Issue(o Order) (Files, error) {
	if err := o.Validate(); err != nil {
		return Files{}, err
	}
	if o.Until.After(a.Expires()) {
		return Files{}, fmt.Errorf("the authority expires first, at %s; ask for less time, or make a new authority", a.Expires().Format(time.RFC3339))
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: o.Name, OrganizationalUnit: []string{string(o.Role)}},
		URIs:        []*url.URL{o.URI()},
		NotAfter:    o.Until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if o.IsMember() {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range o.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, key, err := a.sign(template)
	if err != nil {
		return Files{}, err
	}
	files := Files{Cert: filepath.Join(o.Dir, o.Name+".crt")}.withDefaults()
	if err := a.copyBundle(files.CA); err != nil {
		return Files{}, err
	}
	return files, writePair(files.Cert, certificate, files.Key, key, o.Replace)
}

// sign makes a key and a certificate, both PEM. A new authority signs its own.
func (a *Authority) sign(template *x509.Certificate) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	issuer, signer := a.certificate, a.key
	if issuer == nil {
		issuer, signer = template, private
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	if certificate, err = x509.CreateCertificate(rand.Reader, template, issuer, private.Public(), signer); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return encodeCertificate(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: der})
}
