package certs

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
)

// Credentials returns the source as a gRPC client takes it. Each handshake's
// result goes to report, which may be nil: gRPC reduces errors to their text.
func (s *Source) Credentials(report func(error)) credentials.TransportCredentials {
	return clientCredentials{s, report}
}

type clientCredentials struct {
	source *Source
	report func(error)
}

func (c clientCredentials) ClientHandshake(ctx context.Context, address string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, err := c.source.Connect(ctx, raw, address, GRPC)
	if c.report != nil {
		c.report(err)
	}
	if err != nil {
		_ = raw.Close()
		return nil, nil, err
	}
	return conn, credentials.TLSInfo{
		State:          conn.ConnectionState(),
		CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity},
	}, nil
}

func (clientCredentials) ServerHandshake(net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.New("these credentials are a client's")
}

func (clientCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (c clientCredentials) Clone() credentials.TransportCredentials { return c }

func (clientCredentials) OverrideServerName(string) error {
	return errors.New("the server's name comes from its address")
}
