package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/server/internal/httperror"
)

const (
	anyPort   = "127.0.0.1:0"
	scheduler = "/schedd.v1.SchedulerService/"
	cluster   = "/schedd.v1.ClusterService/"
)

// A jsonClient calls a member over HTTP, and knows nothing that curl does not.
type jsonClient struct {
	t    *world
	base string
	http *http.Client
}

// overHTTP returns a client in plain text, or with TLS if there is a CA, and a certificate if there is one.
func (m *member) overHTTP(files TLSFiles) *jsonClient { return m.t.jsonClient(m.APIAddr(), files) }

func (t *world) jsonClient(address string, files TLSFiles) *jsonClient {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, to string) (net.Conn, error) { return t.machine.Dial(ctx, to) }}
	t.Cleanup(transport.CloseIdleConnections)
	c := &jsonClient{t: t, base: "http://" + address, http: &http.Client{Transport: transport}}
	if files.CA == "" {
		return c
	}
	bundle, err := os.ReadFile(files.CA)
	must(t, err)
	c.base, transport.TLSClientConfig = "https://"+address, &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle)
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		must(t, err)
		transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return c
}

func (c *jsonClient) request(path string, body io.Reader) *http.Request {
	r, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.base+path, body)
	must(c.t, err)
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (c *jsonClient) send(r *http.Request) *jsonAnswer {
	c.t.Helper()
	response, err := c.http.Do(r) //nolint:bodyclose // newAnswer does
	must(c.t, err)
	return c.t.newAnswer(response)
}

func (c *jsonClient) post(path, body string) *jsonAnswer {
	c.t.Helper()
	return c.send(c.request(path, strings.NewReader(body)))
}

// A jsonAnswer is read a line at a time.
type jsonAnswer struct {
	*http.Response
	t     *world
	lines *bufio.Reader
}

func (t *world) newAnswer(response *http.Response) *jsonAnswer {
	a := &jsonAnswer{response, t, bufio.NewReader(response.Body)}
	t.Cleanup(a.close)
	return a
}

func (a *jsonAnswer) close() { _ = a.Body.Close() }

type jsonLine struct {
	Result, End json.RawMessage
	Error       httperror.Error
	text        []byte
}

func (a *jsonAnswer) tryNext() (line jsonLine, err error) {
	if line.text, err = a.lines.ReadBytes('\n'); err == nil {
		err = json.Unmarshal(line.text, &line)
	}
	return line, err
}

func (a *jsonAnswer) next() jsonLine {
	a.t.Helper()
	line, err := a.tryNext()
	must(a.t, err)
	return line
}

// into decodes the answer of a unary call, or the next of a stream.
func (a *jsonAnswer) into(response proto.Message) {
	a.t.Helper()
	line := a.next()
	if a.StatusCode != http.StatusOK {
		a.t.Fatalf("got %s: %s", a.Status, line.text)
	}
	if a.Header.Get("Content-Type") == "application/x-ndjson" && line.Result != nil {
		line.text = line.Result
	}
	must(a.t, protojson.Unmarshal(line.text, response))
}

// expectError skips the results of a stream, and checks that nothing follows the error.
func (a *jsonAnswer) expectError(status int, reason, message string) httperror.Error {
	a.t.Helper()
	line := a.next()
	for line.Result != nil {
		line = a.next()
	}
	rest, err := io.ReadAll(a.lines)
	if a.StatusCode != status || line.Error.Reason != reason || !strings.Contains(line.Error.Message, message) || len(rest) > 0 || err != nil {
		a.t.Errorf("got %s: %s%s(%v); want %d, %s and %q", a.Status, line.text, rest, err, status, reason, message)
	}
	a.close()
	return line.Error
}

// A rawCall is one whose body the test sends by hand.
type rawCall struct {
	net.Conn
	t *world
}

// beginCall sends the headers of a call with a body of so many bytes.
func (m *member) beginCall(path string, length int) rawCall {
	conn, err := m.t.machine.Dial(m.t.Context(), m.APIAddr())
	must(m.t, err)
	m.t.Cleanup(func() { _ = conn.Close() })
	c := rawCall{conn, m.t}
	c.send(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", path, length))
	return c
}

func (c rawCall) send(text string) {
	_, err := io.WriteString(c, text)
	must(c.t, err)
}

func (c rawCall) answer() *jsonAnswer {
	c.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), nil) //nolint:bodyclose // newAnswer does
	must(c.t, err)
	return c.t.newAnswer(response)
}
