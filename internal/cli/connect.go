package cli

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/certs"
)

const (
	defaultServer   = "127.0.0.1:7070"
	serversVariable = "SCHEDD_SERVERS"

	// An election is worth waiting out, but a daemon that nobody started is not.
	connectTimeout = time.Second
	// connectTries multiplies that where something listens: it may only be busy.
	connectTries = 8
)

func (a *app) connect() (*client.Client, error) {
	if a.client != nil {
		return a.client, nil
	}
	source := "--servers"
	if len(a.servers) == 0 {
		source, a.servers = "$"+serversVariable, []string{cmp.Or(a.getenv(serversVariable), defaultServer)}
	}
	options, err := a.tlsOptions()
	if err != nil {
		return nil, err
	}
	c, err := client.New(splitCommas(a.servers),
		append(options, client.WithConnectTimeout(connectTimeout), client.WithDialOptions(grpc.WithContextDialer(a.dial)))...)
	if err != nil {
		return nil, usagef("%s: %v", source, err)
	}
	a.client = c
	return c, nil
}

func (a *app) addTLSFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.tls.Cert, "tls-cert", "", "connect with TLS, as the holder of this certificate `file` (default $"+certs.CertVariable+")")
	flags.StringVar(&a.tls.Key, "tls-key", "", "its key `file` (default $"+certs.KeyVariable+", or the .key beside it)")
	flags.StringVar(&a.tls.CA, "tls-ca", "", "the `file` of authorities to trust (default $"+certs.CAVariable+", or the "+certs.CAFile+" beside it)")
	refuseBlank(flags, "tls-cert", "tls-key", "tls-ca")
}

func (a *app) tlsOptions() ([]client.Option, error) {
	files := certs.Files{
		Cert: cmp.Or(a.tls.Cert, a.getenv(certs.CertVariable)),
		Key:  cmp.Or(a.tls.Key, a.getenv(certs.KeyVariable)),
		CA:   cmp.Or(a.tls.CA, a.getenv(certs.CAVariable)),
	}
	if !files.Enabled() {
		return nil, nil
	}
	// The client would find the same faults, but among those of the addresses.
	if _, err := certs.Open(files); err != nil {
		return nil, usagef("%v", err)
	}
	return []client.Option{client.WithTLS(client.TLSFiles{Cert: files.Cert, Key: files.Key, CA: files.CA})}, nil
}

func (a *app) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := a.env.Dial(ctx, address)
	if err == nil {
		a.somethingListens.Store(true)
	}
	return conn, err
}

func (a *app) disconnect() {
	if a.client != nil {
		_ = a.client.Close() // every answer is in
	}
}

func (a *app) getenv(name string) string {
	value, _ := a.env.LookupEnv(name)
	return value
}
