package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// deniedGrace is how long a new connection with a denied certificate stays open, so that its
// first call can be told why it is refused.
const deniedGrace = time.Second

// A Source is one end's certificate and authorities, kept up with their files.
// It is safe for concurrent use, and starts no goroutine.
type Source struct {
	files Files
	// name is a member's, and host where it is reached. Both are empty for a client.
	name, host string
	current    atomic.Pointer[material]
	// Denies reports whether a certificate's id is on the cluster's deny list. A member sets
	// it once it has its state, while nothing else uses the Source. A client leaves it nil.
	Denies func(id string) bool

	reloading sync.Mutex

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// material is one consistent reading of the files.
type material struct {
	text    [3]string // of the certificate, the key and the bundle
	pair    tls.Certificate
	self    holder
	trusted *trust
}

type trust struct {
	path string
	pool *x509.CertPool
}

// Open reads a client's files.
func Open(files Files) (*Source, error) { return OpenMember(files, "", "") }

// OpenMember reads the files of a member that others reach at host. Its certificate
// must have the name, unless that is empty.
func OpenMember(files Files, name, host string) (*Source, error) {
	if err := files.Validate(); err != nil {
		return nil, err
	}
	s := &Source{files: files.withDefaults(), name: name, host: host, conns: map[*Conn]struct{}{}}
	if _, err := s.Reload(); err != nil {
		return nil, err
	}
	return s, nil
}

// Validity returns the period of the certificate in use. It ends early if that
// of an authority does.
func (s *Source) Validity() (from, until time.Time) {
	self := s.current.Load().self
	return self.chain[0].NotBefore, self.Certificate.Expires
}

// CertificateID returns that of the certificate in use.
func (s *Source) CertificateID() string { return s.current.Load().self.Certificate.ID }

// checkList's error completes a sentence about "the certificate".
func (s *Source) checkList(h holder) error {
	if s.Denies != nil && s.Denies(h.Certificate.ID) {
		return fmt.Errorf("is on the deny list, as %s; issue a new one", h.Certificate.ID)
	}
	return nil
}

// Reload reads the files again. Unless all three work together, it returns an
// error and the earlier ones stay in use, so they can be replaced one by one.
func (s *Source) Reload() (changed bool, err error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	var m material
	for i, file := range []struct{ what, path string }{{"certificate", s.files.Cert}, {"key", s.files.Key}, {"CA bundle", s.files.CA}} {
		text, err := readPEM(file.path)
		if err != nil {
			return false, fmt.Errorf("cannot read the %s: %w", file.what, err)
		}
		m.text[i] = string(text)
	}
	if old := s.current.Load(); old != nil && old.text == m.text {
		return false, nil
	}
	if err := s.parse(&m); err != nil {
		return false, err
	}
	s.current.Store(&m)
	return true, nil
}

func (s *Source) parse(m *material) error {
	certText, keyText, bundleText := []byte(m.text[0]), []byte(m.text[1]), []byte(m.text[2])
	chain, err := parseCertificates(s.files.Cert, certText)
	if err != nil {
		return err
	}
	authorities, err := parseCertificates(s.files.CA, bundleText)
	if err != nil {
		return err
	}
	m.trusted = &trust{path: s.files.CA, pool: x509.NewCertPool()}
	for _, authority := range authorities {
		if !authority.IsCA {
			return fmt.Errorf("%s is not a CA bundle: %q is no authority", s.files.CA, authority.Subject.CommonName)
		}
		m.trusted.pool.AddCert(authority)
	}

	m.self, err = verify(chain, m.trusted, x509.ExtKeyUsageClientAuth, time.Now())
	if err == nil && s.host != "" {
		if _, err = verify(chain, m.trusted, x509.ExtKeyUsageServerAuth, time.Now()); err == nil {
			err = checkHost(chain[0], s.host)
		}
	}
	if err == nil && s.name != "" && m.self.Name != s.name {
		err = fmt.Errorf("is that of %v, and this is member %s; check --name, or make its own with 'schedctl tls issue member %[2]s'", m.self.Identity, s.name)
	}
	if err == nil {
		err = s.checkList(m.self)
	}
	if err != nil {
		return fmt.Errorf("the certificate %s %w", s.files.Cert, err)
	}
	if m.pair, err = tls.X509KeyPair(certText, keyText); err != nil {
		return fmt.Errorf("%s is not the key of %s: %w", s.files.Key, s.files.Cert, err)
	}
	return nil
}

// Sweep closes each connection whose other end would no longer be let in, because
// its certificate has expired or is denied, or its authority has left the bundle. It
// returns the reasons. Calls must not overlap.
func (s *Source) Sweep(now time.Time) (closed []error) {
	trusted := s.current.Load().trusted
	var doubtful []*Conn
	s.mu.Lock()
	for c := range s.conns {
		if c.trusted != trusted || now.After(c.expires) || now.Sub(c.opened) >= deniedGrace && s.checkList(c.peer) != nil {
			doubtful = append(doubtful, c)
		}
	}
	s.mu.Unlock()
	for _, c := range doubtful {
		peer, err := verify(c.peer.chain, trusted, c.usage, now)
		if err == nil {
			err = s.checkList(peer)
		}
		if c.trusted, c.expires = trusted, peer.Certificate.Expires; err != nil {
			// Not c.Close, which would wait for a peer that has stopped reading.
			_ = c.NetConn().Close()
			s.forget(c)
			closed = append(closed, fmt.Errorf("the certificate of %v %w", c.Peer(), err))
		}
	}
	return closed
}

func (s *Source) track(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.opened, s.conns[c] = time.Now(), struct{}{}
}

func (s *Source) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}
